/* What the engine learns about the host: its processor, its kernels and their drivers. */
#include <sched.h>
#include <sys/mount.h>

#include "base/apart.h"
#include "base/child.h"
#include "engine/cpu.h"
#include "engine/initramfs.h"
#include "engine/modules.h"
#include "scratch.h"

#define BUILT_IN "k/virtio_mmio.ko\nk/virtio_console.ko\nk/virtio_blk.ko\nk/ext4.ko\n"

static void write_module(const char *dir, const char *name, const char *depends)
{
	AUTO_FREE char *path = xasprintf("%s/%s.ko", dir, name);
	AUTO(buf_free) struct buf image = { 0 };
	struct err err;

	buf_printf(&image, "%s%cdepends=%s%c", name, 0, depends, 0);
	assert_ok(dir_make_all(AT_FDCWD, dir, 0755, &err), err);
	assert_ok(file_write(AT_FDCWD, path, buf_span(&image), 0644, &err), err);
}

static void write_kernel(const char *release, const char *loadable)
{
	AUTO_FREE char *image = xasprintf("boot/vmlinuz-%s", release);
	AUTO_FREE char *built_in = xasprintf("lib/modules/%s/modules.builtin", release);
	AUTO_FREE char *order = xasprintf("lib/modules/%s/modules.order", release);

	scratch_write(image, "");
	scratch_write(built_in, BUILT_IN);
	scratch_write(order, loadable);
}

static void write_drivers(const char *depends)
{
	write_kernel("1", "k/cuse_fuse.ko\nk/fuse.ko\nk/overlay.ko\nk/helper.ko\n");
	write_module("lib/modules/1/k", "fuse", "helper,ext4");
	write_module("lib/modules/1/k", "overlay", "helper");
	write_module("lib/modules/1/k", "helper", depends);
}

static void shell(const char *script)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };
	struct err err;

	strv_add_all(&launch.argv, "/bin/sh", "-ec", script);
	assert_ok(child_run(&launch, NULL, &capture, &err), err);
	assert_ok(capture_check(&capture, "sh", &err), err);
}

static void identity_leaves_out_what_varies(void **state)
{
	AUTO(cpu_free) struct cpu cpu = { 0 };

	cpu_parse(
		"processor\t: 0\nmodel\t: 85\ncpu MHz\t: 2100.1\nmicrocode\t: 0x1\n\nmodel\t: 9\n",
		&cpu);
	assert_string_equal(cpu.identity, "model\t: 85\nmicrocode\t: 0x1\n");
}

static void kvm_is_tried_only_with_a_flag_and_a_device(void **state)
{
	static const struct {
		const char *cpuinfo, *device, *refusal;
	} cases[] = {
		{ "flags\t: fpu vmx\nvmx flags\t: ept\n", "device" },
		{ "flags\t: svm fpu\n", "device" },
		{ "Features\t: fp asimd\n", "device" },
		{ "flags\t: fpu svm_lock hypervisor\n", "device", "neither vmx nor svm" },
		{ "flags\t: vmx\n", "absent", "there is no absent; load the driver" },
	};

	scratch_write("device", "");
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(cpu_free) struct cpu cpu = { 0 };
		struct err why = { 0 };

		cpu_parse(cases[i].cpuinfo, &cpu);
		assert_int_equal(kvm_looks_usable(&cpu, cases[i].device, &why), !cases[i].refusal);
		assert_non_null(strstr(why.text, cases[i].refusal ?: ""));
	}
}

static void newest_kernel_that_has_the_drivers_is_chosen(void **state)
{
	AUTO(kernel_free) struct kernel kernel = { 0 };
	struct err err;

	write_kernel("6.2.0-1", "k/fuse.ko\n");
	assert_refused(kernel_find_under(".", &kernel, &err), err, "no readable kernel");
	write_kernel("6.1.0-9", "k/fuse.ko\nk/overlay.ko\n");
	write_kernel("6.1.0-10", "k/fuse.ko\nk/overlay.ko\n");
	write_kernel("6.1.0-11", "k/fuse.ko\nk/overlay.ko\n");
	assert_int_equal(unlink("boot/vmlinuz-6.1.0-11"), 0);
	assert_ok(kernel_find_under(".", &kernel, &err), err);
	assert_string_equal(kernel.release, "6.1.0-10");
}

static void configured_kernel_is_used_or_refused_never_replaced(void **state)
{
	AUTO(kernel_free) struct kernel kernel = { 0 };
	struct policy policy = { .kernel = "boot/vmlinuz-1" };
	struct err err;

	assert_refused(kernel_find_local(&policy, &kernel, &err), err, "engines.qemu.kernel");
	assert_int_not_equal(err.code, ENOENT);
	write_kernel("1", "k/fuse.ko\n");
	assert_refused(kernel_find_local(&policy, &kernel, &err), err, "no driver overlay");
	assert_int_not_equal(err.code, ENOENT);
	write_drivers("");
	assert_ok(kernel_find_local(&policy, &kernel, &err), err);
	assert_string_equal(kernel.release, "1");
	assert_string_equal(kernel.origin, "configured");
}

static void drivers_come_once_and_after_what_they_need(void **state)
{
	static const char *const order[] = { "helper", "fuse", "overlay" };
	AUTO(modules_free) struct modules modules = { 0 };
	struct err err;

	write_drivers("");
	shell("gzip lib/modules/1/k/fuse.ko");
	assert_ok(modules_load("lib/modules/1", NULL, &modules, &err), err);
	assert_int_equal(modules.len, ARRAY_LEN(order));
	for (size_t i = 0; i < ARRAY_LEN(order); i++) {
		assert_string_equal(modules.items[i].name, order[i]);
		assert_string_equal(buf_text(&modules.items[i].image), order[i]);
	}
}

static int load_with_own_tools(const void *context, struct err *err)
{
	AUTO(modules_free) struct modules modules = { 0 };

	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 ||
	    mount("local", "/usr/local", NULL, MS_BIND, NULL) < 0)
		return err_sys(err, "cannot replace /usr/local");
	return modules_load("lib/modules/1", NULL, &modules, err);
}

static void gzip_may_be_a_link_to_busybox(void **state)
{
	struct err err;

	write_drivers("");
	shell("gzip lib/modules/1/k/fuse.ko; mkdir -p local/bin; ln -s /bin/false local/bin/gzip");
	assert_refused(apart_run(load_with_own_tools, NULL, &err), err, "gzip");
	shell("ln -sf /bin/busybox local/bin/gzip");
	assert_ok(apart_run(load_with_own_tools, NULL, &err), err);
}

static void broken_drivers_are_named(void **state)
{
	AUTO(modules_free) struct modules modules = { 0 };
	struct err err;

	write_drivers("fuse");
	assert_refused(modules_load("lib/modules/1", NULL, &modules, &err), err,
		       "depends on itself");
	write_drivers("absent");
	assert_refused(modules_load("lib/modules/1", NULL, &modules, &err), err,
		       "no driver absent");
	write_drivers("");
	scratch_write("lib/modules/1/k/fuse.ko.gz", "damaged");
	assert_refused(modules_load("lib/modules/1", NULL, &modules, &err), err, "fuse.ko.gz");
}

static void cpio_can_read_the_initramfs(void **state)
{
	struct kernel kernel = { .modules = "lib/modules/1" };
	struct err err;

	write_drivers("");
	scratch_write("guest", "odd length!");
	assert_ok(initramfs_write(&kernel, NULL, "guest", "archive", &err), err);
	shell("busybox cpio -i <archive; test -x init; cmp guest init;"
	      "cmp modules/002-overlay.ko lib/modules/1/k/overlay.ko");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(identity_leaves_out_what_varies),
		scratch_test(kvm_is_tried_only_with_a_flag_and_a_device),
		scratch_test(newest_kernel_that_has_the_drivers_is_chosen),
		scratch_test(configured_kernel_is_used_or_refused_never_replaced),
		scratch_test(drivers_come_once_and_after_what_they_need),
		scratch_test(gzip_may_be_a_link_to_busybox),
		scratch_test(broken_drivers_are_named),
		scratch_test(cpio_can_read_the_initramfs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
