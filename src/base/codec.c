#include "base/codec.h"

#include "base/alloc.h"

static void fail(struct reader *reader)
{
	reader->failed = true;
	reader->rest.len = 0;
}

struct span read_span(struct reader *reader, size_t len)
{
	struct span taken = span_of(reader->rest.data, len);

	if (reader->failed || len > reader->rest.len) {
		fail(reader);
		return span_of("", 0);
	}
	if (len == 0)
		return span_of("", 0);
	reader->rest.data += len;
	reader->rest.len -= len;
	return taken;
}

static uint64_t read_le(struct reader *reader, size_t width)
{
	struct span bytes = read_span(reader, width);
	uint64_t value = 0;

	for (size_t i = 0; i < bytes.len; i++)
		value |= (uint64_t)bytes.data[i] << (8 * i);
	return value;
}

uint8_t read_u8(struct reader *reader)
{
	return (uint8_t)read_le(reader, 1);
}

uint16_t read_le16(struct reader *reader)
{
	return (uint16_t)read_le(reader, 2);
}

uint32_t read_le32(struct reader *reader)
{
	return (uint32_t)read_le(reader, 4);
}

uint64_t read_le64(struct reader *reader)
{
	return read_le(reader, 8);
}

uint8_t read_enum(struct reader *reader, unsigned limit)
{
	uint8_t value = read_u8(reader);

	if (value < limit)
		return value;
	fail(reader);
	return 0;
}

bool read_bool(struct reader *reader)
{
	return read_enum(reader, 2);
}

void read_into(struct reader *reader, void *out, size_t len)
{
	struct span bytes = read_span(reader, len);

	if (bytes.len == len)
		memcpy(out, bytes.data, len);
	else
		memset(out, 0, len);
}

struct span read_blob(struct reader *reader)
{
	return read_span(reader, read_le32(reader));
}

char *read_string(struct reader *reader)
{
	struct span bytes = read_blob(reader);

	if (memchr(bytes.data, '\0', bytes.len)) {
		fail(reader);
		bytes.len = 0;
	}
	return xstrndup((const char *)bytes.data, bytes.len);
}

char *read_optional_string(struct reader *reader)
{
	char *text = read_string(reader);

	if (*text)
		return text;
	free(text);
	return NULL;
}

void read_strv(struct reader *reader, struct strv *out)
{
	for (uint32_t count = read_le32(reader); count > 0 && !reader->failed; count--)
		strv_take(out, read_string(reader));
}

static void put_le(struct buf *buf, uint64_t value, size_t width)
{
	uint8_t *at = buf_reserve(buf, width);

	for (size_t i = 0; i < width; i++)
		at[i] = (uint8_t)(value >> (8 * i));
	buf->len += width;
}

void put_u8(struct buf *buf, uint8_t value)
{
	put_le(buf, value, 1);
}

void put_le16(struct buf *buf, uint16_t value)
{
	put_le(buf, value, 2);
}

void put_le32(struct buf *buf, uint32_t value)
{
	put_le(buf, value, 4);
}

void put_le64(struct buf *buf, uint64_t value)
{
	put_le(buf, value, 8);
}

void put_blob(struct buf *buf, struct span bytes)
{
	CHECK(bytes.len <= UINT32_MAX);
	put_le32(buf, (uint32_t)bytes.len);
	buf_add(buf, bytes.data, bytes.len);
}

void put_string(struct buf *buf, const char *text)
{
	put_blob(buf, span_of_text(text ? text : ""));
}

void put_strv(struct buf *buf, const struct strv *strv)
{
	put_le32(buf, (uint32_t)strv->len);
	for (size_t i = 0; i < strv->len; i++)
		put_string(buf, strv->items[i]);
}

void put_time(struct buf *out, struct timespec time)
{
	put_le64(out, (uint64_t)time.tv_sec);
	put_le32(out, (uint32_t)time.tv_nsec);
}

struct timespec read_time(struct reader *reader)
{
	struct timespec time;

	time.tv_sec = (time_t)read_le64(reader);
	time.tv_nsec = read_le32(reader);
	/* Larger values include UTIME_NOW and UTIME_OMIT. */
	if (time.tv_nsec >= 1000000000)
		reader->failed = true;
	return time;
}
