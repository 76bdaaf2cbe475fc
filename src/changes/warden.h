/*
 * The warden of a live workspace that the guest has mounted itself, where no file server stands
 * between. It answers as a stage process does: each flush is one round of the workspace, in which
 * new sensitive paths are quarantined.
 */
#pragma once

#include "changes/stager.h"
#include "view/view.h"

/* The text of the report that ends a `final` round. */
#define WARDEN_LAST_ROUND "last"

MUST_USE int warden_start(const struct view *view, struct stager *stager, struct err *err);
