/*
 * The records of STREAM_CHANGES, as docs/formats.md describes them. Both ends use this; on the
 * host, its input is a hostile guest's.
 *
 *	u8 type, le32 length, body
 */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/codec.h"
#include "base/err.h"

#define RECORD_VERSION 1
#define RECORD_HEADER_SIZE 5
#define RECORD_BODY_MAX MIB
#define RECORD_DATA_STEP (128 * KIB) /* what our own senders put in one DATA record */
#define RECORD_DATA_MIN 512          /* in every DATA record of a content but its last */

#define CHANGE_PATH_MAX 4095
#define CHANGE_DEPTH_MAX 256
#define BUNDLE_REFS_MAX 8192

enum entry_type {
	ENTRY_ABSENT,
	ENTRY_FILE,
	ENTRY_DIR,
	ENTRY_SYMLINK,
	ENTRY_OTHER, /* a FIFO, socket or device: never staged */
	ENTRY_TYPE_COUNT,
};

enum entry_type entry_type_of(mode_t mode);

/* Where bytes lie in a stored set. */
struct content {
	uint64_t offset;
	uint64_t size;
	uint64_t holes; /* how many of them take no room */
};

struct bundle_ref {
	char *name;    /* HEAD, refs/heads/... or refs/tags/...; checked as a ref name */
	char *new_oid; /* hexadecimal */
	char *old_oid; /* where the guest says that it was at the start; NULL for a new one */
};

/* What was committed in one repository. It is the guest's word, and git has not checked it. */
struct bundle {
	char *repository; /* its work tree, relative to the workspace; "" for the workspace */
	char *branch;     /* refs/heads/... that is checked out inside; NULL if HEAD is detached */
	struct bundle_ref *refs; /* those that moved, and always HEAD */
	size_t ref_count;
	/* In a stored set: a git pack of the new objects, not thin; empty if there are none. */
	struct content content;
	uint8_t held; /* in a stored set: as for a change */
};

void bundle_free(struct bundle *bundle);
void bundle_add_ref(struct bundle *bundle, const char *name, const char *new_oid,
		    const char *old_oid);
/* All but what only a stored set has. */
void bundle_put(struct buf *out, const struct bundle *bundle);
/* Fills a zeroed `bundle`, which needs freeing even if the reader fails. */
void bundle_read(struct reader *reader, struct bundle *bundle);

/* What the guest found at a path of the host's tree. */
struct sighting {
	enum entry_type type;
	mode_t mode;
	uint32_t
		inode; /* the low bits; or sighting_mark(), where the guest's numbers are its own */
	uint64_t size;
};

static inline uint32_t sighting_mark(struct timespec ctime)
{
	return (uint32_t)ctime.tv_sec * 1000000000U + (uint32_t)ctime.tv_nsec;
}

enum record_type {
	RECORD_ENTRY,         /* what is at a path; a file's content follows */
	RECORD_BUNDLE,        /* a repository's moved refs; its pack follows as content */
	RECORD_DATA,          /* part of a content, at rising offsets; gaps are holes */
	RECORD_END,           /* the content is whole */
	RECORD_CANCEL,        /* to the host: pass over the content and the record that began it */
	RECORD_FORGET,        /* to the host: the path is as the host has it again */
	RECORD_FORGET_BUNDLE, /* to the host: the same for a repository */
	RECORD_NOTICE,        /* to the host: words for the user */
	RECORD_COMMIT,        /* to the host: the flush is whole */
	RECORD_START,         /* to the guest: the replay is whole */
	RECORD_FLUSH,         /* to the guest: send what has changed since the last flush */
	RECORD_MISSED,        /* to the host: this flush lacks something that could not be read */
	RECORD_TYPE_COUNT,
};

/* Only the fields of its type are used. A parsed record owns its path and bundle. */
struct record {
	enum record_type type;
	char *path; /* ENTRY, FORGET and FORGET_BUNDLE */

	enum entry_type entry_type; /* ENTRY */
	mode_t mode;
	struct timespec mtime;
	uint64_t size; /* of a file */
	struct sighting saw;

	struct bundle bundle; /* BUNDLE */
	uint64_t offset;      /* DATA */
	struct span bytes;    /* DATA, NOTICE, and a link's text in ENTRY */
	uint32_t version;     /* START */
	bool final;           /* FLUSH */
	bool of_files;        /* MISSED: files, rather than commits */
};

void record_free(struct record *record);
void record_put(struct buf *out, const struct record *record);
/*
 * Fills a zeroed `record`, and yields its size in `in`, or 0 while it is incomplete. This checks
 * the form alone; wire/change_check.h checks names.
 */
MUST_USE int record_parse(struct span in, struct record *record, struct err *err);

/* Negative, zero or positive, like strcmp(). */
int time_compare(struct timespec a, struct timespec b);
