/* Who is using a set. A lock lasts until every copy of its descriptor is closed. */
#pragma once

#include "base/err.h"

#define LOCK_FILE "lock"

enum set_user {
	USER_SANDBOX,
	USER_OWNER,
	USER_BORROWER,
};

/* Yields the descriptor. EBUSY if another user is in the way. */
MUST_USE int set_lock(const char *dir, enum set_user user, struct err *err);
bool set_lock_has_sandbox(const char *dir);
