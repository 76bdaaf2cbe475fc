/* The directories that no sandbox may be given whole: the caller's home, and Cordon's own. */
#pragma once

#include "base/dirs.h"

/* Absolute and without symlinks. They need not exist. */
struct places {
	char *home;
	char *cordon[DIR_COUNT];
};

void places_free(struct places *places);
MUST_USE int places_find(struct places *places, struct err *err);

/* The one of Cordon's own directories that is, or holds, `path`; or NULL. */
const char *places_cordon_above(const struct places *places, const char *path);
/* In /proc, /sys or /dev, of which the guest has its own. */
bool place_is_kernels(const char *path);
/* Why the tree at `path` cannot be a sandbox's to change, as "holds ..." or "lies in ..."; or NULL.
 */
MUST_USE char *places_objection(const struct places *places, const char *path);

/* Like realpath(), but what does not exist is kept as it is spelled. `path` is absolute. */
MUST_USE char *path_resolve(const char *path);
bool is_directory(const char *path);
/* True if `name` in `dir` leads to something. */
bool dir_has(const char *dir, const char *name);
