/* The table of policy keys: what each is called, what it accepts and how it is bounded. */
#pragma once

#include "policy/value.h"

enum key_shape {
	KEY_SCALAR, /* one value; the last layer's counts */
	KEY_SET,    /* a list that is not empty; the last layer's counts */
	KEY_LIST,   /* a list that each layer adds to */
	KEY_DENIES, /* the same, but its items take authority away, so a ceiling's are in force */
};

struct policy_key {
	const char *name; /* with its sections: "engines.qemu.binary" */
	enum key_shape shape;
	const struct value_type *type;
	size_t offset; /* of its field in struct policy */
	/* Whether `value` gives no more authority than `bound`, one of a ceiling's values. */
	bool (*fits)(const struct value *value, const struct value *bound);
	const char *fallback; /* the default; several are separated by spaces */
	bool needs_no_trust;  /* any file may tighten it */
	bool is_limit;        /* under a ceiling, even its default must be enforced */
	uint64_t min, max;    /* of a number */
	const char *const *choices;
	const char *flag, *argument, *help; /* of its option, if it has one */
};

/* Ends with a row that has no name. */
extern const struct policy_key policy_keys[];

/* NULL if there is none. */
const struct policy_key *policy_key_named(const char *name);
const struct policy_key *policy_key_of_flag(const char *flag);

static inline bool key_accumulates(const struct policy_key *key)
{
	return key->shape == KEY_LIST || key->shape == KEY_DENIES;
}
