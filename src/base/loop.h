/*
 * A level-triggered event loop on epoll, small enough for the static guest program and for the
 * monitor's system call filter.
 */
#pragma once

#include <sys/epoll.h>

#include "base/err.h"

struct loop {
	int epoll_fd;
	struct epoll_event ready[32];
	int ready_count;
};

/* Lives inside its owner; `handle` finds that with CONTAINER_OF. */
struct watch {
	int fd;
	uint32_t events;
	void (*handle)(struct watch *watch, uint32_t events);
};

MUST_USE int loop_init(struct loop *loop, struct err *err);
void loop_free(struct loop *loop);
/* Sets what to wait for. After 0 the watch is never called, and may be closed and freed. */
void loop_watch(struct loop *loop, struct watch *watch, uint32_t events);
/* Stops the watch and closes its descriptor, if it has one. */
void loop_close(struct loop *loop, struct watch *watch);
/* Waits up to `timeout_ms` (-1 for ever), and calls the watches that are ready. */
void loop_turn(struct loop *loop, int timeout_ms);

/* A timer is a watch on DEADLINE_CLOCK. Its handler must set it again, to NEVER if it is done. */
MUST_USE int timer_open(struct loop *loop, struct watch *timer,
			void (*handle)(struct watch *timer, uint32_t events), struct err *err);
void timer_set(struct watch *timer, uint64_t at_ms);
