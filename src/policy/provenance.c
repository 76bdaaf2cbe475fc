#include "policy/provenance.h"

static const struct {
	const char *name;
	enum tier floor;
	bool harness;
} front_ends[] = {
	[FROM_COMMAND_LINE] = { "the command line", TIER_REVIEWED },
	[FROM_HOOK] = { "cordon hook", TIER_AGENT, true },
	[FROM_SHELL] = { "cordon shell", TIER_AGENT, true },
	[FROM_MCP] = { "cordon mcp", TIER_AGENT, true },
	[FROM_SERVE] = { "cordon serve", TIER_AGENT },
	[FROM_CI] = { "a CI job", TIER_REVIEWED },
	[FROM_CI_FORK] = { "a CI job from a fork", TIER_ADVERSARIAL },
	[FROM_PARENT] = { "a child of this sandbox", TIER_REVIEWED },
};

enum tier provenance_floor(struct provenance provenance)
{
	return provenance.from == FROM_PARENT ? provenance.parent
					      : front_ends[provenance.from].floor;
}

const char *provenance_name(struct provenance provenance)
{
	return front_ends[provenance.from].name;
}

bool provenance_is_harness(struct provenance provenance)
{
	return front_ends[provenance.from].harness;
}
