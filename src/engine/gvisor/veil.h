/*
 * Keeping secrets from a guest without a file server. The view is searched once, at the start, and
 * the host lays a read-only overlay on it in which they are gone.
 */
#pragma once

#include "base/err.h"
#include "view/view.h"

/* In a jail that may still mount, with the view's trees beneath `top`. Keeps its layers in `store`.
 */
MUST_USE int veil_lay(const struct view *view, const char *top, const char *store, struct err *err);

/* On the host. Yields the path of a file that veil_lay() would hide or change, or NULL. */
MUST_USE int veil_find_secret(const struct view *view, char **path, struct err *err);
