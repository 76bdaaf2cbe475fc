/* Host names and IP addresses: reading any spelling, and telling what kind of place one is. */
#pragma once

#include "base/err.h"

#define HOST_NAME_SIZE 254 /* with its NUL */
#define ADDRESS_BITS 128
#define IPV4_OFFSET 12

/* IPv4 is held as ::ffff:a.b.c.d, so both spellings of one address are equal. */
struct address {
	uint8_t bytes[16];
};

enum address_class {
	ADDRESS_PUBLIC,
	ADDRESS_PRIVATE,
	ADDRESS_LOOPBACK,
	ADDRESS_FORBIDDEN, /* link-local, cloud metadata, multicast, "this network" */
};

/* Returned by value, so that `address_text(&address).text` can be an argument. */
struct address_text {
	char text[48];
};

struct address address_from_ipv4(const void *four_bytes);
bool address_is_ipv4(const struct address *address);
/* A dotted quad, or IPv6 with or without brackets. */
MUST_USE bool address_parse(const char *text, struct address *address);
/* The shortest form, without brackets. */
struct address_text address_text(const struct address *address);
/* Whether the first `bits` of the 128 are the same. */
bool address_within(const struct address *address, const struct address *range, unsigned bits);
/* The IPv4 address that a NAT64 or 6to4 address leads to; any other address itself. */
struct address address_unwrap(const struct address *address);
enum address_class address_class(const struct address *address);
/* The class of a whole range if it lies in one special block, else ADDRESS_PUBLIC. */
enum address_class address_range_class(const struct address *range, unsigned bits);

/*
 * Copies a host name in lower case and without a trailing dot. False for anything else, and for
 * what a resolver would read as an address, such as "127.1" or "0x7f000001".
 */
MUST_USE bool host_name_clean(const char *text, char name[HOST_NAME_SIZE]);

/* Where a connection is meant to go. */
struct destination {
	char name[HOST_NAME_SIZE]; /* clean; empty for a bare address */
	struct address address;    /* only without a name */
	uint16_t port;
};

struct destination_text {
	char text[HOST_NAME_SIZE + 8];
};

/* From "HOST" or "HOST:PORT", as in a Host header. The port is 0 if there is none. */
MUST_USE bool destination_parse(const char *text, struct destination *destination);
/* "example.org:443" or "[2001:db8::1]:443"; without the port if that is 0. */
struct destination_text destination_text(const struct destination *destination);
bool destination_same_host(const struct destination *a, const struct destination *b);

/* Decimal digits only, from 1 to 65535. */
MUST_USE bool port_parse(const char *text, uint16_t *port);
/* Cuts ":PORT" off `text`, in place, and yields what followed the colon, or NULL. */
char *host_cut_port(char *text);
