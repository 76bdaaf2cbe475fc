/* Whether a workspace holds nothing but reviewed source. */
#pragma once

#include "view/workspace.h"

/* EPERM, with the reason, unless the tree is clean and HEAD is reachable from one of `refs`. */
MUST_USE int reviewed_check(const struct workspace *workspace, const struct strv *refs,
			    struct err *err);
