/*
 * What `apply` is about to leave lying in the workspace for a while, written down beforehand so
 * that the next command can tidy up after a kill.
 */
#pragma once

#include "changes/set.h"

#define DRAFT_PREFIX ".cordon-draft-"

/* A directory of the host's in which entries are made or removed. */
struct intent_dir {
	char *path;
	mode_t locked_mode; /* its mode, if it is read-only and must be unlocked; else 0 */
};

/* A zeroed intent is empty and ready. */
struct intent {
	char *prefix; /* of the drafts' names; random, so that no file of a guest's has it */
	struct intent_dir *dirs;
	size_t dir_count;
};

void intent_free(struct intent *intent);

bool intent_exists(const struct change_set *set);
/* These two fill a zeroed `intent`, which needs freeing even if it is not sound. */
MUST_USE bool intent_parse(struct span bytes, struct intent *intent);
MUST_USE int intent_load(const struct change_set *set, struct intent *intent, struct err *err);
MUST_USE int intent_save(const struct change_set *set, const struct intent *intent,
			 struct err *err);
void intent_remove(const struct change_set *set);

MUST_USE int intent_unlock_dirs(const struct intent *intent, int root_fd, struct err *err);
/* Removes the drafts, and makes the directories read-only again. */
MUST_USE int intent_tidy(const struct intent *intent, int root_fd, struct err *err);

/* Like tree_remove(), but also through read-only directories. */
MUST_USE int draft_remove(int dir_fd, const char *name, struct err *err);
