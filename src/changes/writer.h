/*
 * Writing a set. Nothing is visible to a reader before writer_commit(). The writer stores what it
 * is given: checking paths, and the limit on bytes, is its caller's job.
 *
 *	int lock_fd = set_create(sets_dir, &origin, err);
 *
 *	writer_open(&writer, dir, err);
 *	writer_add_bytes(&writer, text, &change, err);
 *	writer_put(&writer, &change, err);
 *	writer_commit(&writer, true, err);
 */
#pragma once

#include "base/map.h"
#include "changes/log.h"

/*
 * Makes an empty set from the id, workspace, tier, from and started of `origin`. Yields a
 * descriptor: the set counts as live until every copy of it is closed.
 */
MUST_USE int set_create(const char *sets_dir, const struct change_set *origin, struct err *err);

/* A zeroed writer is closed. */
struct writer {
	struct log log;
	struct hasher hasher;     /* of the open content */
	struct content content;   /* the last that was begun */
	uint64_t size_before;     /* of the data, before that content */
	struct change_set origin; /* owns only its dir, workspace, tier and from */
	struct map changes;       /* of struct change, without their paths */
	struct map bundles;
	/* Sums over what the set holds now. */
	uint64_t data_bytes, hole_bytes, name_bytes;
};

/* `dir` is that of a set fresh from set_create(). */
MUST_USE int writer_open(struct writer *writer, const char *dir, struct err *err);
void writer_close(struct writer *writer);

/* One content at a time, at rising offsets. `size_hint` only chooses where it is put. */
void writer_begin_content(struct writer *writer, uint64_t size_hint);
/* What the open content would come to if it ended at `size`. */
struct content writer_content_at(const struct writer *writer, uint64_t size);
MUST_USE int writer_add_content(struct writer *writer, uint64_t offset, struct span bytes,
				struct err *err);
MUST_USE int writer_end_content(struct writer *writer, uint64_t size, struct content *content,
				uint8_t hash[CHANGE_HASH_SIZE], struct err *err);
/* Takes back the last content, ended or not, which nothing may refer to. */
MUST_USE int writer_drop_content(struct writer *writer, struct err *err);
/* A whole content at once: sets the content of `change`, and the size and hash of its `after`. */
MUST_USE int writer_add_bytes(struct writer *writer, struct span bytes, struct change *change,
			      struct err *err);

/* These replace what the set had for the path. E2BIG past a limit of changes/journal.h. */
MUST_USE int writer_put(struct writer *writer, const struct change *change, struct err *err);
MUST_USE int writer_put_bundle(struct writer *writer, const struct bundle *bundle, struct err *err);
MUST_USE int writer_forget(struct writer *writer, const char *path, struct err *err);
MUST_USE int writer_forget_bundle(struct writer *writer, const char *repository, struct err *err);

MUST_USE int writer_commit(struct writer *writer, bool complete, struct err *err);

/*
 * Straight after a commit: if much of the set's files is dead, replaces them with new ones that
 * hold only what lives. Readers keep the files that they have open. Where there is no room for the
 * copy, the set stays as it is.
 */
MUST_USE int writer_compact(struct writer *writer, struct err *err);
