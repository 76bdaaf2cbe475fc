/* Work in a child process, whose memory is its own: all that comes back is its failure. */
#pragma once

#include "base/err.h"

typedef int child_work(const void *context, struct err *err);

/* The work confines itself. */
MUST_USE int apart_run(child_work *work, const void *context, struct err *err);
/* Landlock keeps the work beneath `dir`. */
MUST_USE int confined_run(const char *dir, child_work *work, const void *context, struct err *err);
