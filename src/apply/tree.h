/* The host's workspace, as far as it decides what a path means: its repositories and its links. */
#pragma once

#include "base/map.h"
#include "changes/set.h"
#include "policy/glob.h"
#include "view/workspace.h"

/* Of a host's file of ignore rules. */
#define HOST_RULES_MAX (16 * MIB)

struct setting {
	char *origin; /* the absolute path of the file that has it */
	char *key;
	char *value;
};

struct repository {
	struct workspace at;
	/* Those that name files, the user's global ones included, in the order that git reads them.
	 */
	struct setting *settings;
	size_t setting_count;
	/* After repository_load_rules(). */
	bool has_rules;
	char *fault;           /* why they could not be read, or NULL */
	struct globs excludes; /* the user's, then info/exclude */
	struct map tracked;    /* the paths in the index, and the directories above them */
};

/* Runs git only the first time. */
MUST_USE int repository_load_rules(struct repository *repository, struct err *err);

/* Paths are relative to the workspace, and "" is the workspace itself. */
struct tree {
	const struct change_set *set;
	int fd;
	struct map repositories;      /* by the top of their work tree */
	struct repository *enclosing; /* if the workspace lies below the top of a work tree */
	struct strv links;
	struct strv heads; /* the directories that hold a HEAD */
};

/* Fills a zeroed `tree` with the workspace of `set`, whose header is enough for these three. */
MUST_USE int tree_open(const struct change_set *set, struct tree *tree, struct err *err);
/* Finds the repositories and links, by one walk. */
MUST_USE int tree_survey(struct tree *tree, struct err *err);
/* Afterwards, for a process that is about to lose the right to run git or read the home. */
void tree_load_rules(struct tree *tree);
void tree_free(struct tree *tree);

/* All but the last component: "" where nothing else is left. */
MUST_USE char *tree_parent(const char *path);
/* open_beneath() for a directory that may be "". */
MUST_USE int tree_open_dir(int root_fd, const char *path);
/* The type bits of what the host has at `path`, or 0 for nothing. */
mode_t tree_type(const struct tree *tree, const char *path);
/* The text of the host's link at `path`, or NULL. */
MUST_USE char *tree_read_link(const struct tree *tree, const char *path);
/* Appends the host's regular file or link text. Fails with -1 and errno. */
MUST_USE int tree_read(const struct tree *tree, const char *path, size_t limit, struct buf *out);
