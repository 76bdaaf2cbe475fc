/*
 * From an allowed destination to a connected socket. The name is resolved once, and only addresses
 * that have been checked are dialled, so a second answer can change nothing.
 */
#pragma once

#include "gateway/proxy.h"
#include "gateway/resolver.h"

struct dialler {
	struct loop *loop;
	const struct network_policy *policy;
	struct resolver resolver;
	struct watch timer;
	LIST_HEAD(, dial) dials;
};

/* Borrowed for the length of a call to `done`. */
struct dial_outcome {
	int fd; /* for the callee to close; -1 on failure */
	const char *failure;
	struct network_decision decision; /* not NETWORK_ALLOWED if every address was refused */
	const struct address *address;    /* NULL if none is known, as through a proxy */
	const char *proxy_fields;         /* set if `fd` is a proxy that expects whole URLs */
};

struct dial_request {
	struct destination to;
	bool speaks_to_proxy; /* on port 80, where proxies seldom allow CONNECT */
	void (*done)(void *context, const struct dial_outcome *outcome);
	void *context;
};

MUST_USE int dialler_open(struct dialler *dialler, struct loop *loop,
			  const struct network_policy *policy, struct err *err);
/* Sets `*handle` until just before it calls `done`, which may be at once. */
void dial_start(struct dialler *dialler, const struct dial_request *request, struct dial **handle);
/* Clears the handle. Does nothing for NULL there. */
void dial_cancel(struct dial **handle);

/* Sets the options that every relayed TCP socket has. */
void socket_tune(int fd);
