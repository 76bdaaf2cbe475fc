/* A workspace, a directory of sets, and the stage process's code, all in the test's process. */
#pragma once

#include "base/alloc.h"
#include "stage/stage.h"
#include "unit.h"

#define RIG_LIMIT (64 * MIB)

struct rig {
	char *dir, *workspace, *sets;
	char *id;
	struct stage stage;
	int reports_fd, lock_fd;
	struct buf script;     /* what a scripted guest will send */
	struct buf notices;    /* of the last flush, one to a line */
	struct change_set set; /* as stored after it */
	struct err err;
};

/* For cmocka. The state is a rig whose stage has not started. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* Makes this process root of new user and mount namespaces. */
void rig_enter_namespaces(void);
/* Runs a script in a directory, and yields its status. */
int rig_shell(const char *dir, const char *script);
#define on_host(rig, script) assert_int_equal(rig_shell((rig)->workspace, script), 0)

/* Ends the stage that runs, if any. Files made before it count as older, later ones as newer. */
void rig_start(struct rig *rig, const char *id, const char *from);
void rig_stop(struct rig *rig);
/* Takes a flush from the stream, and reads the set back whether or not that worked. */
int rig_take_flush(struct rig *rig, bool final);

/* A scripted guest. */
void guest_sends(struct rig *rig, struct record record);
/* With what it would see of the host's file at that path. */
struct record rig_entry(struct rig *rig, const char *path, enum entry_type type, mode_t mode);
void guest_writes(struct rig *rig, const char *path, const char *text);
/* Ends the script with a commit, and takes it. */
int guest_flushes(struct rig *rig, bool final);

/* The set in brief, such as "+new ~edited -removed +dir/ +link@ ~raced!". */
void assert_set(struct rig *rig, const char *brief);
void assert_content(struct rig *rig, const char *path, const char *text);
void assert_notice(struct rig *rig, const char *words);
