/* The jail's file system. */
#pragma once

#include "jail/jail.h"

/* In a new mount namespace: replaces the root with a read-only one that holds only `mounts`. */
MUST_USE int root_enter(const struct jail_mount *mounts, size_t count, struct err *err);
