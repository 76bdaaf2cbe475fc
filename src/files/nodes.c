#include "files/nodes.h"

#include <linux/fuse.h>
#include <search.h>

#include "base/alloc.h"
#include "base/io.h"

static int compare_ids(const void *a, const void *b)
{
	const struct node *one = a, *other = b;

	return (one->id > other->id) - (one->id < other->id);
}

static int compare_names(const void *a, const void *b)
{
	const struct node *one = a, *other = b;

	return compare_ids(one->parent, other->parent) ?: strcmp(one->name, other->name);
}

static struct node *add(struct nodes *nodes, struct node *parent, const char *name)
{
	struct node *node = xcalloc(1, sizeof(*node));

	*node = (struct node){
		.id = ++nodes->last_id, .parent = parent, .name = xstrdup(name), .held_fd = -1
	};
	CHECK(tsearch(node, &nodes->by_id, compare_ids));
	if (parent) {
		CHECK(tsearch(node, &nodes->by_name, compare_names));
		parent->children++;
	}
	nodes->count++;
	return node;
}

void nodes_init(struct nodes *nodes)
{
	*nodes = (struct nodes){ .last_id = FUSE_ROOT_ID - 1 };
	add(nodes, NULL, "")->mode = S_IFDIR | 0755;
}

void node_drop_scrubbed(struct node *node)
{
	if (node->scrubbed)
		buf_free(node->scrubbed);
	free(TAKE(node->scrubbed));
}

static void node_free(void *pointer)
{
	struct node *node = pointer;

	node_drop_scrubbed(node);
	fd_close(&node->held_fd);
	free(node->name);
	free(node);
}

static void keep(void *node)
{
}

void nodes_free(struct nodes *nodes)
{
	inodes_free(&nodes->inodes);
	tdestroy(nodes->by_name, keep);
	tdestroy(nodes->by_id, node_free);
	*nodes = (struct nodes){ 0 };
}

struct node *nodes_get(const struct nodes *nodes, uint64_t id)
{
	struct node *const *found = tfind(&(struct node){ .id = id }, &nodes->by_id, compare_ids);

	return found ? *found : NULL;
}

struct node *nodes_find(const struct nodes *nodes, struct node *parent, const char *name)
{
	struct node key = { .parent = parent, .name = (char *)name };
	struct node *const *found = tfind(&key, &nodes->by_name, compare_names);

	return found ? *found : NULL;
}

struct node *nodes_look_up(struct nodes *nodes, struct node *parent, const char *name)
{
	struct node *node = nodes_find(nodes, parent, name);

	if (!node && nodes->count >= NODES_MAX)
		return NULL;
	node = node ?: add(nodes, parent, name);
	node->lookups++;
	return node;
}

void nodes_forget(struct nodes *nodes, uint64_t id, uint64_t lookups)
{
	struct node *node = nodes_get(nodes, id);

	if (node)
		node->lookups -= MIN(node->lookups, lookups);
	while (node && node->parent && !node->lookups && !node->children) {
		struct node *parent = node->parent;
		struct stat st;

		if (node->held_fd >= 0 && fstat(node->held_fd, &st) == 0) {
			inodes_release(&nodes->inodes, &st);

			int64_t freed = st.st_nlink ? 0 : inodes_bury(&nodes->inodes, &st);

			nodes->grown -= MIN(nodes->grown, freed);
		}
		nodes_detach(nodes, node, -1);
		tdelete(node, &nodes->by_id, compare_ids);
		node_free(node);
		nodes->count--;
		parent->children--;
		node = parent;
	}
}

void nodes_detach(struct nodes *nodes, struct node *node, int held_fd)
{
	struct stat st;

	if (!node || node->detached) {
		fd_close(&held_fd);
		return;
	}
	tdelete(node, &nodes->by_name, compare_names);
	node->detached = true;
	node->held_fd = MAX(held_fd, -1);
	if (held_fd >= 0 && fstat(held_fd, &st) == 0)
		inodes_hold(&nodes->inodes, &st);
}

void nodes_move(struct nodes *nodes, struct node *node, struct node *parent, const char *name)
{
	struct node *replaced = nodes_find(nodes, parent, name);

	CHECK(parent);
	if (replaced != node)
		nodes_detach(nodes, replaced, -1);
	/* The host may have moved directories, so that by our names this would make a loop. */
	for (const struct node *at = parent; at; at = at->parent)
		if (at == node)
			nodes_detach(nodes, node, -1);
	if (!node || node->detached)
		return;

	struct node *old_parent = node->parent;
	AUTO_FREE char *old_name = node->name;

	tdelete(node, &nodes->by_name, compare_names);
	node->parent = parent;
	node->name = xstrdup(name);
	CHECK(tsearch(node, &nodes->by_name, compare_names));
	parent->children++;
	old_parent->children--;
	nodes_forget(nodes, old_parent->id, 0);
}

struct visitor {
	void (*visit)(struct node *node, void *context);
	void *context;
};

static void visit_once(const void *item, VISIT turn, void *context)
{
	const struct visitor *visitor = context;

	if (turn == postorder || turn == leaf)
		visitor->visit(*(struct node *const *)item, visitor->context);
}

void nodes_each(struct nodes *nodes, void (*visit)(struct node *node, void *context), void *context)
{
	twalk_r(nodes->by_id, visit_once, &(struct visitor){ visit, context });
}

char *node_path(const struct node *node)
{
	size_t len = 0;

	for (const struct node *at = node; at->parent; at = at->parent) {
		if (at->detached)
			return NULL;
		len += 1 + strlen(at->name);
	}

	char *path = xcalloc(MAX(len, 1) + 1, 1);

	path[0] = '/';
	for (const struct node *at = node; at->parent; at = at->parent) {
		size_t name_len = strlen(at->name);

		len -= 1 + name_len;
		path[len] = '/';
		memcpy(path + len + 1, at->name, name_len);
	}
	return path;
}
