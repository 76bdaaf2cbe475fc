#include "engine/firecracker/boot.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "engine/firecracker/api.h"
#include "engine/firecracker/clone.h"
#include "engine/firecracker/program.h"
#include "engine/firecracker/spawn.h"
#include "engine/firecracker/vmlinux.h"
#include "engine/initramfs.h"
#include "engine/scratch.h"
#include "engine/template.h"

#define VSOCK_DRIVER "vmw_vsock_virtio_transport"
/* Firecracker's keyboard controller can do nothing but end the VM, and probing it takes time. */
#define KERNEL_ARGUMENTS                                                                           \
	GUEST_KERNEL_ARGUMENTS                                                                     \
	" reboot=k console=ttyS0 pci=off i8042.noaux i8042.nomux i8042.dumbkbd -- " GUEST_ON_VSOCK

/* Nested virtualization is much of KVM's attack surface. The two bits are vmx and svm. */
static int hide_virtualization(const struct api *api, struct err *err)
{
#ifdef __x86_64__
#define CLEAR_IN_ECX(leaf, low_bits)                                                               \
	"{\"leaf\":\"" leaf "\",\"subleaf\":\"0x0\",\"flags\":0,\"modifiers\":"                    \
	"[{\"register\":\"ecx\",\"bitmap\":\"0bxxxxxxxxxxxxxxxxxxxxxxxx" low_bits "\"}]}"
	return api_call(api, err, "PUT /cpu-config", "{\"cpuid_modifiers\":[%s,%s]}",
			CLEAR_IN_ECX("0x1", "xx0xxxxx"), CLEAR_IN_ECX("0x80000001", "xxxxx0xx"));
#else
	return 0;
#endif
}

static int add_disk(const struct api *api, const char *id, const char *path, bool read_only,
		    struct err *err)
{
	AUTO_FREE char *request = xasprintf("PUT /drives/%s", id);

	return api_call(api, err, request,
			"{\"drive_id\":\"%s\",\"path_on_host\":\"%s\","
			"\"is_root_device\":false,\"is_read_only\":%s}",
			id, path, read_only ? "true" : "false");
}

static int boot(const struct hardware *hardware, const struct api *api, struct err *err)
{
	if (api_call(api, err, "PUT /machine-config",
		     "{\"vcpu_count\":%" PRIu64 ",\"mem_size_mib\":%" PRIu64
		     ",\"track_dirty_pages\":true}",
		     hardware->cpus, hardware->memory / MIB) < 0 ||
	    hide_virtualization(api, err) < 0 ||
	    api_call(api, err, "PUT /boot-source",
		     "{\"kernel_image_path\":\"/vmlinux\",\"initrd_path\":\"/initramfs\","
		     "\"boot_args\":\"" KERNEL_ARGUMENTS "\"}") < 0 ||
	    add_disk(api, "scratch", "/" TEMPLATE_DISK, false, err) < 0 ||
	    add_disk(api, "image", IMAGE_PATH, true, err) < 0 ||
	    api_call(api, err, "PUT /vsock",
		     "{\"guest_cid\":3,\"uds_path\":\"" SOCKETS "/" SOCKET_VSOCK "\"}") < 0)
		return err_result(err);
	return api_call(api, err, "PUT /actions", "{\"action_type\":\"InstanceStart\"}");
}

/* No connection outlives a snapshot, so this one says nothing, and the guest waits for another. */
static int await_guest(const struct machine *machine, uint64_t deadline_ms, struct err *err)
{
	AUTO_CLOSE int fd = firecracker_dial_guest(machine, deadline_ms, err);

	return MIN(fd, 0);
}

/* The difference from nothing is the whole, and unlike a full snapshot it is a sparse file. */
static int save(struct api *api, struct err *err)
{
	api->deadline_ms = clock_now_ms() + RESTORE_MS;
	return api_snapshot(api, "/" TEMPLATE_STATE, "/" TEMPLATE_MEMORY, err);
}

static int boot_and_save(const struct hardware *hardware, const char *draft, struct err *err)
{
	AUTO(machine_stop) struct machine machine = MACHINE_NONE;
	AUTO(api_close) struct api api = { .fd = -1 };
	AUTO(jail_free) struct jail jail = { 0 };

	firecracker_mount(&jail, JAIL_READ, draft, "vmlinux");
	firecracker_mount(&jail, JAIL_READ, draft, "initramfs");
	firecracker_mount(&jail, JAIL_WRITE, draft, TEMPLATE_DISK);
	firecracker_mount(&jail, JAIL_WRITE, draft, TEMPLATE_MEMORY);
	firecracker_mount(&jail, JAIL_WRITE, draft, TEMPLATE_STATE);
	if (firecracker_spawn(hardware, &jail, true, &machine, err) < 0)
		return err_result(err);
	if (firecracker_open_api(&machine, KVM_BOOT_MS, &api, err) == 0 &&
	    boot(hardware, &api, err) == 0 && await_guest(&machine, api.deadline_ms, err) == 0 &&
	    save(&api, err) == 0)
		return 0;
	/* Its log would only repeat a refusal. */
	if (err->code != EIO)
		(void)!hypervisor_explain("Firecracker", &machine, err);
	return err_set(err, ENOEXEC, "%s", err->text);
}

/* So that a Firecracker which boots here but cannot restore gives way to QEMU. */
static int try_a_clone(const struct hardware *hardware, const char *draft, struct err *err)
{
	AUTO(machine_stop) struct machine machine = MACHINE_NONE;
	int r = clone_template(hardware, draft, &machine, err);

	return r == -ESTALE ? err_set(err, ENOEXEC, "%s", err->text) : r;
}

int firecracker_make(const struct hardware *hardware, const struct kernel *kernel,
		     const char *guest_program, const char *draft, char **version, struct err *err)
{
	AUTO_FREE char *vmlinux = path_join(draft, "vmlinux");
	AUTO_FREE char *initramfs = path_join(draft, "initramfs");
	AUTO_FREE char *memory = path_join(draft, TEMPLATE_MEMORY);
	AUTO_FREE char *state = path_join(draft, TEMPLATE_STATE);
	AUTO_FREE char *disk = path_join(draft, TEMPLATE_DISK);
	AUTO_FREE char *found_version = NULL;
	struct span nothing = { 0 };

	if (firecracker_version(hardware->program, &found_version, err) < 0)
		return err_result(err);
	/* QEMU can do without a decompressor, or the driver. */
	if (vmlinux_write(kernel->image, vmlinux, err) < 0 ||
	    initramfs_write(kernel, VSOCK_DRIVER, guest_program, initramfs, err) < 0)
		return err->code == ENOENT ? err_set(err, ENOEXEC, "%s", err->text)
					   : err_result(err);
	if (scratch_format(disk, hardware->disk, err) < 0 ||
	    file_write(AT_FDCWD, memory, nothing, 0600, err) < 0 ||
	    file_write(AT_FDCWD, state, nothing, 0600, err) < 0 ||
	    boot_and_save(hardware, draft, err) < 0 || try_a_clone(hardware, draft, err) < 0)
		return err_result(err);
	unlink(vmlinux);
	unlink(initramfs);
	*version = TAKE(found_version);
	return 0;
}
