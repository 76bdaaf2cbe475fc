/* Where a request came from, and the tier below which that keeps it. */
#pragma once

#include "policy/tier.h"

enum front_end {
	FROM_COMMAND_LINE,
	FROM_HOOK,
	FROM_SHELL,
	FROM_MCP,
	FROM_SERVE,
	FROM_CI,
	FROM_CI_FORK,
	FROM_PARENT, /* a sandbox that starts a child */
};

/* A zeroed provenance is the command line. */
struct provenance {
	enum front_end from;
	enum tier parent; /* with FROM_PARENT */
};

enum tier provenance_floor(struct provenance provenance);
/* For messages: "cordon hook", "a CI job from a fork". */
const char *provenance_name(struct provenance provenance);
/* A harness keeps one sandbox for a working day. */
bool provenance_is_harness(struct provenance provenance);
