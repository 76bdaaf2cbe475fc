/* What the guest program does only as the first process of a virtual machine. */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "base/err.h"

/* Private to root. The view is mounted in it, and the overlays keep their layers there. */
#define GUEST_DIR "/.cordon"
#define GUEST_VIEW GUEST_DIR "/view"

struct vm {
	int channel_fd;
	int fuse_fd; /* the view's requests, of which the first already waits */
};

/*
 * All that is the same for every sandbox, and so is done before the template's snapshot:
 * drivers, a root on the scratch disk, /proc, /sys, /dev and the loopback interface.
 */
MUST_USE int vm_boot(struct vm *vm, struct err *err);

/* Makes a clone differ from its siblings: nothing random may be drawn before this. */
MUST_USE int vm_wake(struct timespec now, struct span seed, struct err *err);
/* Steps the clock if it is far off, as after the host has slept. */
void vm_correct_clock(struct timespec now);

/* How many processes the kernel has killed for lack of memory. */
uint64_t vm_memory_kills(void);
/* Undoes, in a child, the favours that the first process has from the kernel. */
void vm_drop_favours(void);
