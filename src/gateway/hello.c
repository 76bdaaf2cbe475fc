#include "gateway/hello.h"

#include "base/codec.h"

#define RECORD_HEADER_SIZE 5
#define CLIENT_HELLO 1
#define RANDOM_SIZE 32
#define SERVER_NAME 0

/* In network order. */
static size_t read_number(struct reader *reader, size_t size)
{
	size_t number = 0;

	while (size--)
		number = number << 8 | read_u8(reader);
	return number;
}

static struct span read_vector(struct reader *reader, size_t length_size)
{
	return read_span(reader, read_number(reader, length_size));
}

/* Exactly one name: with two, a server might choose the other. */
static bool read_name(struct span extension, char name[SERVER_NAME_SIZE])
{
	struct reader outer = reader_of(extension);
	struct reader list = reader_of(read_vector(&outer, 2));
	uint8_t type = read_u8(&list);
	struct span text = read_vector(&list, 2);

	if (*name || !reader_done(&outer) || !reader_done(&list) || type != 0 || !text.len ||
	    text.len >= SERVER_NAME_SIZE || memchr(text.data, 0, text.len))
		return false;
	memcpy(name, text.data, text.len);
	name[text.len] = '\0';
	return true;
}

static bool read_hello(struct span body, char name[SERVER_NAME_SIZE])
{
	struct reader reader = reader_of(body);

	read_span(&reader, 2 + RANDOM_SIZE);
	read_vector(&reader, 1); /* the session */
	read_vector(&reader, 2); /* ciphers */
	read_vector(&reader, 1); /* compression */

	struct reader extensions =
		reader_of(reader.rest.len ? read_vector(&reader, 2) : reader.rest);

	while (extensions.rest.len && !extensions.failed) {
		size_t type = read_number(&extensions, 2);
		struct span extension = read_vector(&extensions, 2);

		if (type == SERVER_NAME && !read_name(extension, name))
			return false;
	}
	return reader_done(&reader) && reader_done(&extensions);
}

int hello_parse(struct span in, char name[SERVER_NAME_SIZE], struct err *err)
{
	struct reader records = reader_of(span_of(in.data, MIN(in.len, HELLO_MAX)));
	AUTO(buf_free) struct buf message = { 0 };

	*name = '\0';
	/* A hello may be split among records. */
	while (records.rest.len >= RECORD_HEADER_SIZE) {
		if (read_number(&records, 3) >> 8 != (TLS_HANDSHAKE << 8 | 3))
			return err_set(err, EBADMSG, "a malformed TLS record");

		struct span piece = read_vector(&records, 2);

		if (records.failed)
			break;
		buf_add(&message, piece.data, piece.len);

		struct reader reader = reader_of(buf_span(&message));
		uint8_t type = read_u8(&reader);
		struct span body = read_vector(&reader, 3);

		if (type != CLIENT_HELLO || (!reader.failed && !read_hello(body, name)))
			return err_set(err, EBADMSG, "a malformed TLS hello");
		if (!reader.failed)
			return 1;
	}
	if (in.len >= HELLO_MAX)
		return err_set(err, EMSGSIZE, "a TLS hello of more than %d bytes", (int)HELLO_MAX);
	return 0;
}
