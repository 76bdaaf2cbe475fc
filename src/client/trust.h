/* Approvals of policy files that lie in a workspace: each is for one workspace, path and content.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

enum trust_state {
	TRUST_NONE,
	TRUST_CHANGED, /* another content was approved */
	TRUST_APPROVED,
};

struct approval {
	char *workspace, *path;
	char *sha256; /* of the content */
};

struct approvals {
	struct approval *items;
	size_t len;
};

void approvals_free(struct approvals *approvals);

/* The absolute path by which a file is approved. Links in it stay: an agent can turn them. */
MUST_USE char *trust_path(const char *typed);
/* True if the file, or anything on the way to it, lies in the workspace. */
bool trust_is_needed(const char *workspace, const char *path);
MUST_USE char *trust_digest(struct span content);

/* An approval that cannot be read is none. */
enum trust_state trust_state(const char *workspace, const char *path, struct span content);
MUST_USE int trust_approve(const char *workspace, const char *path, struct span content,
			   struct err *err);
/* ENOENT if there was none. */
MUST_USE int trust_revoke(const char *workspace, const char *path, struct err *err);
/* Of all workspaces, in order of path. */
MUST_USE int trust_list(struct approvals *approvals, struct err *err);
