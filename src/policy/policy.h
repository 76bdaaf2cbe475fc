/* The policy in force, built up layer by layer. Pure: text goes in, and no file is looked at. */
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "base/strv.h"
#include "policy/tier.h"

struct policy {
	enum tier tier;
	unsigned boundaries[TIER_COUNT]; /* what each tier accepts: a mask of BOUNDARY_BIT() */
	bool boundaries_set[TIER_COUNT]; /* by a layer, rather than by default */
	uint64_t lifetime_ms;
	uint64_t cpus; /* 0 if no layer sets it */
	uint64_t memory, disk;
	struct strv hide;                     /* gitignore patterns, of all layers in order */
	char *kernel, *kernel_modules, *qemu; /* absolute, or NULL */
	struct map origins;                   /* see policy_origin() */
};

/* The defaults. */
void policy_init(struct policy *policy);
void policy_free(struct policy *policy);

/* Lays a YAML file over the policy. After a failure the policy is fit only to be freed. */
MUST_USE int policy_add_file(struct policy *policy, const char *name, struct span text,
			     struct err *err);
/* The same for the flag --KEY, where `key` is one that takes a single value, such as "cpus". */
MUST_USE int policy_set(struct policy *policy, const char *key, const char *value, struct err *err);

/* Who last set a key such as "boundaries.agent": "FILE:LINE", "--KEY", or NULL for a default. */
const char *policy_origin(const struct policy *policy, const char *key);
/* The same for one item of a list that accumulates, such as "files.hide". */
const char *policy_item_origin(const struct policy *policy, const char *key, size_t index);
