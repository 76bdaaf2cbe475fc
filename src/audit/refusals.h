/* What was refused, by target, and what would allow it. */
#pragma once

#include "base/err.h"
#include "base/json.h"
#include "base/map.h"

/* The option of `run` that would have allowed a refusal, safe to paste; NULL if none would. */
MUST_USE char *refusal_option(const json_t *entry);
/* That option, or the change of policy that would, or NULL. Safe for a terminal. */
MUST_USE char *refusal_remedy(const json_t *entry);

/* A zeroed one is empty and ready. */
struct refusals {
	json_t *targets; /* a bounded array, in the order of their first refusal, as in --result */
	struct map by_key;
	uint64_t total;
	bool incident;
};

void refusals_free(struct refusals *refusals);
/* Ignores an entry that is no refusal. */
void refusals_add(struct refusals *refusals, const json_t *entry);
/* Those of one record, from the line at `offset` on. */
MUST_USE int refusals_load(struct refusals *refusals, const char *dir, const char *id,
			   uint64_t offset, struct err *err);

/* "a.example (3 times), b.example:22 and 40 more", naming up to `limit`. Unescaped. */
MUST_USE char *refusals_text(const struct refusals *refusals, size_t limit);
/* Appends the distinct options, and the other remedies, of the same targets. */
void refusals_remedies(const struct refusals *refusals, size_t limit, struct strv *options,
		       struct strv *others);
