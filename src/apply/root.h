/* What root gives up before it reads a set. */
#pragma once

#include "base/err.h"

/*
 * Moves root into a user namespace that has only the accounts that own the workspace, its
 * repository, the set and the way to them. Its capabilities then reach those accounts' files, and
 * nothing else of the host's. Does nothing for any other caller, who must have one thread.
 */
MUST_USE int root_step_down(const char *sets_dir, const char *id, struct err *err);
