/* Which paths are git-ignored output: untracked on the host, and ignored there or in the guest. */
#pragma once

#include "apply/tree.h"

/* Set `tree`, and leave the rest zeroed. */
struct ignore {
	const struct tree *tree;
	struct map dirs;
	size_t guest_bytes;
	uint64_t guest_work;
	bool failed;
	struct err failure;
};

void ignore_free(struct ignore *ignore);

/* Yields 1 if it is, else 0. */
MUST_USE int ignore_test(struct ignore *ignore, const char *path, bool is_dir, struct err *err);
/* The length, with its slash, of the highest ignored directory that `path` is or lies in; or 0. */
size_t ignore_top_len(struct ignore *ignore, const char *path);
