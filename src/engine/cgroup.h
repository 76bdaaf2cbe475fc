/* A cgroup (version 2) for a sandbox's memory, where the caller has been given one to divide. */
#pragma once

#include "base/err.h"

#define CGROUP_TOP "/sys/fs/cgroup"

/*
 * Yields the directory in which to make one. `membership` is the text of /proc/self/cgroup, and
 * `top` is CGROUP_TOP. ENOTSUP if there is none, with the remedy.
 */
MUST_USE int cgroup_find(const char *top, const char *membership, char **parent, struct err *err);
/* The same for this process. */
MUST_USE int cgroup_find_own(char **parent, struct err *err);

/*
 * Makes one named for this process, without swap. A confined process cannot remove its own, so this
 * also removes those whose process has ended. With `whole`, its processes are killed together.
 */
MUST_USE int cgroup_make(const char *parent, uint64_t memory, bool whole, char **path,
			 struct err *err);

/* From an open memory.events: how many processes were killed for lack of memory. */
uint64_t cgroup_memory_kills(int events_fd);
