/*
 * The files that a guest has looked up, by the numbers that it knows them by. A node is a name in
 * its parent and holds no descriptor, so every use resolves its path again, beneath the view.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "files/inodes.h"
#include "view/view.h"

#define NODES_MAX (8U << 20)

struct node {
	uint64_t id;
	struct node *parent; /* NULL for the root */
	char *name;
	uint64_t lookups; /* that the guest has not forgotten */
	size_t children;
	bool detached; /* its name is gone, or is another file's now */
	int held_fd;   /* of a detached file that the guest removed, or -1 */

	const struct view_tree *tree; /* NULL on the way to one */
	mode_t mode;
	uint64_t stamp;       /* of the status that the guest was last told */
	uint64_t settled;     /* of the file that the guest may have cached; 0 if in doubt */
	struct buf *scrubbed; /* the contents to show in place of the file's, or NULL */
};

struct nodes {
	void *by_id, *by_name; /* for tsearch() */
	size_t count;
	uint64_t last_id;
	int64_t grown; /* what the guest has added to a live workspace, held files included */
	struct inodes inodes;
};

/* With the root alone. */
void nodes_init(struct nodes *nodes);
void nodes_free(struct nodes *nodes);

/* NULL if there is no such node. */
struct node *nodes_get(const struct nodes *nodes, uint64_t id);
struct node *nodes_find(const struct nodes *nodes, struct node *parent, const char *name);
/* Finds or adds a child, and counts one lookup. NULL past NODES_MAX. */
struct node *nodes_look_up(struct nodes *nodes, struct node *parent, const char *name);
/* A node goes when all its lookups are forgotten and its children have gone. */
void nodes_forget(struct nodes *nodes, uint64_t id, uint64_t lookups);

/* These two do nothing for NULL, but that `held_fd`, which may be negative, is taken over. */
void nodes_detach(struct nodes *nodes, struct node *node, int held_fd);
void nodes_move(struct nodes *nodes, struct node *node, struct node *parent, const char *name);
/* `visit` may detach its node. */
void nodes_each(struct nodes *nodes, void (*visit)(struct node *node, void *context),
		void *context);

/* Absolute; NULL at or beneath a detached node. */
MUST_USE char *node_path(const struct node *node);
void node_drop_scrubbed(struct node *node);
