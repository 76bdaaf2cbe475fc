/* Watching a jailed process of the sandbox: when it ends, and the last of what it said. */
#pragma once

#include "base/child.h"
#include "base/loop.h"

struct helper {
	const char *name;
	struct loop *loop;
	struct child *child;
	struct watch exit, errors;
	struct capture ending; /* it has parsed guest bytes, so its words may be the guest's */
	bool ended;
};

/* Takes over `errors_fd`, its standard error. `child` stays where it is. */
void helper_watch(struct helper *helper, const char *name, struct loop *loop, struct child *child,
		  int errors_fd);
/* Gives it a moment to end, and yields whether it has. */
bool helper_await(struct helper *helper);
/* For one that has ended. */
MUST_USE char *helper_describe(struct helper *helper);
/* Kills it. Does nothing for a zeroed helper. */
void helper_stop(struct helper *helper);
