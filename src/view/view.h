/*
 * The view: all of the host's files that one sandbox may see. The launcher plans it, from the
 * caller's environment; the monitor serves it (view/serve.h).
 */
#pragma once

#include "base/err.h"
#include "wire/setup.h"

struct view_request {
	const char *workspace;        /* as typed; NULL for the enclosing work tree or directory */
	const struct strv *read_only; /* --ro paths, as typed */
	const struct strv *hide;      /* further gitignore patterns to keep from the guest */
	bool hide_secrets;            /* false for reviewed code: nothing is hidden or scrubbed */
	const char *user; /* --user, as typed: NAME, UID or UID:GID; NULL for the caller */
};

struct view {
	char *workspace;     /* absolute, without symlinks */
	char *cwd;           /* where commands start: the caller's directory if the guest has it */
	struct strv notices; /* for the user: what was left out, and how to get it */
};

void view_free(struct view *view);

/*
 * Fills a zeroed `view`, and in a zeroed `setup` the user, home, environment (the inherited
 * allowlist and what toolchains need), mounts and files. `setup->hostname` is already set.
 */
MUST_USE int view_plan(const struct view_request *request, struct view *view,
		       struct guest_setup *setup, struct err *err);

void view_put(struct buf *out, const struct view *view);
/* Fills a zeroed `view`, which needs freeing even if the reader fails. */
void view_read(struct reader *reader, struct view *view);
