/* Which paths are sensitive in one workspace: policy/sensitive.h, and what the tree adds to it. */
#pragma once

#include "apply/tree.h"

/* All keys are folded paths. */
struct guard {
	const struct tree *tree;
	struct map whole;   /* to why it is sensitive, with all beneath it */
	struct map passed;  /* to why it is sensitive as a link */
	struct map aliases; /* to the name, such as .config, that a host link gives it */
	struct map parts;   /* the names in a git directory that the guest adds anywhere */
	struct strv heads;  /* the directories where it adds a HEAD, not folded */
};

/* Fills a zeroed `guard`. */
void guard_make(const struct tree *tree, struct guard *guard);
void guard_free(struct guard *guard);

/* Takes account of paths that commits bring, which may make up a bare repository. */
void guard_add_paths(struct guard *guard, const struct strv *paths);

/*
 * Why a change at `path` is sensitive, or NULL. `link` is the text of the symlink that it makes, or
 * NULL; `was_link` says that it replaces one.
 */
const char *guard_test(const struct guard *guard, const char *path, const char *link,
		       bool was_link);
