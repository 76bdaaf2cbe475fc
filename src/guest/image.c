#include "guest/image.h"

#include <limits.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/ground.h"

#define DISK "vdb"
#define DISK_DRIVER "/sys/bus/virtio/drivers/virtio_blk"
#define NEW_ROOT "/.root"
#define WORK GUEST_DIR "/image-work"
#define OLD_ROOT GUEST_DIR "/old"
#define APT_SETTINGS "/etc/apt/apt.conf.d"

const char *image_lower(void)
{
	return ground->own_linux ? GUEST_DIR "/image" : GUEST_IMAGE;
}

static int probe_again(struct err *err)
{
	char link[PATH_MAX] = "";

	if (readlink("/sys/block/" DISK "/device", link, sizeof(link) - 1) < 0)
		return err_sys(err, "cannot find the image's disk");

	struct span device = span_of_text(path_name(link));

	if (file_write(AT_FDCWD, DISK_DRIVER "/unbind", device, 0, err) < 0)
		return err_result(err);
	return file_write(AT_FDCWD, DISK_DRIVER "/bind", device, 0, err);
}

/* The driver takes note in the background. */
static int await_size(struct err *err)
{
	for (uint64_t until_ms = clock_now_ms() + DEVICE_WAIT_MS; clock_now_ms() < until_ms;
	     usleep(1000)) {
		AUTO(buf_free) struct buf sectors = { 0 };

		if (file_read(AT_FDCWD, "/sys/block/" DISK "/size", 4 * KIB, &sectors, err) < 0)
			return err_result(err);
		if (!text_equal(buf_text(&sectors), "0\n"))
			return 0;
	}
	return err_set(err, ENODEV, "the image's disk is empty");
}

/* The template booted with an empty disk in this place. */
static int mount_disk(struct err *err)
{
	if ((ground->resizes_disks ? await_size(err) : probe_again(err)) < 0)
		return err_result(err);
	if (mount_new("/dev/" DISK, image_lower(), "squashfs", MS_RDONLY | MS_NODEV, NULL, err) < 0)
		return err->code == ENODEV ? err_wrap(err, "the guest kernel has no squashfs")
					   : err_result(err);
	return 0;
}

/* Whatever else the image has by that name gives way. */
static int make_place(const char *path, struct err *err)
{
	if ((unlink(path) < 0 && errno != ENOENT && errno != EISDIR) ||
	    (mkdir(path, 0755) < 0 && errno != EEXIST))
		return err_sys(err, "cannot make %s", path);
	return 0;
}

/* Without redirect_dir, so that the upper directory alone says what has changed. */
static int lay_root(struct err *err)
{
	AUTO_FREE char *options = xasprintf(
		"lowerdir=%s,upperdir=" IMAGE_UPPER ",workdir=" WORK "%s", image_lower(),
		ground->own_linux ? ",redirect_dir=off,xino=on,index=off,metacopy=off,volatile"
				  : ground->overlay_options);

	if (make_place(IMAGE_UPPER, err) < 0 || make_place(WORK, err) < 0 ||
	    make_place(OLD_ROOT, err) < 0 ||
	    mount_new("overlay", NEW_ROOT, "overlay", MS_NODEV, options, err) < 0)
		return err_result(err);
	return mount_new(NEW_ROOT, IMAGE_MERGED, "bind", MS_BIND, NULL, err);
}

int image_enter(struct err *err)
{
	static const char *const kept[] = { "/dev", "/proc", "/sys", GUEST_DIR };

	if ((ground->own_linux && mount_disk(err) < 0) || lay_root(err) < 0)
		return err_result(err);
	for (size_t i = 0; i < ARRAY_LEN(kept); i++) {
		AUTO_FREE char *target = xasprintf(NEW_ROOT "%s", kept[i]);

		if (make_place(target, err) < 0 ||
		    (file_exists(kept[i]) &&
		     mount_new(kept[i], target, "bind", MS_BIND | MS_REC, NULL, err) < 0))
			return err_result(err);
	}
	if (chdir(NEW_ROOT) < 0 || syscall(SYS_pivot_root, ".", "." OLD_ROOT) < 0 ||
	    chdir("/") < 0 || umount2(OLD_ROOT, MNT_DETACH) < 0)
		return err_sys(err, "cannot make the image the root");
	return 0;
}

/* A workspace may lie in a directory that the image keeps private, such as /root. */
static void open_way(const struct guest_setup *setup, const char *path)
{
	AUTO_FREE char *dir = xstrdup(path);
	struct stat st;

	for (char *slash; (slash = strrchr(dir, '/')) && slash > dir;) {
		*slash = '\0';
		if (stat(dir, &st) == 0 && st.st_uid != setup->uid && !(st.st_mode & S_IXOTH))
			chmod(dir, (st.st_mode & 07777) | S_IXGRP | S_IXOTH);
	}
}

int image_make_room(const struct guest_setup *setup, struct err *err)
{
	struct stat st;

	if (mkdir("/tmp", 0) == 0 && chmod("/tmp", 01777) < 0)
		return err_sys(err, "cannot make /tmp");
	/* Often /etc/resolv.conf is a link to what a service would make. */
	for (size_t i = 0; i < setup->file_count; i++)
		if (lstat(setup->files[i].path, &st) == 0 && S_ISLNK(st.st_mode))
			unlink(setup->files[i].path);
	for (size_t i = 0; setup->uid != 0 && i < setup->mount_count; i++)
		open_way(setup, setup->mounts[i].path);
	return dir_make_all(AT_FDCWD, "/etc", 0755, err);
}

/* Not covered by a mount, as the host's are: the image's package manager must be able to replace
 * them. */
static int extend_stores(const struct guest_trust *trust, struct err *err)
{
	static const char *const stores[] = { "/etc/ssl/certs/ca-certificates.crt",
					      "/etc/pki/tls/certs/ca-bundle.crt",
					      "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem" };

	for (size_t i = 0; i < ARRAY_LEN(stores); i++) {
		AUTO(buf_free) struct buf roots = { 0 };
		AUTO_FREE char *real = realpath(stores[i], NULL);
		struct stat st;

		if (!real || stat(real, &st) < 0 ||
		    file_read(AT_FDCWD, real, 16 * MIB, &roots, err) < 0 ||
		    memmem(buf_text(&roots), roots.len, trust->authority.data,
			   trust->authority.len))
			continue;
		buf_add_text(&roots, "\n");
		buf_add(&roots, trust->authority.data, trust->authority.len);
		if (file_replace(AT_FDCWD, real, buf_span(&roots), st.st_mode & 0777, err) < 0)
			return err_result(err);
	}
	return 0;
}

int image_adapt(const struct guest_setup *setup, struct err *err)
{
	AUTO(buf_free) struct buf apt = { 0 };

	if (setup->trust.authority.len && extend_stores(&setup->trust, err) < 0)
		return err_result(err);
	if (setup->trust.authority.len)
		buf_add_text(&apt, "Acquire::https::CaInfo \"" GUEST_BUNDLE "\";\n");
	/* It checks that it has really become another account. */
	if (ground->one_account)
		buf_add_text(&apt, "APT::Sandbox::User \"root\";\n");
	if (!apt.len || !file_exists(APT_SETTINGS))
		return 0;
	return file_write(AT_FDCWD, APT_SETTINGS "/99cordon", buf_span(&apt), 0644, err);
}
