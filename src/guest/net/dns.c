#include "guest/net/dns.h"

#include <ctype.h>
#include <stdio.h>

#include "base/codec.h"

#define HEADER_SIZE 12
#define LABEL_MAX 63
#define NO_SUCH_NAME 3

bool dns_query_parse(struct span in, struct dns_query *query)
{
	struct reader reader = reader_of(in);
	uint8_t header[HEADER_SIZE];
	char *at = query->name;
	size_t size = 1;

	read_into(&reader, header, sizeof(header));
	/* A standard query, with one question. */
	if (header[2] & 0xf8 || header[4] != 0 || header[5] != 1)
		return false;
	for (uint8_t len; (len = read_u8(&reader));) {
		if (len > LABEL_MAX || (size += len + 1U) > DNS_NAME_MAX)
			return false;
		if (at != query->name)
			*at++ = '.';
		while (len--) {
			uint8_t c = read_u8(&reader);

			if (c > ' ' && c < 0x7f && c != '.' && c != '\\')
				*at++ = (char)tolower(c);
			else
				at += snprintf(at, 5, "\\%03u", c);
		}
	}
	*at = '\0';
	query->type = __builtin_bswap16(read_le16(&reader));
	read_le16(&reader);
	query->question = span_of(in.data, in.len - reader.rest.len);
	return !reader.failed;
}

void dns_put_reply(struct buf *out, const struct dns_query *query, const void *ipv4)
{
	/* A pointer to the question's name, type A, class IN, 30 seconds to live, and a length. */
	static const uint8_t record[] = {
		0xc0, HEADER_SIZE, 0, DNS_TYPE_A, 0, 1, 0, 0, 0, 30, 0, 4
	};
	const uint8_t *asked = query->question.data;
	bool answer = ipv4 && query->type == DNS_TYPE_A;
	/* An authoritative reply from a server that recurses. */
	uint8_t header[HEADER_SIZE] = {
		asked[0], asked[1],    0x84 | (asked[2] & 1), ipv4 ? 0x80 : 0x80 | NO_SUCH_NAME,
		[5] = 1,  [7] = answer
	};

	buf_add(out, header, sizeof(header));
	buf_add(out, asked + HEADER_SIZE, query->question.len - HEADER_SIZE);
	if (answer) {
		buf_add(out, record, sizeof(record));
		buf_add(out, ipv4, 4);
	}
}
