/*
 * Little-endian fields: put_* appends one to a buffer, read_* takes one from untrusted bytes.
 * After an overrun every read yields zero or empty and the reader stays failed, so one check
 * covers a message. Read in separate statements: C does not order arguments or initializers.
 */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "base/strv.h"

struct reader {
	struct span rest;
	bool failed;
};

static inline struct reader reader_of(struct span bytes)
{
	return (struct reader){ .rest = bytes };
}

/* Nothing overran, and nothing is left over. */
static inline bool reader_done(const struct reader *reader)
{
	return !reader->failed && reader->rest.len == 0;
}

uint8_t read_u8(struct reader *reader);
uint16_t read_le16(struct reader *reader);
uint32_t read_le32(struct reader *reader);
uint64_t read_le64(struct reader *reader);
/* One byte; a value of `limit` or more fails. */
uint8_t read_enum(struct reader *reader, unsigned limit);
bool read_bool(struct reader *reader);
struct span read_span(struct reader *reader, size_t len);
/* Fills `out`, with zeros after an overrun. */
void read_into(struct reader *reader, void *out, size_t len);
/* A 32-bit length, then that many bytes. */
struct span read_blob(struct reader *reader);
/* A blob with no NUL in it, as a string to free. Never NULL. */
MUST_USE char *read_string(struct reader *reader);
/* The same, but NULL for an empty one. */
MUST_USE char *read_optional_string(struct reader *reader);
/* A 32-bit count, then that many strings, appended to `out`. */
void read_strv(struct reader *reader, struct strv *out);

void put_u8(struct buf *buf, uint8_t value);
void put_le16(struct buf *buf, uint16_t value);
void put_le32(struct buf *buf, uint32_t value);
void put_le64(struct buf *buf, uint64_t value);
void put_blob(struct buf *buf, struct span bytes);
/* NULL is written as the empty string. */
void put_string(struct buf *buf, const char *text);
void put_strv(struct buf *buf, const struct strv *strv);

/* 64-bit seconds since 1970, then 32-bit nanoseconds. */
void put_time(struct buf *out, struct timespec time);
struct timespec read_time(struct reader *reader);
