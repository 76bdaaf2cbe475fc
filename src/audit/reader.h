/* Reading a record line by line, in bounded memory, while it may still grow. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/json.h"

struct record_reader {
	char *path; /* NULL unless it is open */
	int fd;
	struct buf pending; /* read, and not yet yielded: at the end, a line without its newline */
	uint64_t offset;    /* of `pending` */
};

struct record_line {
	struct span text; /* without the newline; valid until the next line is read */
	uint64_t offset;
	json_t *entry; /* NULL unless the text is a JSON object */
};

/* Starts at `offset`. */
MUST_USE int record_reader_open(struct record_reader *reader, const char *dir, const char *id,
				uint64_t offset, struct err *err);
void record_reader_close(struct record_reader *reader);

/* Replaces `line`, which starts zeroed. Yields 1, or 0 if no whole line is left for now. */
MUST_USE int record_reader_next(struct record_reader *reader, struct record_line *line,
				struct err *err);
/* The same, but passes over lines that are damaged or, unless it is NULL, lack `word`. */
MUST_USE int record_reader_find(struct record_reader *reader, const char *word,
				struct record_line *line, struct err *err);
void record_line_free(struct record_line *line);
