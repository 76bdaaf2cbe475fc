/*
 * What a guest may not write in a live workspace. The file server asks before each change; where
 * there is none, the warden asks about everything afterwards. Paths and link texts are a guest's.
 */
#pragma once

#include <sys/stat.h>

#include "base/err.h"
#include "base/map.h"
#include "view/view.h"

struct live_rules {
	const struct view *view;
	int root_fd; /* the directory that stands for "/" */
	struct map marked, passed;
};

void live_rules_init(struct live_rules *rules, const struct view *view, int root_fd);
void live_rules_free(struct live_rules *rules);

/* True for an absolute path in the workspace or its repository, and not in a --ro path there. */
bool live_is_writable(const struct view *view, const char *path);

/* Why what is at `path`, of the type `mode`, must stay as it is; or NULL. */
const char *live_why_guarded(const struct live_rules *rules, const char *path, mode_t mode);
/* Why such a thing must not appear there; or NULL. `link` is a symlink's text. */
const char *live_why_forbidden(const struct live_rules *rules, const char *path, mode_t mode,
			       const char *link);

/* True if something new at `path` would turn its directory into a bare repository. */
bool live_completes_repository(const struct live_rules *rules, const char *path);
bool live_is_in_git_dir(const struct live_rules *rules, const char *path);
