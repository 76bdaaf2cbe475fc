/* Reading the sets of staged changes in the state directory. */
#pragma once

#include <sys/stat.h>
#include <time.h>

#include "base/buf.h"
#include "base/err.h"
#include "base/strv.h"
#include "wire/change.h"

#define CHANGE_HASH_SIZE 32 /* BLAKE2b-256, as crypto_generichash() makes it */

/* What is at a path. */
struct entry {
	enum entry_type type;
	mode_t mode; /* the nine permission bits and no others */
	struct timespec mtime;
	uint64_t size;                  /* of a file's contents or a link's text */
	uint8_t hash[CHANGE_HASH_SIZE]; /* of the same */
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
	/* The guest did not start from `before`: the host changed it meanwhile, or hid it. */
	bool raced;
	uint8_t held; /* why `apply` held it back from the set that this continues (progress.h) */
	struct content content; /* of `after`, for a file or a link */
};

struct change_set {
	char *id;
	char *dir; /* the set's own directory; apply keeps its progress there */
	char *workspace;
	char *tier;
	char *from; /* the set that it continued, or NULL. It does not depend on that set. */
	struct timespec started;
	struct timespec flushed;
	bool complete;          /* the final flush arrived, and lacked nothing */
	bool empty;             /* it has no changes and no bundles; SET_HEADER knows this too */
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
	SET_BORROW, /* to copy: as SET_OWN, but other borrowers are no obstacle */
};

/* Where sets are kept; made if it is missing. */
MUST_USE int sets_dir_find(char **sets_dir, struct err *err);
/* The IDs of all sets, of every workspace. */
MUST_USE int sets_list(const char *sets_dir, struct strv *ids, struct err *err);
/* Turns an ID as typed, which may be a unique prefix, into a whole one. */
MUST_USE int sets_resolve_id(const char *sets_dir, const char *typed, char **id, struct err *err);

/* Removes what crashes have left: empty sets whose sandbox is gone, and half-made ones. */
void sets_sweep(const char *sets_dir);
/* Leaves a set whose sandbox runs, or that may hold something. */
void set_remove_if_empty(const char *sets_dir, const char *id);
bool set_id_is_valid(const char *id);

/* Fills a zeroed `set`. */
MUST_USE int set_open(const char *sets_dir, const char *id, enum set_access access,
		      struct change_set *set, struct err *err);
/* The same, for a process that has no way in but through the set's own directory. */
MUST_USE int set_open_in(const char *dir, const char *id, enum set_access access,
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

/*
 * What is at `path` beneath `root_fd` now. Below a symlink or a file, nothing is. A file that may
 * not be read gets a hash of its inode number and change time.
 */
MUST_USE int entry_look_up(int root_fd, const char *path, struct entry *entry, struct err *err);
/* The same, and the entry's status, which is zeroed for an absent one. */
MUST_USE int entry_inspect(int root_fd, const char *path, struct entry *entry, struct stat *st,
			   struct err *err);
/* The status alone, without reading the file. */
MUST_USE int entry_stat(int root_fd, const char *path, struct stat *st, struct err *err);
