/* The files that look like secrets, but whose contents the guest could have from git anyway. */
#pragma once

#include "view/view.h"
#include "view/workspace.h"

/*
 * Adds them to view->spared. A name in the index is not enough, because a guest can put one there,
 * by a commit or in a live workspace: the file must also be as the index has it.
 */
MUST_USE int tracked_spare(const struct workspace *workspace, struct view *view,
			   struct strv *notices, struct err *err);
