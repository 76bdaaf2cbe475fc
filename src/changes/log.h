/* Appending to one generation of a set's files: its journal and its data. */
#pragma once

#include "changes/hash.h"
#include "changes/journal.h"

/* A zeroed log is closed. */
struct log {
	struct hasher hasher; /* of the log that is written */
	struct commit last;
	struct buf pending; /* items that are not yet written */
	uint64_t data_size;
	int dir_fd; /* the caller's */
	int journal_fd;
	int data_fd;
	bool open;
	bool durable; /* a commit has been synced */
	/* Called when the disk is full, to wait; then the write is tried again. NULL to fail. */
	void (*await_room)(void *context);
	void *context;
};

void log_close(struct log *log);
/* Makes the two files, with no commit yet. */
MUST_USE int log_create(struct log *log, int dir_fd, const char *journal_name, uint32_t generation,
			struct err *err);
/* Continues a set that holds nothing yet. */
MUST_USE int log_resume(struct log *log, int dir_fd, struct err *err);

/* Where a content of about `size` bytes would start, after data that ends at `end`. */
uint64_t log_place(uint64_t end, uint64_t size);
/* How many bytes between two offsets of the data would take no room if they were not written. */
uint64_t log_holes_between(uint64_t from, uint64_t to);
MUST_USE int log_write_data(struct log *log, uint64_t at, struct span bytes, struct err *err);
MUST_USE int log_resize_data(struct log *log, uint64_t size, struct err *err);

/* Writes the pending items, if there are many. */
MUST_USE int log_spill(struct log *log, struct err *err);
/* Makes all that came before visible and, unless the set has never held anything, durable. */
MUST_USE int log_commit(struct log *log, uint32_t held, bool complete, struct err *err);
