/*
 * Copying between the caller's standard streams and the monitor's sockets. The caller's descriptors
 * are shared with other programs, so they cannot be made non-blocking; each gets a process instead.
 */
#pragma once

#include "base/child.h"

/*
 * Each pump takes over its socket, ends at the end of its input or when its reader leaves, and then
 * exits with 0 or with the errno of a write that failed. Output past `limit` is not read.
 */
MUST_USE int pump_output(int *socket_fd, int to_fd, uint64_t limit, struct child *pump,
			 struct err *err);

/*
 * With `escapes`, three of Ctrl-] in a row send the caller SIGTERM: in a raw terminal every other
 * key goes to the guest, which may ignore them all.
 */
MUST_USE int pump_input(int from_fd, int *socket_fd, bool escapes, struct child *pump,
			struct err *err);
