/*
 * The distribution's kernel package, fetched by apt and unpacked in the cache. It needs no root and
 * installs nothing. apt checks the package against the distribution's signed index.
 */
#pragma once

#include "engine/kernel.h"

/* Whether this host has the tools. */
bool kernel_can_fetch(void);
/* The one in the cache, however old; ENOENT if there is none. */
MUST_USE int kernel_find_fetched(struct kernel *kernel, struct err *err);
/* The same, after fetching one if there is none or the distribution may have a newer one. */
MUST_USE int kernel_fetch(bool quiet, struct kernel *kernel, struct err *err);
