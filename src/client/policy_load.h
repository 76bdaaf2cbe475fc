/* The policy files of this machine and this user. */
#pragma once

#include "policy/policy.h"

#define POLICY_ORGANISATION_PATH "/etc/cordon/policy.yaml"

/* The user's file, normally ~/.config/cordon/policy.yaml. It may not exist. */
MUST_USE int policy_user_path(char **path, struct err *err);

/*
 * Lays the organisation's file and then the user's over a policy from policy_init().
 * A missing file adds nothing; one that cannot be read is a failure.
 */
MUST_USE int policy_load(struct policy *policy, struct err *err);
