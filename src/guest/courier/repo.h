/* Where a work tree's repository is, in each layer. No program is run. */
#pragma once

#include "guest/courier/state.h"

/* Absolute. They differ in a linked worktree. */
struct git_dirs {
	char *own;
	char *common;
};

struct repo {
	char *work_tree; /* absolute */
	struct git_dirs inside;
	struct git_dirs host; /* in the lower layer; NULLs for a repository that was made inside */
};

void repo_free(struct repo *repo);

/* Fills a zeroed `repo`, if `name`, relative to the workspace, is the top of a work tree. */
bool repo_find(const struct courier *courier, const char *name, struct repo *repo);
/* Appends bytes that differ whenever its refs do: none if they were never written inside. */
void repo_fingerprint(const struct courier *courier, const struct repo *repo, struct buf *out);
/* Whether git may have written to the repository of a submodule. */
bool repo_touched_submodules(const struct courier *courier, const struct repo *repo);
/* Appends the names of its linked worktrees that lie in the workspace and were used. */
void repo_list_worktrees(const struct courier *courier, const struct repo *repo,
			 struct strv *names);
