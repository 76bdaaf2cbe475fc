/* The few IP packets that the guest's side reads and makes. Pure. */
#pragma once

#include <netinet/in.h>

#include "base/buf.h"

#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_ACK 0x10

/* IPv4 is held as ::ffff:a.b.c.d. */
struct endpoint {
	struct in6_addr address;
	uint16_t port;
};

struct packet {
	struct endpoint from, to;
	uint8_t protocol;
	uint8_t flags;       /* of TCP */
	size_t transport_at; /* the size of the IP header */
	struct span bytes;   /* may be cut short after the transport header */
};

struct in6_addr ipv4_mapped(const void *four_bytes);

static inline bool packet_is_ipv4(const struct packet *packet)
{
	return IN6_IS_ADDR_V4MAPPED(&packet->to.address);
}

/* False for all but TCP, UDP and echo requests. */
MUST_USE bool packet_parse(struct span bytes, struct packet *packet);
/* The reset, or the ICMP error, that makes its sender fail at once. */
void packet_put_refusal(struct buf *out, const struct packet *packet);
/* An IP header for `len` bytes of `protocol`. */
void packet_put_header(struct buf *out, const struct in6_addr *from, const struct in6_addr *to,
		       uint8_t protocol, size_t len);
/* Sends a TCP packet back where it came from, with new ports. `bytes` is its own memory. */
void packet_turn_around(const struct packet *packet, uint8_t *bytes, uint16_t from_port,
			uint16_t to_port);
