/*
 * Where a symlink leads. Part of a set may be held back, so wherever the host and the set disagree
 * about a link on the way, both are followed.
 */
#pragma once

#include "apply/tree.h"

/* The lists have paths relative to the workspace. A zeroed route is empty and ready. */
struct route {
	bool to_the_end; /* set by the caller: go on outside the workspace, as it may come back */
	bool leaves;     /* it is absolute, climbs out, enters .git, or cannot be followed */
	struct strv passed;
	struct strv left; /* those passed that a later ".." leaves again */
	struct strv ends;
	unsigned steps;
};

void route_free(struct route *route);

/* Follows `text` from `dir`, which is absolute and without links. */
void route_follow(const struct tree *tree, const char *dir, const char *text, struct route *route);

/* Whether a link at `path` with this text leaves the workspace. */
bool route_leaves(const struct tree *tree, const char *path, const char *text);

/* The text of the link that `change` makes, or NULL. */
MUST_USE char *route_staged_link(const struct change_set *set, const struct change *change);
