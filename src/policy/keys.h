/* The table of policy keys: what each is called, what it accepts and where its value goes. */
#pragma once

#include "policy/policy.h"

enum key_shape {
	KEY_SCALAR, /* one value; the last layer's counts */
	KEY_SET,    /* a list that is not empty; the last layer's counts */
	KEY_LIST,   /* a list that each layer adds to; its field is a struct strv */
};

struct policy_key {
	const char *name; /* with its sections: "engines.qemu.binary" */
	enum key_shape shape;
	/* Checks and stores the value, or a list's item number `index` in this layer. */
	int (*take)(struct policy *policy, const struct policy_key *key, const char *value,
		    size_t index, struct err *err);
	size_t offset;     /* of its field in struct policy */
	uint64_t min, max; /* of a number */
	enum tier tier;    /* that a list of boundaries is for */
};

/* Ends with a row that has no name. */
extern const struct policy_key policy_keys[];

static inline void *policy_field(struct policy *policy, const struct policy_key *key)
{
	return (char *)policy + key->offset;
}
