/*
 * What a guest sends on a connection that is not inspected. One address often serves many hosts, so
 * a TLS hello and every plain HTTP request must name the one that was allowed. Pure.
 */
#pragma once

#include "gateway/inspect/http1.h"
#include "policy/network.h"

/* Zeroed but for the first three members. */
struct screen {
	const struct network_policy *policy;
	const struct destination *to;
	/* Set if the far end is a proxy that takes whole URLs: its fields for each request. */
	const char *proxy_fields;

	enum {
		SCREEN_START, /* the protocol is not yet known */
		SCREEN_HELLO,
		SCREEN_HEAD,
		SCREEN_BODY,
		SCREEN_OPEN, /* all else passes */
	} state;
	bool upgraded; /* the last request asked for another protocol */
	size_t scanned;
	struct body_reader body;
	struct buf held;
};

void screen_free(struct screen *screen);
/* Appends to `out` what may pass by now. A failure says why the connection is refused. */
MUST_USE int screen_feed(struct screen *screen, struct span in, struct buf *out, struct err *err);
