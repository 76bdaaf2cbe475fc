#include "guest/net/packet.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#define IPV4_HEADER 20
#define IPV6_HEADER 40
#define TCP_HEADER 20
#define TCP_CHECKSUM_AT 16
#define QUOTED 8 /* of the transport header, in an ICMP error */
#define HOPS 64

static uint16_t get16(const uint8_t *at)
{
	return (uint16_t)(at[0] << 8 | at[1]);
}

static void set16(uint8_t *at, size_t value)
{
	at[0] = (uint8_t)(value >> 8);
	at[1] = (uint8_t)value;
}

/* RFC 1071. `len` is even. */
static size_t add_up(size_t sum, const uint8_t *bytes, size_t len)
{
	for (size_t i = 0; i + 1 < len; i += 2)
		sum += get16(bytes + i);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

struct in6_addr ipv4_mapped(const void *four_bytes)
{
	struct in6_addr address = { .s6_addr = { [10] = 0xff, 0xff } };

	memcpy(address.s6_addr + 12, four_bytes, 4);
	return address;
}

static bool parse_ip(const uint8_t *ip, size_t len, struct packet *packet)
{
	if (len >= IPV4_HEADER && ip[0] >> 4 == 4) {
		packet->transport_at = (size_t)(ip[0] & 0xf) * 4;
		packet->protocol = ip[9];
		packet->from.address = ipv4_mapped(ip + 12);
		packet->to.address = ipv4_mapped(ip + 16);
		return packet->transport_at >= IPV4_HEADER && !(get16(ip + 6) & IP_OFFMASK);
	}
	if (len < IPV6_HEADER || ip[0] >> 4 != 6)
		return false;
	packet->transport_at = IPV6_HEADER;
	packet->protocol = ip[6];
	memcpy(&packet->from.address, ip + 8, 16);
	memcpy(&packet->to.address, ip + 24, 16);
	return !packet_is_ipv4(packet) && !IN6_IS_ADDR_V4MAPPED(&packet->from.address);
}

bool packet_parse(struct span bytes, struct packet *packet)
{
	*packet = (struct packet){ .bytes = bytes };
	if (!parse_ip(bytes.data, bytes.len, packet) ||
	    bytes.len <
		    packet->transport_at + (packet->protocol == IPPROTO_TCP ? TCP_HEADER : QUOTED))
		return false;

	const uint8_t *transport = bytes.data + packet->transport_at;

	if (packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_ICMPV6)
		return transport[0] == (packet_is_ipv4(packet) ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
	packet->from.port = get16(transport);
	packet->to.port = get16(transport + 2);
	packet->flags = packet->protocol == IPPROTO_TCP ? transport[13] : 0;
	return packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP;
}

void packet_put_header(struct buf *out, const struct in6_addr *from, const struct in6_addr *to,
		       uint8_t protocol, size_t len)
{
	uint8_t four[IPV4_HEADER] = { 0x45, [8] = HOPS, protocol };
	uint8_t six[IPV6_HEADER] = { 0x60, [6] = protocol, HOPS };

	if (IN6_IS_ADDR_V4MAPPED(to)) {
		set16(four + 2, IPV4_HEADER + len);
		memcpy(four + 12, from->s6_addr + 12, 4);
		memcpy(four + 16, to->s6_addr + 12, 4);
		set16(four + 10, ~add_up(0, four, sizeof(four)));
		buf_add(out, four, sizeof(four));
	} else {
		set16(six + 4, len);
		memcpy(six + 8, from, 16);
		memcpy(six + 24, to, 16);
		buf_add(out, six, sizeof(six));
	}
}

static void put_reply(struct buf *out, const struct packet *packet, uint8_t protocol,
		      struct buf *body, size_t checksum_at)
{
	/* The 0xffff in a mapped address adds nothing to such a sum, so IPv4 needs no case. */
	size_t sum = add_up(add_up(protocol + body->len, packet->from.address.s6_addr, 16),
			    packet->to.address.s6_addr, 16);

	set16(body->data + checksum_at,
	      ~add_up(protocol == IPPROTO_ICMP ? 0 : sum, body->data, body->len));
	packet_put_header(out, &packet->to.address, &packet->from.address, protocol, body->len);
	buf_add(out, body->data, body->len);
}

void packet_put_refusal(struct buf *out, const struct packet *packet)
{
	AUTO(buf_free) struct buf body = { 0 };
	bool ipv4 = packet_is_ipv4(packet);

	if (packet->protocol == IPPROTO_TCP) {
		uint8_t reset[TCP_HEADER] = { [12] = TCP_HEADER / 4 << 4, TCP_RST | TCP_ACK };
		uint32_t sequence;

		set16(reset, packet->to.port);
		set16(reset + 2, packet->from.port);
		memcpy(&sequence, packet->bytes.data + packet->transport_at + 4, 4);
		sequence = htonl(ntohl(sequence) + 1);
		memcpy(reset + 8, &sequence, 4);
		buf_add(&body, reset, sizeof(reset));
		put_reply(out, packet, IPPROTO_TCP, &body, TCP_CHECKSUM_AT);
		return;
	}

	uint8_t error[8] = { ipv4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
			     ipv4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT };

	buf_add(&body, error, sizeof(error));
	buf_add(&body, packet->bytes.data, packet->transport_at + QUOTED);
	put_reply(out, packet, ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, &body, 2);
}

void packet_turn_around(const struct packet *packet, uint8_t *bytes, uint16_t from_port,
			uint16_t to_port)
{
	size_t size = packet_is_ipv4(packet) ? 4 : 16;
	uint8_t *addresses = bytes + (packet_is_ipv4(packet) ? 12 : 8);
	uint8_t *tcp = bytes + packet->transport_at;
	/* RFC 1624. That the addresses change places changes no sum. */
	size_t sum = (size_t)(uint16_t)~get16(tcp + TCP_CHECKSUM_AT) + (uint16_t)~add_up(0, tcp, 4);

	memcpy(addresses, packet->to.address.s6_addr + 16 - size, size);
	memcpy(addresses + size, packet->from.address.s6_addr + 16 - size, size);
	set16(tcp, from_port);
	set16(tcp + 2, to_port);
	set16(tcp + TCP_CHECKSUM_AT, ~add_up(sum, tcp, 4));
}
