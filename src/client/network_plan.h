/* What a sandbox's network is to be, from its policy and the launcher's proxy variables. */
#pragma once

#include "monitor/plan.h"

/* Fills plan->network, and adds to plan->setup. */
MUST_USE int network_plan(const struct policy *policy, struct sandbox_plan *plan, struct err *err);
