/* What the guest program stands on: a virtual machine, the host's kernel or gVisor's. */
#pragma once

#include "guest/vm.h"

struct ground {
	/* All that comes before the host's first message. */
	int (*boot)(struct vm *vm, struct err *err);
	/* Optional: the very last of that, where the host has yet to connect. */
	int (*await_host)(struct vm *vm, struct err *err);
	/* Optional: first of the setup, where GUEST_VIEW is not there from the start. */
	int (*take_view)(struct err *err);
	/* Optional: in the first process once the builder has left it, and there once it is done.
	 */
	int (*confine_first)(struct err *err);
	int (*confine_builder)(struct err *err);
	const char *overlay_options; /* each after a comma */
	bool own_linux;              /* with a clock, entropy and memory of its own to look after */
	bool resizes_disks;          /* the host tells a disk's new size, but cannot reset one */
	bool opaque_files;           /* see struct layer */
	bool silent_resize;          /* a terminal sends no SIGWINCH */
	bool view_is_mounts;         /* one for each tree, and an overlay sees only one */
	bool one_account;            /* no process can become another */
	bool captures_by_tun;        /* see net/trap_tun.c */
};

extern const struct ground ground_vm, ground_vsock_vm, ground_jail, ground_gvisor;
/* Set before all else. */
extern const struct ground *ground;
extern char **ground_args;

/* The same on every ground. */
MUST_USE int mount_new(const char *source, const char *target, const char *type,
		       unsigned long flags, const char *options, struct err *err);
/* /tmp, /run, /dev/stdin and the like. */
MUST_USE int make_usual_places(struct err *err);
MUST_USE int raise_loopback(struct err *err);

/* Sets `ground` from the program's arguments. */
void ground_choose(int argc, char **argv);

#define KERNEL_BOOT_ID "/proc/sys/kernel/random/boot_id"
#define KERNEL_NEW_ID "/proc/sys/kernel/random/uuid"
#define OWN_BOOT_ID GUEST_DIR "/boot_id"

/* Fills OWN_BOOT_ID from `source`, one of the kernel's two. */
MUST_USE int boot_id_write(const char *source, struct err *err);
/* The same, and mounts it on the kernel's. */
MUST_USE int boot_id_cover(const char *source, struct err *err);
