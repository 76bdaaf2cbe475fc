/* DNS queries and the replies to them (RFC 1035). Pure. */
#pragma once

#include "base/buf.h"

#define DNS_TYPE_A 1
#define DNS_NAME_MAX 255 /* as sent */

struct dns_query {
	/* In lower case. A byte that no host name has is written \DDD. */
	char name[4 * DNS_NAME_MAX + 1];
	uint16_t type;
	struct span question; /* the header and the one question */
};

MUST_USE bool dns_query_parse(struct span in, struct dns_query *query);
/* `ipv4` is four bytes, given only in answer to DNS_TYPE_A; NULL for a name that does not exist. */
void dns_put_reply(struct buf *out, const struct dns_query *query, const void *ipv4);
