/* A query's name is plain text, and a packet that is turned around twice is as it was. */
#include "fuzz.h"
#include "guest/net/dns.h"
#include "guest/net/packet.h"

static void turn_twice(const struct packet *packet)
{
	AUTO(buf_free) struct buf copy = { 0 };
	struct packet turned;

	buf_add(&copy, packet->bytes.data, packet->bytes.len);
	packet_turn_around(packet, copy.data, 1, 2);
	CHECK(packet_parse(buf_span(&copy), &turned) && turned.from.port == 1 &&
	      turned.to.port == 2);
	packet_turn_around(&turned, copy.data, packet->from.port, packet->to.port);
	/* Up to the checksum, which has two forms of zero. */
	CHECK(memcmp(copy.data, packet->bytes.data, packet->transport_at + 16) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO(buf_free) struct buf reply = { 0 };
	struct dns_query query;
	struct packet packet;

	if (dns_query_parse(span_of(data, len), &query)) {
		for (const char *c = query.name; *c; c++)
			CHECK(*c > ' ' && *c < 0x7f);
		dns_put_reply(&reply, &query, "addr");
		CHECK(reply.len <= 512);
	}
	if (packet_parse(span_of(data, len), &packet)) {
		packet_put_refusal(&reply, &packet);
		if (packet.protocol == IPPROTO_TCP)
			turn_twice(&packet);
	}
	return 0;
}
