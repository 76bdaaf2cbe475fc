/*
 * The format of a set's journal, without I/O: see docs/formats.md. The stage process writes it,
 * and a guest may have subverted that process, so a reader checks it as it would a guest's records.
 *
 *	magic and version, commit slot 0, commit slot 1, log of items
 */
#pragma once

#include "changes/set.h"

#define SET_VERSION 1
/* In a set's directory. It holds the journal and the data, and is all that the stage may write. */
#define LOG_DIR "log"
#define JOURNAL_FILE "journal"
#define DATA_FILE_FORMAT "data.%u"

/* Each slot has a sector to itself, so that a torn write spoils only one. */
#define JOURNAL_SECTOR ((size_t)512)
#define JOURNAL_LOG_AT (3 * JOURNAL_SECTOR)
#define JOURNAL_LOG_MAX (2 * GIB)

#define SET_CHANGES_MAX 1000000
#define SET_BUNDLES_MAX 1024
#define SET_NAME_BYTES_MAX (128 * MIB) /* paths and refs together */

/* The end of a flush. */
struct commit {
	uint64_t serial;
	uint32_t generation; /* names the data file */
	uint64_t log_size;
	uint64_t data_size;
	uint32_t held; /* changes and bundles */
	bool complete;
	struct timespec time;
	uint8_t log_hash[CHANGE_HASH_SIZE];
};

/* All that comes before the log, with both slots empty. */
void journal_put_front(struct buf *out);
void journal_put_commit(struct buf *out, const struct commit *commit);
uint64_t journal_slot_at(const struct commit *commit);
/* Yields how many slots are sound, at least one, with the newest first in `commits`. */
MUST_USE int journal_read_front(struct span front, struct commit commits[2], struct err *err);

void journal_put_change(struct buf *out, const struct change *change);
void journal_put_forget(struct buf *out, const char *path);
void journal_put_bundle(struct buf *out, const struct bundle *bundle);
void journal_put_forget_bundle(struct buf *out, const char *repository);
/* Fills in the changes and bundles that the log leaves standing. */
MUST_USE int journal_read_items(struct reader *log, uint64_t data_size, struct change_set *set,
				struct err *err);
