#include "base/program.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"

static char *first_executable(const char *base, const char *const *dirs, size_t dir_count,
			      const char *name)
{
	for (size_t i = 0; i < dir_count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s/%s", base, dirs[i], name);

		if (access(path, X_OK) == 0)
			return TAKE(path);
	}
	return NULL;
}

/* Frees `path`, which may be NULL. */
static char *resolved(char *path)
{
	AUTO_FREE char *link = path;

	return link ? realpath(link, NULL) : NULL;
}

int program_helper(const char *name, char **path, struct err *err)
{
	static const char *const dirs[] = { ".", "../libexec/cordon" };
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);

	if (!self)
		return err_sys(err, "cannot find Cordon's own executable through /proc/self/exe");

	AUTO_FREE char *home = path_parent(self);
	char *found = resolved(first_executable(home, dirs, ARRAY_LEN(dirs), name));

	if (!found)
		return err_set(err, ENOENT, "%s is missing from %s; build or install Cordon again",
			       name, home);
	*path = found;
	return 0;
}

char *program_find(const char *name)
{
	static const char *const dirs[] = { "usr/local/sbin", "usr/local/bin", "usr/sbin",
					    "usr/bin",        "sbin",          "bin" };

	return first_executable("", dirs, ARRAY_LEN(dirs), name);
}

char *program_find_file(const char *name)
{
	return resolved(program_find(name));
}
