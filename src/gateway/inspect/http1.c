/* Reads a guest's requests and upstream servers' responses. */
#include "gateway/inspect/http1.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/codec.h"

#define CHUNK_LINE_MAX 256

#define malformed(err, what) err_set(err, EBADMSG, what)

/*
 * Finds the end of one line or, with `block`, of the lines up to an empty one. Refuses a stray CR,
 * LF or control byte at once, so that a client of another protocol is not left waiting.
 */
static int scan(struct span in, bool block, size_t limit, size_t *scanned, struct err *err)
{
	for (size_t i = *scanned; i < MIN(in.len, limit); i++) {
		uint8_t c = in.data[i];

		if ((c == '\n') != (i > 0 && in.data[i - 1] == '\r'))
			return malformed(err, "a line that does not end with CR LF");
		if ((c < ' ' && c != '\r' && c != '\n' && c != '\t') || c == 0x7f)
			return malformed(err, "a control character");
		if (c == '\n' && (!block || i == 1 || in.data[i - 2] == '\n')) {
			*scanned = 0;
			return (int)i + 1;
		}
	}
	*scanned = in.len;
	if (in.len >= limit)
		return err_set(err, EMSGSIZE, "%s of more than %zu bytes",
			       block ? "a head" : "a chunk line", limit);
	return 0;
}

/* Takes what comes before `mark`, and the mark. Without one it fails the reader. */
static struct span read_until(struct reader *reader, char mark)
{
	const uint8_t *end =
		reader->rest.len ? memchr(reader->rest.data, mark, reader->rest.len) : NULL;
	struct span before = read_span(reader, end ? (size_t)(end - reader->rest.data) : SIZE_MAX);

	read_u8(reader);
	return before;
}

static struct reader read_line(struct reader *reader)
{
	struct span line = read_until(reader, '\r');

	read_u8(reader);
	return reader_of(line);
}

static char *text_of(struct span bytes)
{
	return bytes.len ? xstrndup((const char *)bytes.data, bytes.len) : xstrdup("");
}

static int read_fields(struct reader *reader, struct fields *fields, struct err *err)
{
	for (struct reader line; (line = read_line(reader)).rest.len;) {
		struct span name = read_until(&line, ':');

		if (fields->len == FIELD_COUNT_MAX)
			return err_set(err, EMSGSIZE, "more than %d fields", FIELD_COUNT_MAX);
		/* This also refuses folded lines, and space before the colon. */
		if (!fields_accept(fields, name, line.rest))
			return malformed(err, "a malformed field");
	}
	return 0;
}

static int read_rest(struct reader *reader, struct span version, struct head *head, struct err *err)
{
	const char *fault;

	head->old = span_equal(version, span_of_text("HTTP/1.0"));
	if (!head->old && !span_equal(version, span_of_text("HTTP/1.1")))
		return malformed(err, "a version other than HTTP/1.1 and HTTP/1.0");
	if (read_fields(reader, &head->fields, err) < 0)
		return err_result(err);
	fault = head_settle(head);
	return fault ? err_set(err, EBADMSG, "%s", fault) : 0;
}

/* RFC 9112 section 3.2.2: the absolute form becomes an authority and a path. */
static void set_target(struct head *head, struct span target)
{
	AUTO_FREE char *text = text_of(target);
	size_t scheme = strncasecmp(text, "http://", 7) == 0    ? 7
			: strncasecmp(text, "https://", 8) == 0 ? 8
								: 0;

	if (!scheme) {
		head->target = TAKE(text);
		return;
	}

	const char *path = text + scheme + strcspn(text + scheme, "/?");

	head->authority = xstrndup(text + scheme, (size_t)(path - text) - scheme);
	head->target = xasprintf("%s%s", *path == '/' ? "" : "/", path);
}

/* A client of another protocol, such as SSH, sends one line and waits. */
static bool opens_otherwise(struct span in, size_t fresh_from)
{
	if (!memchr(in.data + fresh_from, '\n', in.len - fresh_from))
		return false;

	struct span line = read_line(&(struct reader){ .rest = in }).rest;

	return !memmem(line.data, line.len, " HTTP/", strlen(" HTTP/"));
}

int http1_parse_request(struct span in, size_t *scanned, struct head *head, struct err *err)
{
	if (in.len < 2)
		return 0;

	/* Section 2.2: some clients send one empty line after a body. */
	size_t skip = memcmp(in.data, "\r\n", 2) == 0 ? 2 : 0;
	struct span rest = span_of(in.data + skip, in.len - skip);
	size_t fresh_from = *scanned;
	int size = scan(rest, true, HEAD_MAX - skip, scanned, err);

	if (size == 0 && opens_otherwise(rest, fresh_from))
		return malformed(err, "a first line that is not HTTP");
	if (size <= 0)
		return size;

	struct reader reader = reader_of(span_of(rest.data, (size_t)size));
	struct reader line = read_line(&reader);
	struct span method = read_until(&line, ' ');
	struct span target = read_until(&line, ' ');

	if (!is_token(method) || !is_target(target))
		return malformed(err, "a malformed request line");
	head->method = text_of(method);
	set_target(head, target);
	return read_rest(&reader, line.rest, head, err) < 0 ? err_result(err) : size + (int)skip;
}

int http1_parse_response(struct span in, size_t *scanned, struct head *head, struct err *err)
{
	int size = scan(in, true, HEAD_MAX, scanned, err);

	if (size <= 0)
		return size;

	struct reader reader = reader_of(span_of(in.data, (size_t)size));
	struct reader line = read_line(&reader);
	struct span version = read_until(&line, ' ');

	for (int i = 0; i < 3; i++) {
		uint8_t digit = read_u8(&line);

		line.failed |= !isdigit(digit);
		head->status = head->status * 10 + (digit & 0xfU);
	}
	if (line.failed || head->status < 100 || (line.rest.len && read_u8(&line) != ' '))
		return malformed(err, "a malformed status line");
	head->reason = text_of(line.rest);
	return read_rest(&reader, version, head, err) < 0 ? err_result(err) : size;
}

struct body_reader body_reader_for(const struct head *head)
{
	if (head->chunked)
		return (struct body_reader){ .framing = FRAMING_CHUNKED };
	if (head->length != LENGTH_UNKNOWN)
		return (struct body_reader){ .left = head->length, .done = head->length == 0 };
	if (head->method)
		return (struct body_reader){ .done = true };
	return (struct body_reader){ .framing = FRAMING_CLOSE };
}

/* Extensions are dropped. One whose quotes or spaces leave room for doubt is refused. */
static bool are_extensions(struct reader *line)
{
	AUTO_FREE char *text = text_of(line->rest);

	for (const char *at = text; *at;) {
		size_t len = strcspn(++at, ";=");

		if (at[-1] != ';' || !is_token(span_of(at, len)))
			return false;
		at += len;
		if (*at != '=')
			continue;
		if (*++at == '"') {
			at += 1 + strcspn(at + 1, "\"\\");
			if (*at++ != '"')
				return false;
			continue;
		}
		len = strcspn(at, ";");
		if (!is_token(span_of(at, len)))
			return false;
		at += len;
	}
	return true;
}

static int read_chunk_size(struct body_reader *reader, struct span in, struct err *err)
{
	int size = scan(in, false, CHUNK_LINE_MAX, &reader->scanned, err);

	if (size <= 0)
		return size;

	struct reader line = reader_of(span_of(in.data, (size_t)size - 2));
	size_t digits = 0;

	for (; line.rest.len && isxdigit(line.rest.data[0]) && !(reader->left >> 56); digits++) {
		int digit = tolower(read_u8(&line));

		reader->left =
			reader->left << 4 | (unsigned)(digit - (digit > '9' ? 'a' - 10 : '0'));
	}
	if (!digits || !are_extensions(&line))
		return malformed(err, "a malformed chunk size");
	reader->next = reader->left ? CHUNK_DATA : CHUNK_TRAILERS;
	return size;
}

static int read_trailers(struct body_reader *reader, struct span in, struct fields *trailers,
			 struct err *err)
{
	int size = scan(in, true, HEAD_MAX, &reader->scanned, err);

	if (size <= 0)
		return size;

	struct reader lines = reader_of(span_of(in.data, (size_t)size));

	if (read_fields(&lines, trailers, err) < 0)
		return err_result(err);
	if (!fields_suit_trailers(trailers))
		return malformed(err, "a trailer that belongs in the head");
	reader->done = true;
	return size;
}

static int read_piece(struct body_reader *reader, struct span in, struct buf *body,
		      struct fields *trailers, struct err *err)
{
	if (reader->framing == FRAMING_CLOSE) {
		buf_add(body, in.data, in.len);
		return (int)in.len;
	}
	if (reader->framing == FRAMING_LENGTH || reader->next == CHUNK_DATA) {
		size_t len = MIN(in.len, reader->left);

		buf_add(body, in.data, len);
		reader->left -= len;
		if (!reader->left && reader->framing == FRAMING_LENGTH)
			reader->done = true;
		else if (!reader->left)
			reader->next = CHUNK_DATA_END;
		return (int)len;
	}
	if (reader->next == CHUNK_SIZE)
		return read_chunk_size(reader, in, err);
	if (reader->next == CHUNK_TRAILERS)
		return read_trailers(reader, in, trailers, err);
	if (in.len < 2)
		return 0;
	if (memcmp(in.data, "\r\n", 2) != 0)
		return malformed(err, "a chunk that is longer than its size");
	reader->next = CHUNK_SIZE;
	return 2;
}

int http1_read_body(struct body_reader *reader, struct span in, struct buf *body,
		    struct fields *trailers, struct err *err)
{
	size_t used = 0;

	CHECK(in.len < GIB);
	while (!reader->done && used < in.len) {
		int size = read_piece(reader, span_of(in.data + used, in.len - used), body,
				      trailers, err);

		if (size < 0)
			return size;
		if (size == 0)
			break;
		used += (size_t)size;
	}
	return (int)used;
}

static void put_field(struct buf *out, const char *name, const char *value)
{
	buf_add_text(out, name);
	buf_add_text(out, ": ");
	buf_add_text(out, value);
	buf_add_text(out, "\r\n");
}

static void put_fields(struct buf *out, const struct fields *fields)
{
	for (size_t i = 0; i < fields->len; i++)
		put_field(out, fields->items[i].name, fields->items[i].value);
}

static void put_rest(struct buf *out, const struct head *head, bool chunked, const char *connection)
{
	put_fields(out, &head->fields);
	if (chunked)
		put_field(out, "Transfer-Encoding", "chunked");
	else if (head->length != LENGTH_UNKNOWN)
		buf_printf(out, "Content-Length: %" PRIu64 "\r\n", head->length);
	if (head->websocket)
		put_field(out, "Upgrade", "websocket");
	if (head->websocket || connection)
		put_field(out, "Connection", head->websocket ? "Upgrade" : connection);
	buf_add_text(out, "\r\n");
}

void http1_put_request(struct buf *out, const struct head *head, const char *connection)
{
	buf_printf(out, "%s %s HTTP/1.1\r\n", head->method, head->target);
	if (head->authority)
		put_field(out, "Host", head->authority);
	put_rest(out, head, head->chunked, connection);
}

void http1_put_response(struct buf *out, const struct head *head, bool chunked,
			const char *connection)
{
	buf_printf(out, "HTTP/1.1 %u %s\r\n", head->status, head->reason ?: "");
	put_rest(out, head, chunked, connection);
}

void http1_put_body(struct buf *out, bool chunked, struct span bytes)
{
	if (!bytes.len)
		return;
	if (chunked)
		buf_printf(out, "%zx\r\n", bytes.len);
	buf_add(out, bytes.data, bytes.len);
	if (chunked)
		buf_add_text(out, "\r\n");
}

void http1_put_last_chunk(struct buf *out, const struct fields *trailers)
{
	buf_add_text(out, "0\r\n");
	put_fields(out, trailers);
	buf_add_text(out, "\r\n");
}
