/* The guest's kernel, which is always a distribution's. */
#pragma once

#include "policy/policy.h"

struct kernel {
	char *image;
	char *modules; /* the directory with modules.order, or NULL if all is built in */
	char *release;
	const char *origin; /* "configured", "installed" or "fetched" */
};

void kernel_free(struct kernel *kernel);

/*
 * The newest kernel in `root`'s /boot or /lib/modules that we can read and that has the drivers
 * which a guest needs; ENOENT if there is none. `origin` is left for the caller.
 */
MUST_USE int kernel_find_under(const char *root, struct kernel *kernel, struct err *err);

/* The one that policy names, else an installed one; ENOENT if there is neither. */
MUST_USE int kernel_find_local(const struct policy *policy, struct kernel *kernel, struct err *err);
