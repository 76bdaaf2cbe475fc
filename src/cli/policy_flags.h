/* The options that shape a policy, for every command that starts a sandbox or explains one. */
#pragma once

#include "cli/options.h"
#include "client/policy_load.h"

/* options_parse() with --workspace, --policy, --profile and each key's flag before `spec`'s own. */
MUST_USE int policy_flags_parse(const struct command_spec *spec, char *const *args,
				struct policy_request *request, struct strv *operands,
				struct err *err);
