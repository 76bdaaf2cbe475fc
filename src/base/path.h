/* Paths as strings. Nothing here looks at a file system, so nothing here confines a path. */
#pragma once

#include "base/macro.h"

/* Joins with one slash. An empty `dir` yields `name`. */
MUST_USE char *path_join(const char *dir, const char *name);
/* All but the last component: "/" or "." where nothing else is left. */
MUST_USE char *path_parent(const char *path);
/* The last component. */
const char *path_name(const char *path);
/* What follows `dir` and its slash in `path`: "" for `dir` itself, NULL for a path outside it. */
const char *path_within(const char *path, const char *dir);
/* Relative, not empty, and without an empty, "." or ".." component. */
bool path_is_plain(const char *path);
