/* Adding a host path to a view, with the symlinks that lead to it. */
#pragma once

#include "view/view.h"

/*
 * Like realpath() for an absolute path, but NULL if the way leads through the workspace: whoever
 * wrote the workspace chose where its links lead.
 */
MUST_USE char *view_resolve(const struct view *view, const char *path);

/* Adds the links on the way to the absolute `path`, and not what they lead to. */
void view_add_links(struct view *view, const char *path);

/* Adds both, unless `path` is missing, view_resolve() refuses it, or the view holds it already. */
void view_expose(struct view *view, enum tree_kind kind, const char *path);

/* Adds a mask for each match of the glob(3) `patterns`, relative to `dir`, that the view holds. */
void view_mask(struct view *view, const char *dir, const char *const *patterns);

/* Appends the paths that match a glob(3) `pattern` in `dir`, whose own name is taken literally. */
void dir_glob(const char *dir, const char *pattern, struct strv *matches);
