#include "engine/firecracker/spawn.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "engine/saving.h"

/* What Firecracker may use beside the guest's memory: stacks and its heap. */
#define OVERHEAD (512 * MIB)
#define SOCKET_RETRY_MS 1
#define GUEST_RETRY_MS 20

/* Without connect(), a guest that dials the host is refused before any path is looked up. */
/* clang-format off */
static const char *const calls_firecracker[] = {
	"fsync", "ftruncate", /* the disk, and a template's files */
	"mincore",            /* which pages a snapshot takes */
	"memfd_create",       /* a ring buffer for each queue */
	"tkill",              /* musl's way to interrupt a processor's thread */
	NULL
};
/* clang-format on */

static const struct filter filter = {
	.calls = { calls_read_files, calls_wait, calls_held_sockets, calls_firecracker },
	.foreign = true,
	.threads = true,
	.kvm = true,
	.listens = true,
};

struct filter firecracker_filter(enum boundary boundary)
{
	return filter;
}

void firecracker_plan_jail(const char *program, struct jail *jail)
{
	jail->filter = &filter;
	jail_add_system(jail);
	jail_mount(jail, JAIL_READ, program, "/firecracker");
	strv_add(&jail->launch.argv, "/firecracker");
}

void firecracker_mount(struct jail *jail, enum jail_mount_kind kind, const char *dir,
		       const char *name)
{
	AUTO_FREE char *source = path_join(dir, name);
	AUTO_FREE char *target = path_join("/", name);

	jail_mount(jail, kind, source, target);
}

int firecracker_spawn(const struct hardware *hardware, struct jail *jail, bool console,
		      struct machine *machine, struct err *err)
{
	AUTO_CLOSE int errors_fd = -1;

	if (pipe_pair(&machine->errors_fd, &errors_fd) < 0)
		return err_sys(err, "cannot make a pipe for Firecracker");
	firecracker_plan_jail(hardware->program, jail);
	jail->memory_limit = hardware->memory + OVERHEAD;
	jail->file_size_limit = MAX(hardware->disk, hardware->memory);
	jail_mount(jail, JAIL_DEVICE, KVM_DEVICE, KVM_DEVICE);
	if (hardware->image)
		jail_mount(jail, JAIL_READ, hardware->image, IMAGE_PATH);
	else
		jail_mount(jail, JAIL_DEVICE, "/dev/null", IMAGE_PATH);
	jail_mount(jail, JAIL_SOCKETS, NULL, SOCKETS);
	strv_add_all(&jail->launch.argv, "--api-sock", (SOCKETS "/" SOCKET_API), "--level",
		     "error");
	launch_pass_fd(&jail->launch, errors_fd, STDERR_FILENO);
	if (console)
		launch_pass_fd(&jail->launch, errors_fd, STDOUT_FILENO);
	return jail_start(jail, &machine->child, err);
}

static int pause_between_tries(const struct machine *machine, uint64_t pause_ms,
			       uint64_t deadline_ms, const char *awaited, struct err *err)
{
	/* A machine that was only lent has no process here; poll() passes over its -1. */
	int pidfd = machine->child.pid > 0 ? machine->child.pidfd : -1;

	if (fd_wait(pidfd, POLLIN, clock_now_ms() + pause_ms) == 0)
		return err_set(err, EPIPE, "Firecracker ended before %s answered", awaited);
	if (clock_now_ms() >= deadline_ms)
		return err_set(err, ETIMEDOUT, "%s did not answer in time", awaited);
	return 0;
}

char *firecracker_root(const struct machine *machine)
{
	return machine->child.pid > 0
		       ? xasprintf("/proc/%d/root", machine->child.pid)
		       : xasprintf("/proc/self/fd/%d/root", saving_process_fd(machine));
}

/* The directory exists only in the jail, where no link can be made in it. */
static int connect_to(const struct machine *machine, const char *name, uint64_t deadline_ms,
		      struct err *err)
{
	AUTO_FREE char *root = firecracker_root(machine);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s" SOCKETS "/%s", root, name);
	while (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
		if (fd < 0 || (errno != ENOENT && errno != ECONNREFUSED))
			return err_sys(err, "cannot reach Firecracker at %s", address.sun_path);
		if (pause_between_tries(machine, SOCKET_RETRY_MS, deadline_ms, "its API", err) < 0)
			return err_result(err);
	}
	return fd_take(&fd);
}

int firecracker_open_api(const struct machine *machine, uint64_t for_ms, struct api *api,
			 struct err *err)
{
	api->deadline_ms = clock_now_ms() + for_ms;
	api->fd = connect_to(machine, SOCKET_API, api->deadline_ms, err);
	return MIN(api->fd, 0);
}

int firecracker_dial_guest(const struct machine *machine, uint64_t deadline_ms, struct err *err)
{
	for (;;) {
		AUTO_CLOSE int fd = connect_to(machine, SOCKET_VSOCK, deadline_ms, err);
		int r = fd < 0 ? fd : vsock_dial(fd, GUEST_VSOCK_PORT, deadline_ms, err);

		if (r == 0)
			return fd_take(&fd);
		if (r != -EPIPE ||
		    pause_between_tries(machine, GUEST_RETRY_MS, deadline_ms, "the guest", err) < 0)
			return err_result(err);
	}
}
