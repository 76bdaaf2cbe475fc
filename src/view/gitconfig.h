/* Git's configuration syntax, after git-config(1). Pure: includes are not followed. */
#pragma once

#include "base/buf.h"

#define GITCONFIG_SIZE_MAX (4 * MIB)

/* A section's header, a variable in it, or a comment. */
struct gitconfig_item {
	const char *section;    /* in lower case; NULL for a comment */
	const char *subsection; /* NULL for none */
	const char *key;        /* in lower case; NULL for a header or a comment */
	const char *value;      /* or the comment's text; NULL for a header or a bare key */
};

typedef void gitconfig_visit(const struct gitconfig_item *item, void *context);

/* Stops, and yields false, at the first thing that git would refuse. */
bool gitconfig_parse(struct span text, gitconfig_visit *visit, void *context);
/* The last value of `section`.`key`, or NULL. */
MUST_USE char *gitconfig_get(struct span text, const char *section, const char *key);
/* Appends one line that parses back to the header or variable `item`. */
void gitconfig_put(struct buf *out, const struct gitconfig_item *item);
