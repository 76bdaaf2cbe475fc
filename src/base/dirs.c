#include "base/dirs.h"

#include <pwd.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"

static const struct {
	const char *variable;
	const char *under_home;
} bases[DIR_COUNT] = {
	[DIR_CONFIG] = { "XDG_CONFIG_HOME", ".config" },
	[DIR_STATE] = { "XDG_STATE_HOME", ".local/state" },
	[DIR_CACHE] = { "XDG_CACHE_HOME", ".cache" },
	[DIR_RUNTIME] = { "XDG_RUNTIME_DIR" },
};

/* The specification says to ignore a relative value. */
static const char *absolute_variable(const char *name)
{
	const char *value = getenv(name);

	return value && value[0] == '/' ? value : NULL;
}

int home_dir(char **path, struct err *err)
{
	const char *home = absolute_variable("HOME");

	if (!home) {
		const struct passwd *account = getpwuid(getuid());

		if (!account || account->pw_dir[0] != '/')
			return err_set(err, ENOENT, "cannot find your home directory; set HOME");
		home = account->pw_dir;
	}
	*path = xstrdup(home);
	return 0;
}

/*
 * After `su` the variable still names the first account's directory. The fallback is not in /tmp,
 * where anybody could take the name first; it is for one host, since a home may be shared.
 */
static int runtime_dir(char **path, struct err *err)
{
	const char *base = absolute_variable(bases[DIR_RUNTIME].variable);
	AUTO_FREE char *state = NULL;
	struct utsname host;
	struct stat st;

	if (base && stat(base, &st) == 0 && st.st_uid == getuid() && !(st.st_mode & 022)) {
		*path = path_join(base, "cordon");
		return 0;
	}
	if (cordon_dir(DIR_STATE, &state, err) < 0)
		return err_result(err);
	CHECK(uname(&host) == 0);
	*path = xasprintf("%s/runtime/%s", state, host.nodename);
	return 0;
}

int cordon_dir(enum cordon_dir kind, char **path, struct err *err)
{
	const char *base = absolute_variable(bases[kind].variable);
	AUTO_FREE char *home = NULL;
	AUTO_FREE char *fallback = NULL;

	if (kind == DIR_RUNTIME)
		return runtime_dir(path, err);
	if (!base) {
		if (home_dir(&home, err) < 0)
			return err_result(err);
		base = fallback = path_join(home, bases[kind].under_home);
	}
	*path = path_join(base, "cordon");
	return 0;
}

int cordon_subdir(enum cordon_dir kind, const char *name, char **path, struct err *err)
{
	AUTO_FREE char *top = NULL;
	AUTO_FREE char *dir = NULL;

	if (cordon_dir(kind, &top, err) < 0)
		return err_result(err);
	dir = path_join(top, name);
	if (dir_make_all(AT_FDCWD, dir, 0700, err) < 0)
		return err_set(err, err->code, "%s; set %s to a directory that you can write",
			       err->text, bases[kind].variable);
	*path = TAKE(dir);
	return 0;
}
