#include "guest/vm.h"

#include <linux/random.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Older ones need <sys/socket.h> first. */
#include <linux/vm_sockets.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/ground.h"
#include "wire/frame.h"

#define CLOCK_TOLERANCE_MS 500
#define INERT (MS_NOSUID | MS_NODEV)

/* The host has named them so that each sorts after those that it needs. */
static int load_modules(struct err *err)
{
	AUTO(strv_free) struct strv names = { 0 };

	if (dir_list(AT_FDCWD, "/modules", &names, err) < 0)
		return err_result(err);
	strv_sort(&names);
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *path = path_join("/modules", names.items[i]);
		AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

		if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST))
			return err_sys(err, "cannot load the kernel module %s", path);
	}
	return tree_remove(AT_FDCWD, "/modules", err);
}

/* Drivers find their devices in the background. A port's number depends on the order. */
static int open_device(const char *prefix, int flags, struct err *err)
{
	for (uint64_t until_ms = clock_now_ms() + DEVICE_WAIT_MS; clock_now_ms() < until_ms;
	     usleep(2000)) {
		AUTO(strv_free) struct strv names = { 0 };

		if (dir_list(AT_FDCWD, "/dev", &names, err) < 0)
			return err_result(err);
		for (size_t i = 0; i < names.len; i++) {
			AUTO_FREE char *path = path_join("/dev", names.items[i]);
			int fd = text_after(path, prefix) ? open(path, flags | O_CLOEXEC) : -1;

			if (fd >= 0)
				return fd;
		}
	}
	return err_set(err, ENODEV, "the kernel did not find the device %s", prefix);
}

/* A real change of root, because the kernel refuses user namespaces inside a chroot. */
static int enter_scratch_disk(struct err *err)
{
	AUTO_CLOSE int disk_fd = open_device("/dev/vda", O_RDONLY, err);

	if (disk_fd < 0 || mount_new("/dev/vda", "/scratch", "ext4", MS_NODEV | MS_RELATIME,
				     "nobarrier,noinit_itable,noauto_da_alloc", err) < 0)
		return err_result(err);
	if (chdir("/scratch") < 0 || rmdir("lost+found") < 0 || mkdir("dev", 0755) < 0 ||
	    mount("/dev", "dev", NULL, MS_MOVE, NULL) < 0 ||
	    mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0)
		return err_sys(err, "cannot make the scratch disk the root");
	return 0;
}

static int furnish_root(struct err *err)
{
	if (make_usual_places(err) < 0 ||
	    mount_new("proc", "/proc", "proc", INERT, NULL, err) < 0 ||
	    mount_new("sysfs", "/sys", "sysfs", INERT, NULL, err) < 0 ||
	    mount_new("shm", "/dev/shm", "tmpfs", INERT, NULL, err) < 0)
		return err_result(err);
	return mount_new("devpts", "/dev/pts", "devpts", MS_NOSUID, "gid=5,mode=620", err);
}

static int mount_view(struct err *err)
{
	AUTO_CLOSE int fd = open_device("/dev/fuse", O_RDWR, err);
	AUTO_FREE char *options = xasprintf(
		"fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions,max_read=%u",
		fd, (unsigned)VIEW_READ_MAX);

	/* Were the file system writable, each read would cost a round trip for the access time. */
	if (fd < 0 || mount_new("cordon", GUEST_VIEW, "fuse", MS_RDONLY | INERT | MS_NOATIME,
				options, err) < 0)
		return err_result(err);
	return fd_take(&fd);
}

static int set_memory_favour(const char *value, struct err *err)
{
	return file_write(AT_FDCWD, "/proc/self/oom_score_adj", span_of_text(value), 0, err);
}

/* Every file that a command reads passes through us, so no hog may starve or outlive us. */
static int take_favours(struct err *err)
{
	struct sched_param lowest = { .sched_priority = 1 };

	if (sched_setscheduler(0, SCHED_RR | SCHED_RESET_ON_FORK, &lowest) < 0)
		return err_sys(err, "cannot raise the first process's priority");
	return set_memory_favour("-1000", err);
}

void vm_drop_favours(void)
{
	struct err ignored;

	if (ground->own_linux)
		(void)!set_memory_favour("0", &ignored);
}

/* It is the same for every sandbox, and so is done before the template's snapshot. */
static int boot(struct vm *vm, struct err *err)
{
	*vm = (struct vm){ .channel_fd = -1, .fuse_fd = -1 };
	if (mount_new("dev", "/dev", "devtmpfs", MS_NOSUID, NULL, err) < 0)
		return err_result(err);
	/* Without a console the kernel leaves the standard descriptors closed. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return err_sys(err, "cannot open /dev/null");
	if (load_modules(err) < 0 || enter_scratch_disk(err) < 0 || furnish_root(err) < 0 ||
	    raise_loopback(err) < 0 || (vm->fuse_fd = mount_view(err)) < 0 || take_favours(err) < 0)
		return err_result(err);
	/* The courier follows a large workspace with a share of these. */
	(void)!file_write(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", span_of_text("524288"),
			  0, err);
	/* Or every clone would write the same blocks again. */
	sync();
	return 0;
}

static int open_serial_port(struct vm *vm, struct err *err)
{
	vm->channel_fd = open_device("/dev/vport", O_RDWR, err);
	return MIN(vm->channel_fd, 0);
}

/*
 * A snapshot keeps a listener and no connection. So the host first connects only to see that we
 * have booted, and the channel is the first connection that says anything.
 */
static int accept_vsock(struct vm *vm, struct err *err)
{
	const struct sockaddr_vm address = { AF_VSOCK, .svm_port = GUEST_VSOCK_PORT,
					     .svm_cid = VMADDR_CID_ANY };
	AUTO_CLOSE int listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char first;

	if (listener < 0 ||
	    bind(listener, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, SOMAXCONN) < 0)
		return err_sys(err, "cannot listen for the host");
	do {
		fd_close(&vm->channel_fd);
		vm->channel_fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		if (vm->channel_fd < 0)
			return err_sys(err, "cannot accept the host's connection");
	} while (recv(vm->channel_fd, &first, 1, MSG_PEEK) != 1);
	return 0;
}

/*
 * redirect_dir lets directories be renamed. xino gives the tree one device number, and keeps the
 * low bits of the host's inode numbers, which git compares with its index.
 */
#define VM_OVERLAY_OPTIONS ",redirect_dir=on,xino=on,index=off,metacopy=off,volatile"

const struct ground ground_vm = {
	.boot = boot,
	.await_host = open_serial_port,
	.overlay_options = VM_OVERLAY_OPTIONS,
	.own_linux = true,
};

const struct ground ground_vsock_vm = {
	.boot = boot,
	.await_host = accept_vsock,
	.overlay_options = VM_OVERLAY_OPTIONS,
	.own_linux = true,
	.resizes_disks = true,
};

int vm_wake(struct timespec now, struct span seed, struct err *err)
{
	if (!ground->own_linux)
		return 0;

	AUTO_CLOSE int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
	AUTO_FREE struct rand_pool_info *gift = xcalloc(1, sizeof(*gift) + seed.len);

	gift->entropy_count = (int)seed.len * 8;
	gift->buf_size = (int)seed.len;
	memcpy(gift->buf, seed.data, seed.len);
	/* The kernel draws the boot ID when it is first read, which is after this. */
	if (fd < 0 || ioctl(fd, RNDADDENTROPY, gift) < 0 || ioctl(fd, RNDRESEEDCRNG) < 0)
		return err_sys(err, "cannot reseed the kernel's random numbers");
	if (clock_settime(CLOCK_REALTIME, &now) < 0)
		return err_sys(err, "cannot set the clock");
	return 0;
}

void vm_correct_clock(struct timespec now)
{
	struct timespec ours;

	if (!ground->own_linux)
		return;
	clock_gettime(CLOCK_REALTIME, &ours);
	if (labs((now.tv_sec - ours.tv_sec) * 1000 + (now.tv_nsec - ours.tv_nsec) / 1000000) >
	    CLOCK_TOLERANCE_MS)
		clock_settime(CLOCK_REALTIME, &now);
}

uint64_t vm_memory_kills(void)
{
	static const char label[] = "\noom_kill ";
	AUTO(buf_free) struct buf counters = { 0 };
	struct err ignored;
	const char *line;

	if (!ground->own_linux || file_read(AT_FDCWD, "/proc/vmstat", MIB, &counters, &ignored) < 0)
		return 0;
	line = strstr(buf_text(&counters), label);
	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}
