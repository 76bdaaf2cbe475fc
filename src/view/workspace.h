/* Which directory a command is about, and the git repository behind it. No program is run. */
#pragma once

#include "base/err.h"
#include "base/strv.h"

/* All paths are absolute and without symlinks. */
struct workspace {
	char *path;
	/* NULL unless `path` is the top of a work tree. They differ in a linked worktree. */
	char *git_dir;
	char *common_dir;
	/* Object stores elsewhere that the repository borrows from. Nothing vouches for them. */
	struct strv alternates;
};

void workspace_free(struct workspace *workspace);

/*
 * `given` is --workspace, or NULL for the enclosing work tree, else the current directory.
 * Refuses one that holds the home directory or one of Cordon's own. Why a `.git` file was not
 * followed is added to `notices`, which may be NULL.
 */
MUST_USE int workspace_find(const char *given, struct workspace *workspace, struct strv *notices,
			    struct err *err);
