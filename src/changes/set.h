/* Reading the sets of staged changes in the state directory. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/buf.h"
#include "base/err.h"
#include "base/strv.h"

#define CHANGE_HASH_SIZE 32 /* BLAKE2b-256, as crypto_generichash() makes it */

enum entry_type {
	ENTRY_ABSENT,
	ENTRY_FILE,
	ENTRY_DIR,
	ENTRY_SYMLINK,
	ENTRY_OTHER, /* a FIFO, socket or device: on the host's side only */
};

/* What is at a path. */
struct entry {
	enum entry_type type;
	mode_t mode; /* the nine permission bits and no others */
	struct timespec mtime;
	uint64_t size;                  /* of a file's contents or a link's text */
	uint8_t hash[CHANGE_HASH_SIZE]; /* of the same */
};

/* Where bytes lie in a set. */
struct content {
	uint64_t offset;
	uint64_t size;
};

/*
 * One path whose state inside differs from the host's. A removed tree is a change for every entry
 * in it that the guest could see, and a rename is removals and additions. Every directory above a
 * path that is present is a directory on the host or has a change of its own.
 */
struct change {
	char *path;          /* plain (base/path.h), of any bytes, and without a .git component */
	struct entry before; /* the host's, looked up by the host when the path was first staged */
	struct entry after;  /* the guest's */
	/* `before` is not what the guest started from: the host changed it while the sandbox ran.
	 */
	bool raced;
	struct content content; /* of `after`, for a file or a link */
};

struct bundle_ref {
	char *name;    /* HEAD, refs/heads/... or refs/tags/...; checked as a ref name */
	char *new_oid; /* hexadecimal */
	char *old_oid; /* where the guest says that it was at the start; NULL for a new one */
};

/* What was committed in one repository. All of it is the guest's word, and git has not checked it.
 */
struct bundle {
	char *repository; /* its work tree, relative to the workspace; "" for the workspace itself
			   */
	char *branch; /* refs/heads/... that is checked out inside, or NULL if HEAD is detached */
	struct bundle_ref *refs; /* those that moved, and always HEAD */
	size_t ref_count;
	struct content
		content; /* a git pack of the new objects, not thin; empty if there are none */
};

struct change_set {
	char *id;
	char *dir; /* the set's own directory; apply keeps its progress there */
	char *workspace;
	char *tier;
	char *from; /* the set that it continued, or NULL. It does not depend on that set. */
	struct timespec started;
	struct timespec flushed;
	bool complete;          /* the final flush arrived */
	struct change *changes; /* in strcmp() order of path, so parents come first */
	size_t change_count;
	struct bundle *bundles;
	size_t bundle_count;
	int data_fd;
	int lock_fd;
};

enum set_access {
	SET_HEADER, /* all but the changes and bundles; quick, and takes no lock */
	SET_READ,   /* as of the last flush, even while its sandbox runs */
	SET_OWN,    /* to apply or discard: EBUSY while its sandbox or another owner lives */
};

/* Where sets are kept; made if it is missing. */
MUST_USE int sets_dir_find(char **sets_dir, struct err *err);
/* The IDs of all sets, of every workspace. */
MUST_USE int sets_list(const char *sets_dir, struct strv *ids, struct err *err);
/* Turns an ID as typed, which may be a unique prefix, into a whole one. */
MUST_USE int sets_resolve_id(const char *sets_dir, const char *typed, char **id, struct err *err);

/* Fills a zeroed `set`. */
MUST_USE int set_open(const char *sets_dir, const char *id, enum set_access access,
		      struct change_set *set, struct err *err);
/* Does nothing for a zeroed set. */
void set_close(struct change_set *set);
/* Whether its sandbox still runs. */
bool set_is_live(const struct change_set *set);
/* Removes a set, even a damaged one, at one stroke. EBUSY as for SET_OWN: close it first. */
MUST_USE int set_remove(const char *sets_dir, const char *id, struct err *err);

/* NULL if the path has no change. */
const struct change *set_find(const struct change_set *set, const char *path);
/* Writes content to a descriptor; a regular file gets holes where the guest's had them. */
MUST_USE int set_copy_content(const struct change_set *set, struct content content, int fd,
			      struct err *err);
/* Appends content to `out`; EFBIG past `limit` bytes. */
MUST_USE int set_read_content(const struct change_set *set, struct content content, size_t limit,
			      struct buf *out, struct err *err);

/* What is at `path` beneath `root_fd` now. Below a symlink or a file, nothing is. */
MUST_USE int entry_look_up(int root_fd, const char *path, struct entry *entry, struct err *err);
