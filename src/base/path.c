#include "base/path.h"

#include "base/alloc.h"
#include "base/text.h"

char *path_join(const char *dir, const char *name)
{
	if (!*dir)
		return xstrdup(name);
	return xasprintf("%s%s%s", dir, text_ends_with(dir, "/") ? "" : "/",
			 name + strspn(name, "/"));
}

char *path_parent(const char *path)
{
	const char *slash = strrchr(path, '/');

	if (!slash)
		return xstrdup(".");
	return xstrndup(path, slash == path ? 1 : (size_t)(slash - path));
}

const char *path_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

const char *path_within(const char *path, const char *dir)
{
	const char *rest = text_after(path, dir);

	if (!rest || !*rest || text_ends_with(dir, "/"))
		return rest;
	return *rest == '/' ? rest + 1 : NULL;
}

bool path_is_plain(const char *path)
{
	for (;;) {
		size_t len = strcspn(path, "/");

		if (len <= 2 && strncmp(path, "..", len) == 0)
			return false;
		if (!path[len])
			return true;
		path += len + 1;
	}
}
