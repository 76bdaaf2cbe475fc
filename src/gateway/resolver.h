/* The host's resolver, /etc/hosts included. It blocks, so each lookup has a thread. */
#pragma once

#include <sys/queue.h>

#include "base/loop.h"
#include "policy/network_address.h"

#define ANSWERS_MAX 8

struct answers {
	struct address items[ANSWERS_MAX];
	size_t len;
	const char *failure; /* if there are none */
};

struct resolver {
	struct watch finished;
	int finished_fd; /* the threads' end of that pipe */
	size_t running;
	TAILQ_HEAD(, lookup) queue;
};

MUST_USE int resolver_open(struct resolver *resolver, struct loop *loop, struct err *err);
/* Calls `done` from a later turn of the loop, unless the lookup is cancelled before. */
struct lookup *lookup_start(struct resolver *resolver, const char *name,
			    void (*done)(void *context, const struct answers *answers),
			    void *context);
void lookup_cancel(struct lookup *lookup);
