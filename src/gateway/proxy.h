/* A company's HTTP proxy: which one, for which hosts, and what to say to it. Pure. */
#pragma once

#include "policy/network.h"

struct proxy {
	struct destination at;
	char *fields; /* Proxy-Authorization with its CR LF, or "" */
};

void proxy_free(struct proxy *proxy);
/* "[http://][USER:PASSWORD@]HOST[:PORT][/]". A failure never quotes the URL. */
MUST_USE int proxy_parse(const char *url, struct proxy *proxy, struct err *err);
/* The URL of the proxy that leads to `to`, or NULL to go there directly. */
const char *proxy_choose(const struct network_policy *policy, const struct destination *to);

void proxy_put_connect(struct buf *out, const struct proxy *proxy, const struct destination *to);
/* Yields the size of the head of a reply that grants it, or 0 while that is incomplete. */
MUST_USE int proxy_parse_reply(struct span in, struct err *err);
