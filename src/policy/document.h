/* One YAML document as a tree, without the features that let a file say more than it shows. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define DOCUMENT_SIZE_MAX MIB
#define DOCUMENT_DEPTH_MAX 16

enum node_kind {
	NODE_EMPTY, /* nothing, or YAML's null */
	NODE_TEXT,
	NODE_LIST,
	NODE_MAP,
};

/* A zeroed node is empty. */
struct node {
	enum node_kind kind;
	size_t line; /* from 1; for a member of a map, that of its key */
	char *key;   /* of a member of a map; repeats are for the caller to refuse */
	char *text;  /* of NODE_TEXT, without white space at either end */
	struct node *children;
	size_t child_count;
};

void node_free(struct node *node);

/*
 * Reads UTF-8 or UTF-16 into a zeroed `root`, which needs freeing even after a failure.
 * Refuses aliases, anchors, tags and a second document. Errors begin "NAME:LINE: ".
 */
MUST_USE int document_parse(const char *name, struct span text, struct node *root, struct err *err);

/* The index of a mapping's key among `keys`, which end with NULL. Letter case does not matter. */
MUST_USE int document_key_find(const char *word, const char *const *keys, struct err *err);
/* The same for a member of a mapping. `seen` has a flag for each key, and a second use is refused.
 */
MUST_USE int document_key_claim(const struct node *member, const char *const *keys, bool *seen,
				struct err *err);

/* Appends `text` as a YAML scalar that can stand in a flow list, in quotes where it needs them. */
void document_quote(struct buf *out, const char *text);
