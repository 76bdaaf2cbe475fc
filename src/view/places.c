#include "view/places.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"

void places_free(struct places *places)
{
	free(places->home);
	for (size_t i = 0; i < DIR_COUNT; i++)
		free(places->cordon[i]);
	*places = (struct places){ 0 };
}

char *path_resolve(const char *path)
{
	char *real = realpath(path, NULL);

	if (real || !strchr(path + 1, '/'))
		return real ?: xstrdup(path);

	AUTO_FREE char *parent = path_parent(path);
	AUTO_FREE char *real_parent = path_resolve(parent);

	return *path_name(path) ? path_join(real_parent, path_name(path)) : TAKE(real_parent);
}

bool is_directory(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

bool dir_has(const char *dir, const char *name)
{
	AUTO_FREE char *path = path_join(dir, name);

	return file_exists(path);
}

int places_find(struct places *places, struct err *err)
{
	AUTO_FREE char *home = NULL;

	if (home_dir(&home, err) < 0)
		return err_result(err);
	places->home = path_resolve(home);
	for (enum cordon_dir kind = 0; kind < DIR_COUNT; kind++) {
		AUTO_FREE char *dir = NULL;

		if (cordon_dir(kind, &dir, err) < 0)
			return err_result(err);
		places->cordon[kind] = path_resolve(dir);
	}
	return 0;
}

const char *places_cordon_above(const struct places *places, const char *path)
{
	for (size_t i = 0; i < DIR_COUNT; i++)
		if (path_within(path, places->cordon[i]))
			return places->cordon[i];
	return NULL;
}

bool place_is_kernels(const char *path)
{
	return path_within(path, "/proc") || path_within(path, "/sys") || path_within(path, "/dev");
}

char *places_objection(const struct places *places, const char *path)
{
	const char *above = places_cordon_above(places, path);

	if (path_within(places->home, path))
		return xasprintf("holds your home directory, %s", places->home);
	for (size_t i = 0; i < DIR_COUNT; i++)
		if (path_within(places->cordon[i], path))
			return xasprintf("holds Cordon's own directory %s", places->cordon[i]);
	if (above)
		return xasprintf("lies in Cordon's own directory %s", above);
	if (place_is_kernels(path))
		return xstrdup("lies in /proc, /sys or /dev, of which a sandbox has its own");
	if (path_within("/etc", path) || path_within("/usr", path))
		return xstrdup("is a system directory");
	return NULL;
}
