/* The launcher's part in a sandbox's record, before the sandbox. */
#pragma once

#include "audit/plan.h"

/* Fills a zeroed `plan`. Only here is the user's key read. */
MUST_USE int record_plan_make(const struct policy *policy, const char *id, struct record_plan *plan,
			      struct err *err);
