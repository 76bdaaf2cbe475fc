#include "policy/network_address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

#define LABEL_MAX 63
#define V4(a, b, c, d, bits) { { [10] = 0xff, 0xff, a, b, c, d } }, 96 + (bits)

/* From IANA's registries of special-purpose addresses. The first block that matches counts. */
static const struct {
	struct address range;
	unsigned bits;
	enum address_class class;
} blocks[] = {
	{ V4(0, 0, 0, 0, 8), ADDRESS_FORBIDDEN },
	{ V4(169, 254, 0, 0, 16), ADDRESS_FORBIDDEN },
	{ V4(100, 100, 100, 200, 32), ADDRESS_FORBIDDEN }, /* Alibaba's metadata service */
	{ V4(168, 63, 129, 16, 32), ADDRESS_FORBIDDEN },   /* Azure's host agent */
	{ V4(224, 0, 0, 0, 4), ADDRESS_FORBIDDEN },
	{ V4(255, 255, 255, 255, 32), ADDRESS_FORBIDDEN },
	{ V4(127, 0, 0, 0, 8), ADDRESS_LOOPBACK },
	{ V4(10, 0, 0, 0, 8), ADDRESS_PRIVATE },
	{ V4(100, 64, 0, 0, 10), ADDRESS_PRIVATE },
	{ V4(172, 16, 0, 0, 12), ADDRESS_PRIVATE },
	{ V4(192, 0, 0, 0, 24), ADDRESS_PRIVATE },
	{ V4(192, 168, 0, 0, 16), ADDRESS_PRIVATE },
	{ V4(198, 18, 0, 0, 15), ADDRESS_PRIVATE },
	{ V4(240, 0, 0, 0, 4), ADDRESS_PRIVATE },
	{ { { [15] = 1 } }, 128, ADDRESS_LOOPBACK },
	{ { { 0 } }, 96, ADDRESS_FORBIDDEN },
	{ { { 0xfe, 0x80 } }, 10, ADDRESS_FORBIDDEN },
	{ { { 0xff } }, 8, ADDRESS_FORBIDDEN },
	{ { { 0xfd, 0, 0x0e, 0xc2 } }, 32, ADDRESS_FORBIDDEN }, /* Amazon's metadata services */
	{ { { 0xfd, 0x20, 0, 0xce } }, 32, ADDRESS_FORBIDDEN }, /* Google's */
	{ { { 0xfc } }, 7, ADDRESS_PRIVATE },
	{ { { 0xfe, 0xc0 } }, 10, ADDRESS_PRIVATE },
	{ { { 0, 0x64, 0xff, 0x9b, 0, 1 } }, 48, ADDRESS_PRIVATE }, /* a site's own NAT64 */
	{ { { 0x20, 0x01 } }, 32, ADDRESS_PRIVATE },                /* Teredo tunnels */
};

struct address address_from_ipv4(const void *four_bytes)
{
	struct address address = { { [10] = 0xff, 0xff } };

	memcpy(address.bytes + IPV4_OFFSET, four_bytes, 4);
	return address;
}

bool address_is_ipv4(const struct address *address)
{
	return address_within(address, &(struct address){ { [10] = 0xff, 0xff } }, 96);
}

bool address_parse(const char *text, struct address *address)
{
	char bare[INET6_ADDRSTRLEN] = "";
	size_t len = strlen(text);
	uint8_t four[4];

	if (inet_pton(AF_INET, text, four) == 1) {
		*address = address_from_ipv4(four);
		return true;
	}
	if (len > 2 && len - 2 < sizeof(bare) && text[0] == '[' && text[len - 1] == ']')
		text = memcpy(bare, text + 1, len - 2);
	return inet_pton(AF_INET6, text, address->bytes) == 1;
}

struct address_text address_text(const struct address *address)
{
	bool ipv4 = address_is_ipv4(address);
	struct address_text out;

	CHECK(inet_ntop(ipv4 ? AF_INET : AF_INET6, address->bytes + (ipv4 ? IPV4_OFFSET : 0),
			out.text, sizeof(out.text)));
	return out;
}

bool address_within(const struct address *address, const struct address *range, unsigned bits)
{
	size_t whole = bits / 8;

	return memcmp(address->bytes, range->bytes, whole) == 0 &&
	       (bits % 8 == 0 ||
		(address->bytes[whole] ^ range->bytes[whole]) >> (8 - bits % 8) == 0);
}

struct address address_unwrap(const struct address *address)
{
	if (address_within(address, &(struct address){ { 0, 0x64, 0xff, 0x9b } }, 96))
		return address_from_ipv4(address->bytes + IPV4_OFFSET);
	if (address_within(address, &(struct address){ { 0x20, 0x02 } }, 16))
		return address_from_ipv4(address->bytes + 2);
	return *address;
}

enum address_class address_range_class(const struct address *range, unsigned bits)
{
	for (size_t i = 0; i < ARRAY_LEN(blocks); i++)
		if (bits >= blocks[i].bits &&
		    address_within(range, &blocks[i].range, blocks[i].bits))
			return blocks[i].class;
	return ADDRESS_PUBLIC;
}

enum address_class address_class(const struct address *address)
{
	struct address real = address_unwrap(address);

	return address_range_class(&real, ADDRESS_BITS);
}

static bool is_number(const char *label)
{
	const char *hex = text_after(label, "0x");

	return hex ? !hex[strspn(hex, "0123456789abcdef")] : !label[strspn(label, "0123456789")];
}

bool host_name_clean(const char *text, char name[HOST_NAME_SIZE])
{
	size_t len = strlen(text) - text_ends_with(text, ".");
	size_t label = 0;

	if (len >= HOST_NAME_SIZE || text[0] == '-')
		return false;
	for (size_t i = 0; i < len; i++) {
		unsigned char c = (unsigned char)text[i];

		if (c == '.' && i > label)
			label = i + 1;
		else if (c > 127 || !(isalnum(c) || c == '-' || c == '_') || i - label >= LABEL_MAX)
			return false;
		name[i] = (char)tolower(c);
	}
	name[len] = '\0';
	return !is_number(name + label);
}

bool port_parse(const char *text, uint16_t *port)
{
	size_t digits = strspn(text, "0123456789");
	unsigned long value = digits <= 5 && !text[digits] ? strtoul(text, NULL, 10) : 0;

	*port = (uint16_t)value;
	return value >= 1 && value <= UINT16_MAX;
}

char *host_cut_port(char *text)
{
	char *colon = strchr(text[0] == '[' ? strchrnul(text, ']') : text, ':');

	/* A second colon makes it an IPv6 address without brackets, which can have no port. */
	if (!colon || strchr(colon + 1, ':'))
		return NULL;
	*colon = '\0';
	return colon + 1;
}

bool destination_parse(const char *text, struct destination *destination)
{
	struct destination_text copy;
	const char *port;

	*destination = (struct destination){ 0 };
	if (strlen(text) >= sizeof(copy.text))
		return false;
	memcpy(copy.text, text, strlen(text) + 1);
	port = host_cut_port(copy.text);
	return (!port || port_parse(port, &destination->port)) &&
	       (address_parse(copy.text, &destination->address) ||
		host_name_clean(copy.text, destination->name));
}

struct destination_text destination_text(const struct destination *destination)
{
	struct address_text address = address_text(&destination->address);
	bool brackets = !destination->name[0] && !address_is_ipv4(&destination->address);
	struct destination_text out;
	int len = snprintf(out.text, sizeof(out.text), brackets ? "[%s]" : "%s",
			   destination->name[0] ? destination->name : address.text);

	if (destination->port)
		snprintf(out.text + len, sizeof(out.text) - (size_t)len, ":%u", destination->port);
	return out;
}

bool destination_same_host(const struct destination *a, const struct destination *b)
{
	return text_equal(a->name, b->name) &&
	       (a->name[0] || address_within(&a->address, &b->address, ADDRESS_BITS));
}
