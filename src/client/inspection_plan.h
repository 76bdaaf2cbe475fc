/* What inspected rules add to a plan: the roots for servers, and where the guest keeps its trust.
 */
#pragma once

#include "monitor/plan.h"
#include "policy/network.h"

/* For a plan that has its view. Does nothing unless a rule inspects. */
MUST_USE int plan_inspection(const struct network_policy *network, struct sandbox_plan *plan,
			     struct err *err);
