/* The gateway's system calls, for the monitor that jails it and for the gateway itself. */
#pragma once

#include "jail/filter.h"

static const char *const calls_gateway[] = { "connect",  "accept4", "setsockopt",
					     "sendmmsg", "uname",   NULL };

/* The C library's resolver loads other people's modules, and runs in threads. */
static const struct filter filter_gateway = {
	.calls = { calls_read_files, calls_wait, calls_held_sockets, calls_gateway },
	.foreign = true,
	.threads = true,
	.network = true,
};
