#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "jail/jail.h"
#include "jail/userns.h"
#include "scratch.h"

static void plan_script(struct jail *jail, const char *script)
{
	jail->filter = &filter_tool;
	jail_add_system(jail);
	strv_add(&jail->launch.env, "PATH=/usr/bin:/bin");
	strv_add_all(&jail->launch.argv, "/bin/sh", "-c", script);
}

static void assert_prints(struct jail *jail, const char *script, const char *expected)
{
	AUTO(capture_free) struct capture capture = { 0 };
	struct err err;

	plan_script(jail, script);
	assert_ok(jail_run(jail, &capture, &err), err);
	if (!text_equal(buf_text(&capture.out), expected))
		fail_msg("printed '%s', not '%s': %s", buf_text(&capture.out), expected,
			 buf_text(&capture.errors));
}

static void only_what_is_mounted_can_be_seen(void **state)
{
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO_FREE char *secret = path_join(*state, "secret");

	scratch_write("shown/file", "shown\n");
	scratch_write("secret", "secret\n");
	assert_int_equal(symlink(secret, "shown/link"), 0);
	jail_mount(&jail, JAIL_READ, "shown", "/data");
	assert_prints(&jail, "cat /data/file /data/link /data/../secret /etc/passwd; ls /dev",
		      "shown\nnull\nurandom\n");
}

static void only_writable_mounts_can_be_written(void **state)
{
	AUTO(jail_free) struct jail jail = { 0 };

	scratch_write("ro/file", "old");
	scratch_write("rw/file", "old");
	jail_mount(&jail, JAIL_READ, "ro", "/ro");
	jail_mount(&jail, JAIL_WRITE, "rw", "/rw");
	jail_mount(&jail, JAIL_TMPFS, NULL, "/tmp");
	assert_prints(&jail,
		      "for d in /ro /rw /tmp /dev /; do (printf new >$d/file) && echo $d; done;"
		      "chmod 0 /ro/file || echo kept",
		      "/rw\n/tmp\nkept\n");
	assert_file_holds("ro/file", "old");
	assert_file_holds("rw/file", "new");
}

static void what_can_be_written_cannot_be_run(void **state)
{
	AUTO(jail_free) struct jail jail = { 0 };

	scratch_write("dir/tool", "#!/bin/sh\necho $0\n");
	assert_int_equal(chmod("dir/tool", 0755), 0);
	jail_mount(&jail, JAIL_READ, "dir", "/ro");
	jail_mount(&jail, JAIL_WRITE, "dir", "/rw");
	assert_prints(&jail, "/rw/tool; /ro/tool", "/ro/tool\n");
}

static void masks_cover_files_and_directories(void **state)
{
	AUTO(jail_free) struct jail jail = { 0 };

	scratch_write("top/open", "open\n");
	scratch_write("top/key", "secret\n");
	scratch_write("top/keys/key", "secret\n");
	jail_mount(&jail, JAIL_MASK, NULL, "/top/key");
	jail_mount(&jail, JAIL_MASK, NULL, "/top/keys");
	jail_mount(&jail, JAIL_MASK, NULL, "/top/absent");
	jail_mount(&jail, JAIL_READ, "top", "/top");
	assert_prints(&jail, "cat /top/open /top/key /top/keys/key", "open\n");
}

static void limits_hold(void **state)
{
	AUTO(jail_free) struct jail jail = { .file_size_limit = 1024 };

	jail_mount(&jail, JAIL_TMPFS, NULL, "/tmp");
	assert_prints(&jail,
		      "ulimit -Hc; ulimit -Hp; head -c 5000 /dev/urandom >/tmp/f; wc -c </tmp/f",
		      "0\n1024\n1024\n");
}

static ino_t namespace_of(pid_t pid, const char *kind)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/%s", pid, kind);
	struct stat st;

	assert_int_equal(stat(path, &st), 0);
	return st.st_ino;
}

static void jail_shares_no_namespace_and_holds_no_capability(void **state)
{
	static const char *const kinds[] = { "user", "mnt", "pid", "net", "ipc", "uts" };
	static const char *const facts[] = { "CapPrm:\t0000000000000000",
					     "CapBnd:\t0000000000000000", "NoNewPrivs:\t1",
					     "Seccomp:\t2" };
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO(child_kill) struct child child = { 0 };
	AUTO(buf_free) struct buf status = { 0 };
	struct err err;

	plan_script(&jail, "sleep 600");
	assert_ok(jail_start(&jail, &child, &err), err);
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
		assert_int_not_equal(namespace_of(child.pid, kinds[i]),
				     namespace_of(getpid(), kinds[i]));

	AUTO_FREE char *path = xasprintf("/proc/%d/status", child.pid);

	assert_ok(file_read(AT_FDCWD, path, MIB, &status, &err), err);
	for (size_t i = 0; i < ARRAY_LEN(facts); i++)
		assert_non_null(strstr(buf_text(&status), facts[i]));
}

static void program_keeps_its_ids_and_leaves_no_process(void **state)
{
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO_FREE char *expected = xasprintf("1 %u cordon\n", geteuid());

	/* The run ends only when the last holder of its output does. */
	assert_prints(&jail, "sleep 6000 & echo $$ $(id -u) $(uname -n)", expected);
}

static void missing_source_is_named(void **state)
{
	AUTO(jail_free) struct jail jail = { 0 };
	struct child child;
	struct err err;

	plan_script(&jail, "true");
	jail_mount(&jail, JAIL_READ, "absent", "/data");
	assert_refused(jail_start(&jail, &child, &err), err, "cannot take absent into the jail");
}

static void setting_that_forbids_namespaces_is_found(void **state)
{
	scratch_write("kernel/apparmor_restrict_unprivileged_userns", "0\n");
	scratch_write("user/max_user_namespaces", "10\n");
	assert_null(userns_find_obstacle(".", false));
	scratch_write("kernel/apparmor_restrict_unprivileged_userns", "1\n");
	assert_non_null(strstr(userns_find_obstacle(".", false)->fix, "scripts/apparmor-allow"));
	assert_null(userns_find_obstacle(".", true));
	scratch_write("user/max_user_namespaces", "0\n");
	assert_non_null(strstr(userns_find_obstacle(".", true)->fix, "max_user_namespaces"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(only_what_is_mounted_can_be_seen),
		scratch_test(only_writable_mounts_can_be_written),
		scratch_test(what_can_be_written_cannot_be_run),
		scratch_test(masks_cover_files_and_directories),
		scratch_test(limits_hold),
		scratch_test(jail_shares_no_namespace_and_holds_no_capability),
		scratch_test(program_keeps_its_ids_and_leaves_no_process),
		scratch_test(missing_source_is_named),
		scratch_test(setting_that_forbids_namespaces_is_found),
	};
	const struct passwd *user = getpwnam("games");
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	if (geteuid() != 0)
		return failed;
	/* Again as an ordinary user, whose IDs are mapped in another way. */
	CHECK(user && setgroups(0, NULL) == 0 && setgid(user->pw_gid) == 0 &&
	      setuid(user->pw_uid) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
	return failed + cmocka_run_group_tests(tests, NULL, NULL);
}
