/* Asking the host's package tools which hosts they use. */
#pragma once

#include "policy/policy.h"

/*
 * For each of @pip and its kin among the allows: adds the tool's hosts, within the ceilings, and
 * fills policy->mirrors with its settings for the guest.
 */
MUST_USE int mirrors_expand(struct policy *policy, const char *workspace, struct err *err);
