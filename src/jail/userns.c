#include "jail/userns.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

static const struct userns_obstacle obstacles[] = {
	{ "kernel/apparmor_restrict_unprivileged_userns", "1", true,
	  "AppArmor restricts user namespaces here, as on Ubuntu 24.04",
	  "load Cordon's profile with `sudo scripts/apparmor-allow`, or lift the restriction with `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`" },
	{ "kernel/unprivileged_userns_clone", "0", true,
	  "user namespaces are turned off for ordinary users",
	  "run `sudo sysctl kernel.unprivileged_userns_clone=1`" },
	{ "user/max_user_namespaces", "0", false, "user namespaces are turned off",
	  "run `sudo sysctl user.max_user_namespaces=15000`" },
};

/* Every range that our own namespace has, mapped to itself. */
static int identity_of(const char *file, struct buf *map, struct err *err)
{
	AUTO_FREE char *path = path_join("/proc/self", file);
	AUTO(buf_free) struct buf own = { 0 };
	AUTO(strv_free) struct strv fields = { 0 };

	if (file_read(AT_FDCWD, path, 16 * KIB, &own, err) < 0)
		return err_result(err);
	strv_split(&fields, buf_text(&own), " \n");
	for (size_t i = 0; i + 2 < fields.len; i += 3)
		buf_printf(map, "%s %s %s\n", fields.items[i], fields.items[i],
			   fields.items[i + 2]);
	return 0;
}

static int write_setting(pid_t pid, const char *file, struct span value, struct err *err)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, file);

	return file_write(AT_FDCWD, path, value, 0, err);
}

static int write_map(pid_t pid, const char *file, unsigned id, struct err *err)
{
	AUTO(buf_free) struct buf map = { 0 };

	/* Root without CAP_SETUID, as in some containers, gets what any user gets. */
	if (geteuid() == 0 && identity_of(file, &map, err) == 0 &&
	    write_setting(pid, file, buf_span(&map), err) == 0)
		return 0;
	buf_clear(&map);
	buf_printf(&map, "%u %u 1\n", id, id);
	return write_setting(pid, file, buf_span(&map), err);
}

int userns_map_ids(pid_t pid, struct err *err)
{
	if (write_setting(pid, "setgroups", span_of_text("deny"), err) < 0 ||
	    write_map(pid, "uid_map", geteuid(), err) < 0 ||
	    write_map(pid, "gid_map", getegid(), err) < 0)
		return err_wrap(err, "cannot use a new user namespace");
	return 0;
}

int userns_map_one(pid_t pid, struct id_pair inside, struct id_pair outside, struct err *err)
{
	AUTO_FREE char *uids = xasprintf("%u %u 1\n", inside.uid, outside.uid);
	AUTO_FREE char *gids = xasprintf("%u %u 1\n", inside.gid, outside.gid);

	if (write_setting(pid, "uid_map", span_of_text(uids), err) < 0 ||
	    write_setting(pid, "gid_map", span_of_text(gids), err) < 0)
		return err_wrap(err, "cannot use a new user namespace");
	return 0;
}

int userns_open(struct id_pair inside, struct id_pair outside, struct err *err)
{
	AUTO_CLOSE int waiting_fd = -1;
	AUTO_CLOSE int holding_fd = -1;
	pid_t pid;
	int fd;

	if (pipe_pair(&waiting_fd, &holding_fd) < 0 ||
	    (pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL)) < 0)
		return err_sys(err, "cannot make a user namespace");
	if (pid == 0) {
		fd_close(&holding_fd);
		_exit(read_some(waiting_fd, &fd, 1) != 0);
	}

	AUTO_FREE char *path = xasprintf("/proc/%d/ns/user", pid);

	if ((fd = userns_map_one(pid, inside, outside, err)) == 0 &&
	    (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
		fd = err_sys(err, "cannot open a new user namespace");
	fd_close(&holding_fd);
	waitpid(pid, NULL, 0);
	return fd;
}

const struct userns_obstacle *userns_find_obstacle(const char *sysctl_dir, bool is_root)
{
	for (size_t i = 0; i < ARRAY_LEN(obstacles); i++) {
		AUTO_FREE char *path = path_join(sysctl_dir, obstacles[i].setting);
		AUTO(buf_free) struct buf value = { 0 };
		struct err absent;

		if (!(is_root && obstacles[i].spares_root) &&
		    file_read(AT_FDCWD, path, KIB, &value, &absent) == 0 &&
		    text_equal(text_trim(buf_text(&value)), obstacles[i].value))
			return &obstacles[i];
	}
	return NULL;
}

int userns_explain(struct err *err)
{
	bool refused = err->code == EPERM || err->code == EACCES || err->code == ENOSPC;

	if (!refused || !strstr(err->text, "namespace"))
		return err_result(err);

	const struct userns_obstacle *obstacle = userns_find_obstacle("/proc/sys", geteuid() == 0);

	if (obstacle)
		return err_set(err, err->code, "%s: %s; %s", err->text, obstacle->cause,
			       obstacle->fix);
	return err_set(
		err, err->code,
		"%s: something forbids user namespaces here; in a container, allow them in its seccomp and AppArmor profiles (Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined)",
		err->text);
}
