/* A copy of each line for the host's logging service, which the user's processes cannot edit. */
#pragma once

#include "audit/seal.h"
#include "base/err.h"
#include "policy/policy.h"

/* A zeroed forwarder sends nothing. */
struct forwarder {
	enum record_forward to;
	int fd;
	bool behind; /* the last line was dropped, so the next is not waited for */
	uint64_t dropped;
};

/* Fails if the service does not listen. */
MUST_USE int forwarder_open(struct forwarder *forwarder, enum record_forward to, struct err *err);
/* `chain` ends with `line`. A service that has stalled costs one short wait. */
void forwarder_send(struct forwarder *forwarder, const char *id, struct span line,
		    const struct chain *chain);
void forwarder_close(struct forwarder *forwarder);
