/*
 * Writing a set's files into the workspace. First everything new is written under a draft name
 * beside its place (a new directory with all that is in it) and made durable. Only then is anything
 * of the host's removed or replaced, which takes no more room.
 */
#pragma once

#include "apply/review.h"

/*
 * Applies the items that are due, after review_compare(). ESTALE if the host changed one of them
 * meanwhile. After a failure, `*begun` says whether the workspace may have changed.
 */
MUST_USE int write_items(const struct review *review, unsigned lifted, bool *begun,
			 struct err *err);

/* Removes what an interrupted write_items() left in the workspace, if anything. Needs SET_OWN. */
MUST_USE int write_recover(const struct change_set *set, struct err *err);
