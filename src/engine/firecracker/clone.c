#include "engine/firecracker/clone.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "engine/firecracker/spawn.h"
#include "engine/saving.h"
#include "engine/scratch.h"
#include "engine/template.h"
#include "engine/wake.h"

/*
 * Where Firecracker writes a snapshot. It insists on writing the memory too, but leaves out pages
 * that are in swap, so that file is thrown away and the memory is copied from outside.
 */
#define NEW_STATE "/new-state"
#define NEW_MEMORY "/new-memory"
/* The first that can write less than all of the memory without tracking every write. */
#define OLDEST_TO_SAVE "1.13"
#define SAVE_MS (10 * RESTORE_MS)

/* Firecracker opens only paths. Each name is removed once the jail has mounted the file. */
static void names_remove(struct strv *names)
{
	for (size_t i = 0; i < names->len; i++)
		unlink(names->items[i]);
	strv_free(names);
}

/* Yields an empty file in `cache`, which the jail has at `target`. */
static int add_own_file(struct jail *jail, const char *cache, const char *target,
			struct strv *names, struct err *err)
{
	AUTO_FREE char *path = path_join(cache, ".disk-XXXXXX");
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd < 0)
		return err_sys(err, "cannot make the sandbox's disk in %s", cache);
	jail_mount(jail, JAIL_WRITE, path, target);
	strv_take(names, TAKE(path));
	return fd;
}

/* ENOENT if `dir` lacks a file. The memory is mapped privately, from a read-only mount. */
static int spawn(const struct hardware *hardware, const char *dir, const char *cache,
		 struct machine *machine, struct err *err)
{
	AUTO(names_remove) struct strv names = { 0 };
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO_CLOSE int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int memory_fd = -1;
	AUTO_CLOSE int pristine_fd = -1;
	AUTO_CLOSE int disk_fd = -1;
	AUTO_CLOSE int new_state_fd = -1;
	AUTO_CLOSE int new_memory_fd = -1;

	if (dir_fd < 0 || (memory_fd = openat(dir_fd, TEMPLATE_MEMORY, O_RDONLY | O_CLOEXEC)) < 0 ||
	    (pristine_fd = openat(dir_fd, TEMPLATE_DISK, O_RDONLY | O_CLOEXEC)) < 0)
		return err_sys(err, "cannot read %s", dir);
	if ((disk_fd = add_own_file(&jail, cache, "/" TEMPLATE_DISK, &names, err)) < 0 ||
	    (new_state_fd = add_own_file(&jail, cache, NEW_STATE, &names, err)) < 0 ||
	    (new_memory_fd = add_own_file(&jail, cache, NEW_MEMORY, &names, err)) < 0)
		return err_result(err);
	firecracker_mount(&jail, JAIL_READ, dir, TEMPLATE_MEMORY);
	firecracker_mount(&jail, JAIL_READ, dir, TEMPLATE_STATE);
	if (firecracker_spawn(hardware, &jail, false, machine, err) < 0)
		return err_result(err);
	/* Before the copy, so that a kill leaves no file that holds anything. */
	names_remove(&names);
	if (scratch_copy(pristine_fd, disk_fd, err) < 0)
		return err_wrap(err, "cannot make the sandbox's disk in %s", cache);
	saving_keep(machine, fd_take(&memory_fd), fd_take(&disk_fd));
	return 0;
}

static int load(struct machine *machine, struct err *err)
{
	AUTO(api_close) struct api api = { .fd = -1 };

	if (firecracker_open_api(machine, RESTORE_MS, &api, err) < 0 ||
	    api_call(&api, err, "PUT /snapshot/load",
		     "{\"snapshot_path\":\"/" TEMPLATE_STATE
		     "\",\"resume_vm\":true,\"mem_backend\":"
		     "{\"backend_type\":\"File\",\"backend_path\":\"/" TEMPLATE_MEMORY "\"}}") < 0)
		return err_result(err);
	machine->control_fd = fd_take(&api.fd);
	machine->channel_fd = firecracker_dial_guest(machine, api.deadline_ms, err);
	return MIN(machine->channel_fd, 0);
}

/* The template's guest saw an empty disk there. Naming the file again tells it the new size. */
static int announce_image(const struct machine *machine, struct err *err)
{
	const struct api api = { machine->control_fd, clock_now_ms() + RESTORE_MS };

	return api_call(&api, err, "PATCH /drives/image",
			"{\"drive_id\":\"image\",\"path_on_host\":\"" IMAGE_PATH "\"}");
}

int clone_template(const struct hardware *hardware, const char *template, struct machine *machine,
		   struct err *err)
{
	AUTO_FREE char *cache = path_parent(template);
	int r = spawn(hardware, template, cache, machine, err);

	if (r < 0 && r != -ENOENT)
		return r;
	if (r == 0 && load(machine, err) == 0 &&
	    (!hardware->image || announce_image(machine, err) == 0) &&
	    guest_wake(machine->channel_fd, clock_now_ms() + RESTORE_MS, err) == 0)
		return 0;
	(void)!hypervisor_explain("Firecracker", machine, err);
	template_condemn(template);
	return err_set(err, ESTALE, "cannot restore the VM: %s", err->text);
}

int clone_restore(const struct engine_plan *plan, const char *dir, struct machine *machine,
		  struct err *err)
{
	struct hardware hardware;
	AUTO_FREE char *cache = path_parent(hypervisor_planned(plan, &hardware));

	if (spawn(&hardware, dir, cache, machine, err) < 0)
		return err_result(err);
	if (load(machine, err) == 0)
		return 0;
	(void)!hypervisor_explain("Firecracker", machine, err);
	return err_wrap(err, "cannot restore the VM");
}

/* The state is copied, because Firecracker could go on writing to its own file. */
static int write_parts(const struct machine *machine, const struct api *api, const char *dir,
		       struct err *err)
{
	AUTO_FREE char *root = firecracker_root(machine);
	AUTO_FREE char *new_state = xasprintf("%s" NEW_STATE, root);
	AUTO_FREE char *new_memory = xasprintf("%s" NEW_MEMORY, root);
	AUTO_FREE char *path = path_join(dir, TEMPLATE_STATE);
	AUTO(buf_free) struct buf state = { 0 };
	int r = api_snapshot(api, NEW_STATE, NEW_MEMORY, err);

	(void)!truncate(new_memory, 0);
	if (r < 0 || file_read(AT_FDCWD, new_state, STATE_MAX, &state, err) < 0 ||
	    file_write(AT_FDCWD, path, buf_span(&state), 0400, err) < 0 ||
	    saving_write_memory(machine, dir, err) < 0)
		return err_result(err);
	return saving_write_disk(machine, dir, err);
}

int clone_save(const struct engine_plan *plan, struct machine *machine, const char *dir,
	       struct err *err)
{
	AUTO(api_close) struct api api = { .fd = -1 };
	struct err lost;
	int r;

	if (strverscmp(plan->version, OLDEST_TO_SAVE) < 0)
		return err_set(err, ENOTSUP,
			       "snapshots need Firecracker " OLDEST_TO_SAVE " or later, not %s",
			       plan->version);
	/* A connection of our own, on which no answer to the monitor can be waiting. */
	if (firecracker_open_api(machine, SAVE_MS, &api, err) < 0)
		return err_result(err);
	r = write_parts(machine, &api, dir, err);
	/* Even an attempt resets the guest's vsock, and only a guest that runs listens again. */
	api_send_resume(api.fd);
	machine->channel_fd = firecracker_dial_guest(machine, clock_now_ms() + RESTORE_MS, &lost);
	if (r == 0 && machine->channel_fd < 0)
		return err_set(err, lost.code, "%s", lost.text);
	return r;
}
