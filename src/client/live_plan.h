/* What a live workspace must be guarded against, from the tree as it is when the sandbox starts. */
#pragma once

#include "base/err.h"
#include "view/view.h"

MUST_USE int live_plan(struct view *view, struct err *err);
