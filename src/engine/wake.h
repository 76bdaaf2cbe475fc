/* The first exchange with a guest, before anything of a task has entered it. */
#pragma once

#include "base/err.h"

/* Gives it the time and fresh entropy, and waits until it answers. */
MUST_USE int guest_wake(int channel_fd, uint64_t deadline_ms, struct err *err);
