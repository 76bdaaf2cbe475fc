/*
 * A tool on PATH can load code from a project, as pip does after `pip install -e`. So it is asked
 * in a jail that has the host's files read-only, without the workspace and without a network.
 */
#include "client/mirrors.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/jail.h"
#include "policy/layers.h"
#include "view/places.h"

#define ANSWER_TIMEOUT_MS 60000
#define NOT_INSTALLED 127

/* Node needs an ioctl to write to a pipe. */
static const struct filter filter_package_tool = {
	.calls = { calls_read_files, calls_write_files, calls_wait },
	.foreign = true,
	.threads = true,
	.processes = true,
	.ioctls = true,
};

static int mount_host(struct jail *jail, const char *workspace, struct err *err)
{
	AUTO(strv_free) struct strv names = { 0 };

	if (dir_list(AT_FDCWD, "/", &names, err) < 0)
		return err_result(err);
	jail_add_system(jail);
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *path = path_join("/", names.items[i]);
		AUTO_FREE char *real = realpath(path, NULL);

		if (!real || !is_directory(real) || place_is_kernels(path) ||
		    jail_has_mount(jail, path))
			continue;
		jail_mount(jail, text_equal(real, path) ? JAIL_READ : JAIL_SYMLINK, real, path);
	}
	jail_mount(jail, JAIL_MASK, NULL, workspace);
	jail_mount(jail, JAIL_SYMLINK, "/proc/self/fd", "/dev/fd");
	jail_mount(jail, JAIL_TMPFS, NULL, "/dev/shm");
	return 0;
}

static int ask(const struct package_tool *tool, const char *workspace, struct mirrors *mirrors,
	       struct err *err)
{
	/* Go and rustup find their own files through /proc. */
	AUTO(jail_free) struct jail jail = { .filter = &filter_package_tool, .has_proc = true };
	AUTO(capture_free) struct capture capture = { .limit = MIB };

	if (mount_host(&jail, workspace, err) < 0)
		return err_result(err);
	jail.launch.cwd = "/";
	strv_add_all(&jail.launch.argv, "/bin/sh", "-c", tool->question);
	strv_add_array(&jail.launch.env, (const char *const *)environ);
	env_set(&jail.launch.env, "TMPDIR", "/dev/shm");
	capture.deadline_ms = clock_now_ms() + ANSWER_TIMEOUT_MS;
	if (jail_run(&jail, &capture, err) < 0)
		return err_result(err);
	if (capture.status == NOT_INSTALLED)
		return err_set(
			err, ENOENT,
			"the tool is not on PATH, so it cannot say which hosts it uses; install it, or allow the hosts by name");
	/* Its own words are not passed on: they may quote a line that holds a credential. */
	if (capture.status != 0)
		return err_set(
			err, EINVAL,
			"the tool failed with status %d when asked for its settings; to see why, run this outside the workspace: %s",
			capture.status, tool->question);
	return tool->read(buf_text(&capture.out), mirrors, err);
}

static int add_all(struct policy *policy, const char *key, const char *origin,
		   const struct strv *values, struct err *err)
{
	for (size_t i = 0; i < values->len; i++)
		if (policy_add_value(policy, key, origin, values->items[i], err) < 0)
			return err_result(err);
	return 0;
}

static int expand(struct policy *policy, const struct package_tool *tool, const char *asked_at,
		  const char *workspace, struct err *err)
{
	AUTO(mirrors_free) struct mirrors found = { 0 };
	AUTO_FREE char *origin = xasprintf("%s (%s)", tool->name, asked_at);

	if (ask(tool, workspace, &found, err) < 0)
		return err_wrap(err, "%s", origin);
	strv_extend(&policy->mirrors.env, &found.env);
	strv_extend(&policy->mirrors.files, &found.files);
	if (add_all(policy, "network.allow", origin, &found.rules, err) < 0)
		return err_result(err);
	return add_all(policy, "network.host_ports", origin, &found.host_ports, err);
}

int mirrors_expand(struct policy *policy, const char *workspace, struct err *err)
{
	const struct in_force *allows = policy_in_force(policy, policy_key_named("network.allow"));

	for (const struct package_tool *tool = package_tools; tool->name; tool++) {
		size_t i = 0;

		while (i < allows->count && !text_equal(allows->values[i]->text, tool->name))
			i++;
		if (i < allows->count &&
		    expand(policy, tool, allows->values[i]->origin, workspace, err) < 0)
			return err_result(err);
	}
	return 0;
}
