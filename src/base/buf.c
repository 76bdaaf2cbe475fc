#include "base/buf.h"

#include <stdio.h>

#include "base/alloc.h"

static uint8_t *allocation(const struct buf *buf)
{
	return buf->data ? buf->data - buf->drained : NULL;
}

static void compact(struct buf *buf)
{
	if (buf->data && buf->drained) {
		buf->data = memmove(buf->data - buf->drained, buf->data, buf->len);
		buf->drained = 0;
	}
}

void buf_free(struct buf *buf)
{
	free(allocation(buf));
	*buf = (struct buf){ 0 };
}

uint8_t *buf_reserve(struct buf *buf, size_t len)
{
	CHECK(len < SIZE_MAX / 4 && buf->capacity < SIZE_MAX / 4);
	if (buf->data && len <= buf->capacity - buf->drained - buf->len)
		return buf->data + buf->len;

	/* Moving is enough only if it frees as much as it copies; else a queue turns quadratic. */
	bool grow = buf->drained < buf->len || len > buf->capacity - buf->len || !buf->data;

	compact(buf);
	if (grow) {
		buf->capacity = MAX(MAX(2 * buf->capacity, buf->len + len), 64);
		buf->data = xreallocarray(buf->data, buf->capacity, 1);
	}
	return buf->data + buf->len;
}

void buf_drain(struct buf *buf, size_t len)
{
	CHECK(len <= buf->len);
	if (len == 0)
		return;
	buf->data += len;
	buf->drained += len;
	buf->len -= len;
	if (buf->len == 0)
		compact(buf);
}

void buf_clear(struct buf *buf)
{
	buf_drain(buf, buf->len);
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
	if (len == 0)
		return;
	memcpy(buf_reserve(buf, len), data, len);
	buf->len += len;
}

void buf_add_text(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_vprintf(struct buf *buf, const char *format, va_list args)
{
	va_list again;
	int len;

	va_copy(again, args);
	len = vsnprintf(NULL, 0, format, again);
	va_end(again);
	CHECK(len >= 0);
	vsnprintf((char *)buf_reserve(buf, (size_t)len + 1), (size_t)len + 1, format, args);
	buf->len += (size_t)len;
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	buf_vprintf(buf, format, args);
	va_end(args);
}

char *buf_text(struct buf *buf)
{
	*buf_reserve(buf, 1) = '\0';
	return (char *)buf->data;
}

char *buf_take_text(struct buf *buf)
{
	char *text;

	compact(buf);
	text = buf_text(buf);
	*buf = (struct buf){ 0 };
	return text;
}
