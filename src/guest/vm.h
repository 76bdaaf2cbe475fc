/* What the guest program does only as the first process of a virtual machine. Elsewhere, nothing.
 */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "base/err.h"
#include "wire/setup.h"

/* How long a driver may take to notice a device, or a change in one. */
#define DEVICE_WAIT_MS 20000

struct vm {
	int channel_fd;
	int fuse_fd; /* the view's requests, of which the first already waits; or -1 */
};

/* Makes a clone differ from its siblings: nothing random may be drawn before this. */
MUST_USE int vm_wake(struct timespec now, struct span seed, struct err *err);
/* Steps the clock if it is far off, as after the host has slept. */
void vm_correct_clock(struct timespec now);

/* How many processes the kernel has killed for lack of memory. */
uint64_t vm_memory_kills(void);
/* Undoes, in a child, the favours that the first process has from the kernel. */
void vm_drop_favours(void);
