/* Firecracker's jail, and the two sockets that it listens on there. */
#pragma once

#include "engine/firecracker/api.h"
#include "engine/hypervisor.h"
#include "jail/jail.h"

#define SOCKETS "/run"
#define SOCKET_API "api"
#define SOCKET_VSOCK "vsock"
/* The second disk: an image, or nothing. */
#define IMAGE_PATH "/image"

struct filter firecracker_filter(enum boundary boundary);

/* Starts the plan of a zeroed `jail`: the program, its filter, and no way to make a VM. */
void firecracker_plan_jail(const char *program, struct jail *jail);
/* A snapshot names its files by path, so `name` in `dir` is always /NAME in the jail. */
void firecracker_mount(struct jail *jail, enum jail_mount_kind kind, const char *dir,
		       const char *name);

/*
 * Adds KVM, the image and the sockets to a jail that has the VM's files, and starts it. With
 * `console`, the guest's messages join Firecracker's own. `machine` is MACHINE_NONE.
 */
MUST_USE int firecracker_spawn(const struct hardware *hardware, struct jail *jail, bool console,
			       struct machine *machine, struct err *err);

/* The path by which we reach into its jail. */
MUST_USE char *firecracker_root(const struct machine *machine);
/* Connects as soon as Firecracker listens. The whole conversation may take `for_ms`. */
MUST_USE int firecracker_open_api(const struct machine *machine, uint64_t for_ms, struct api *api,
				  struct err *err);
/* Yields the channel, as soon as the guest listens for it. */
MUST_USE int firecracker_dial_guest(const struct machine *machine, uint64_t deadline_ms,
				    struct err *err);
