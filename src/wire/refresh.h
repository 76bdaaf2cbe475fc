/*
 * How a guest learns of the host's edits in a live workspace: an ioctl on the view's top directory
 * yields FUSE notifications, whole and end to end, which the caller writes to /dev/fuse. It asks
 * again until none come.
 *
 * The server cannot just send them. The guest's first process relays the view, and a notification
 * can wait in the kernel for a reply that is queued behind it.
 */
#pragma once

#include <sys/ioctl.h>

#define REFRESH_SIZE 16000 /* an ioctl's size has 14 bits */

/* Looks at every file that the guest knows. The result is the number of bytes. */
#define REFRESH_NOW _IOR('C', 1, char[REFRESH_SIZE])
/* The same, unless that would take more than a small share of the host's time. */
#define REFRESH_IF_CHEAP _IOR('C', 2, char[REFRESH_SIZE])
/* The rest of what the last look found. */
#define REFRESH_MORE _IOR('C', 3, char[REFRESH_SIZE])
