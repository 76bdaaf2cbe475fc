/* Work in a child process that Landlock keeps beneath one directory. */
#pragma once

#include "base/err.h"

/* The child's memory is its own: all that comes back is its failure. */
MUST_USE int confined_run(const char *dir, int (*work)(const void *context, struct err *err),
			  const void *context, struct err *err);
