/* The account that commands run as, and the guest's lists of accounts and hosts. */
#pragma once

#include "base/err.h"
#include "wire/setup.h"

/*
 * `user` is --user as typed (NAME, UID or UID:GID), or NULL for the caller. Sets the IDs, the
 * variables that name the account, and the files. The home and the host name are set already.
 */
MUST_USE int account_plan(const char *user, struct guest_setup *setup, struct err *err);
