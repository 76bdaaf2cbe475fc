/* What a live workspace holds, before its guest starts, of all that view/live.h covers. */
#pragma once

#include "base/err.h"
#include "view/view.h"

/* Fills view->guarded and view->known_links with what the rules cover now. */
MUST_USE int live_take_stock(struct view *view, struct err *err);
