/* Bytes: a borrowed span, and a buffer that grows at its end and drains from its front. */
#pragma once

#include <stdarg.h>
#include <string.h>

#include "base/macro.h"

struct span {
	const uint8_t *data;
	size_t len;
};

static inline struct span span_of(const void *data, size_t len)
{
	return (struct span){ data, len };
}

static inline struct span span_of_text(const char *text)
{
	return span_of(text, strlen(text));
}

static inline bool span_equal(struct span a, struct span b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

/* A zeroed buffer is empty and ready. */
struct buf {
	uint8_t *data;
	size_t len;
	size_t drained; /* bytes of the allocation before `data` */
	size_t capacity;
};

static inline struct span buf_span(const struct buf *buf)
{
	return span_of(buf->data, buf->len);
}

void buf_free(struct buf *buf);

/* Yields room for `len` bytes at the end; the caller adds what it used to buf->len. */
uint8_t *buf_reserve(struct buf *buf, size_t len);
/* Removes `len` bytes from the front, in constant time. */
void buf_drain(struct buf *buf, size_t len);
void buf_clear(struct buf *buf);

void buf_add(struct buf *buf, const void *data, size_t len);
void buf_add_text(struct buf *buf, const char *text);
PRINTF(2, 3) void buf_printf(struct buf *buf, const char *format, ...);
PRINTF(2, 0) void buf_vprintf(struct buf *buf, const char *format, va_list args);

/* The contents with a NUL after them, valid until the buffer next changes. */
char *buf_text(struct buf *buf);
/* The same as a string for the caller to free; leaves the buffer empty. */
MUST_USE char *buf_take_text(struct buf *buf);
