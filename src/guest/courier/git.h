/* Running the sandbox's git, with no hooks and none of the user's settings. */
#pragma once

#include "base/child.h"
#include "guest/courier/repo.h"

/* Zeroed but for what its caller sets. */
struct git_call {
	const struct git_dirs *dirs; /* NULL for no repository */
	const char *work_tree;       /* for a call that writes, which runs as the sandbox's user */
	struct span input;
	int input_fd;     /* in place of `input`, if it is not 0 */
	bool one_is_none; /* the status 1 means that nothing was found, and is no failure */
};

#define GIT_ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Appends its output to `out`, unless that is NULL. */
MUST_USE int git_run(const struct courier *courier, const struct git_call *call,
		     const char *const *args, struct buf *out, struct err *err);
/* Sends its output as DATA records, so that it needs no room in the guest. */
MUST_USE int git_send(struct courier *courier, const struct git_call *call, const char *const *args,
		      struct err *err);
