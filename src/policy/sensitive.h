/*
 * The names that host tools run or obey unasked, at any depth. Pure: what a tree adds to them
 * (core.hooksPath, includes, links) is in apply/guard.h.
 */
#pragma once

#include "base/macro.h"

#define SENSITIVE_GIT "git hook or configuration"

/* `path` as a file system that ignores letter case may see it. The functions below take this. */
MUST_USE char *sensitive_fold(const char *path);

/* What `folded` or a directory above it is, such as "editor settings"; NULL if it is ordinary. */
const char *sensitive_kind(const char *folded);

/* The same for a directory whose name makes some of its entries sensitive, such as .config. */
const char *sensitive_parent_kind(const char *folded);
