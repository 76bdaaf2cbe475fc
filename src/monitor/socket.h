/* The socket of each running sandbox: its ID, in a directory that only the user can enter. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

/* It appears only once it listens, so one that refuses a connection is known to be stale. */
MUST_USE int socket_listen(const char *runtime_dir, const char *id, struct err *err);

/* Does not wait. Fails with -1 and errno: ECONNREFUSED for a stale one. */
MUST_USE int socket_connect(const char *runtime_dir, const char *id);

void socket_remove(const char *runtime_dir, const char *id);

/* False for another account. `pid` gets the process that made the other end. */
bool socket_peer_is_ours(int fd, pid_t *pid);
