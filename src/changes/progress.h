/*
 * How far `apply` has come with a set, kept in the set's directory. A set no longer changes once
 * it can be applied, so its changes and bundles are named by their positions.
 */
#pragma once

#include "changes/set.h"

enum progress_mark {
	/* It has reached the host. What the host has there from now on is newer: never replay it.
	 */
	PROGRESS_APPLIED = 1,
	/* Why it was held back. Applying the rest, a .gitignore say, must not lift that. */
	PROGRESS_IGNORED = 2,
	PROGRESS_SENSITIVE = 4,
	PROGRESS_HELD = PROGRESS_IGNORED | PROGRESS_SENSITIVE,
};

struct progress {
	uint8_t *changes; /* marks for each of set->changes */
	uint8_t *bundles; /* and for each of set->bundles */
};

void progress_free(struct progress *progress);

/* Fills a zeroed `progress`; with only inherited marks if nothing was applied. Not for SET_HEADER.
 */
MUST_USE int progress_load(const struct change_set *set, struct progress *progress,
			   struct err *err);
/* Into a `progress` that has room for the set's marks. False if the file is not sound. */
MUST_USE bool progress_parse(struct span bytes, const struct change_set *set,
			     struct progress *progress);
/* Needs SET_OWN. */
MUST_USE int progress_save(const struct change_set *set, const struct progress *progress,
			   struct err *err);
