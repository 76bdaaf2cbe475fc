/* The courier: the guest's process that replays an earlier set and sends changes to the host. */
#pragma once

#include "base/err.h"
#include "wire/setup.h"

/* One overlay, mounted with redirect_dir=on, xino=on, and neither metacopy nor index. */
struct layer {
	enum guest_mount_kind kind; /* GUEST_WORKSPACE or GUEST_GIT_DIR */
	const char *path;           /* of the merged tree */
	char *upper_dir;            /* on the scratch disk */
	char *lower_dir;            /* the host's tree, read-only */
	bool opaque; /* it shows neither the host's inode numbers nor the holes in files */
};

/*
 * Runs as root in a child of PID 1, with the sandbox's root in place.
 * It replays what the host sends on `stream_fd`, calls ready(context) so that commands may start,
 * and then answers flushes until the stream closes.
 */
MUST_USE int courier_run(const struct guest_setup *setup, const struct layer *layers,
			 size_t layer_count, int stream_fd, void (*ready)(void *context),
			 void *context, struct err *err);
