#include "policy/tier.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/strv.h"
#include "base/text.h"

const char *const tier_names[TIER_COUNT + 1] = {
	[TIER_REVIEWED] = "reviewed",
	[TIER_AGENT] = "agent",
	[TIER_ADVERSARIAL] = "adversarial",
};

static const char *const boundary_names[BOUNDARY_COUNT + 1] = {
	[BOUNDARY_SHARED_KERNEL] = "shared-kernel",
	[BOUNDARY_EMULATED] = "emulated",
	[BOUNDARY_USERSPACE_KERNEL] = "userspace-kernel",
	[BOUNDARY_HARDWARE] = "hardware",
};

const char *tier_name(enum tier tier)
{
	return tier_names[tier];
}

const char *boundary_name(enum boundary boundary)
{
	return boundary_names[boundary];
}

int choice_find(const char *text, const char *const *names, const char *kind, struct err *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	AUTO(strv_free) struct strv all = { 0 };
	const char *word = text_trim(copy);

	for (int i = 0; names[i]; i++)
		if (strcasecmp(word, names[i]) == 0)
			return i;

	const char *nearest = text_nearest(word, names);

	if (nearest)
		return err_set(err, EINVAL, "'%s' is not a %s; did you mean '%s'?", word, kind,
			       nearest);
	strv_add_array(&all, names);

	AUTO_FREE char *list = strv_join(&all, ", ");

	return err_set(err, EINVAL, "'%s' is not a %s; choose from %s", word, kind, list);
}

int tier_parse(const char *text, enum tier *tier, struct err *err)
{
	int index = choice_find(text, tier_names, "tier", err);

	if (index < 0)
		return index;
	*tier = (enum tier)index;
	return 0;
}

int boundary_parse(const char *text, enum boundary *boundary, struct err *err)
{
	int index = choice_find(text, boundary_names, "boundary", err);

	if (index < 0)
		return index;
	*boundary = (enum boundary)index;
	return 0;
}
