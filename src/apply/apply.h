/* One `cordon apply` or `cordon diff`: first every check, and then, for apply, the writing. */
#pragma once

#include "apply/commits.h"

/* Set the first two fields, and leave the rest zeroed. */
struct application {
	unsigned lifted; /* of enum hold */
	bool skips_commits;
	struct review review;
	struct history history;
	size_t conflicts;
};

void application_free(struct application *application);

/* Changes nothing of the user's. With SET_OWN it first waits for any other `apply` there. */
MUST_USE int application_check(struct application *application, const char *sets_dir,
			       const char *id, enum set_access access, struct err *err);

/*
 * After a check with SET_OWN that found no conflict. The items that it applies become ITEM_WRITTEN.
 * After a failure or a kill, the next `apply` goes on from there.
 */
MUST_USE int application_write(struct application *application, struct err *err);

/* Afterwards: removes the set if nothing of it is left, else starts or cancels its expiry. */
MUST_USE int application_close(struct application *application, const char *sets_dir,
			       struct err *err);
