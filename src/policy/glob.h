/* File patterns with the syntax and precedence of gitignore(5). Pure: no file is looked at. */
#pragma once

#include "base/buf.h"

/* A zeroed list is empty and ready. */
struct globs {
	struct glob *items;
	size_t len;
	bool fold_case; /* ASCII letters match in either case */
};

enum glob_verdict {
	GLOB_NONE,    /* no pattern matches */
	GLOB_MATCH,   /* the last that matches is a plain one */
	GLOB_NEGATED, /* the last that matches starts with '!' */
};

void globs_free(struct globs *globs);
/* One line of a gitignore file. Blank lines, comments and malformed patterns add nothing. */
void globs_add(struct globs *globs, const char *line);
/* A whole gitignore file, with or without a BOM and CRLF. */
void globs_add_file(struct globs *globs, struct span text);

/* For `path` alone, which is relative to the directory that the patterns belong to. */
enum glob_verdict globs_test(const struct globs *globs, const char *path, bool is_dir);
/* True if `path` or a directory above it matches: what git would ignore. */
bool globs_cover(const struct globs *globs, const char *path, bool is_dir);
