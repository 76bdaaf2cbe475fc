/* What diff, apply and discard share: which sets a command is about, and how sets are listed. */
#pragma once

#include "apply/summary.h"
#include "base/strv.h"
#include "changes/set.h"
#include "cli/json.h"
#include "cli/show.h"

/* Set `given`, which is --workspace or NULL, and leave the rest zeroed. */
struct staged {
	const char *given;
	char *sets_dir;
	char *workspace;
	struct strv ids; /* oldest first */
	size_t expiring; /* how many staged_choose() passed over */
};

void staged_free(struct staged *staged);

/* Finds the sets of the workspace or, with `everywhere`, all. */
MUST_USE int staged_find(struct staged *staged, bool everywhere, struct err *err);
/*
 * Finds the sets that were `typed`. Without any: the workspace's one pending set, else its only
 * set. If nothing is pending, it may find none, and says so.
 */
MUST_USE int staged_choose(struct staged *staged, const struct strv *typed, struct err *err);
bool staged_is_pending(const char *sets_dir, const char *id);
void staged_list(const struct staged *staged, bool json);

/* "5m ago". */
MUST_USE char *staged_age(const struct change_set *set);
MUST_USE json_t *staged_json(const struct change_set *set, const struct set_summary *summary);
