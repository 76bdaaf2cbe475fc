/* Walking a live workspace, whose names, links and modes are a guest's. */
#pragma once

#include "view/live.h"

struct live_entry {
	int dir_fd;
	const char *name;
	const char *path; /* absolute */
	mode_t mode;      /* the type alone; 0 for a directory that could not be listed */
	const char *link; /* NULL but for a symlink; "/" for one that cannot be read */
};

/* Yields 1 to go into a directory, 0 to go on, or a negative errno. */
typedef int live_visit(const struct live_entry *entry, void *context, struct err *err);

/* Visits all beneath the directory `path`, following no link. */
MUST_USE int live_walk(int root_fd, const char *path, live_visit *visit, void *context,
		       struct err *err);
/* The same for the workspace and its repository. */
MUST_USE int live_walk_all(const struct live_rules *rules, live_visit *visit, void *context,
			   struct err *err);
