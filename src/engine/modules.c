#include "engine/modules.h"

#include "base/alloc.h"
#include "base/child.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"

#define LIST_MAX (16 * MIB)
#define MODULE_MAX (64 * MIB)
#define DEPENDENCY_DEPTH_MAX 16

static const char *const needed[] = { "virtio_mmio", "virtio_console", "virtio_blk",
				      "ext4",        "fuse",           "overlay" };

/* Both lists have a line such as kernel/fs/fuse/fuse.ko for each driver. */
struct catalogue {
	const char *dir;
	struct buf built_in, loadable;
};

static void catalogue_free(struct catalogue *catalogue)
{
	buf_free(&catalogue->built_in);
	buf_free(&catalogue->loadable);
}

static int catalogue_read(struct catalogue *catalogue, struct err *err)
{
	AUTO_FREE char *built_in = path_join(catalogue->dir, "modules.builtin");
	AUTO_FREE char *loadable = path_join(catalogue->dir, "modules.order");

	if (file_read(AT_FDCWD, built_in, LIST_MAX, &catalogue->built_in, err) < 0)
		return err_result(err);
	return file_read(AT_FDCWD, loadable, LIST_MAX, &catalogue->loadable, err);
}

static char *listed_path(struct buf *list, const char *name)
{
	AUTO_FREE char *ending = xasprintf("/%s.ko\n", name);
	const char *text = buf_text(list);
	const char *found = strstr(text, ending), *start = found;

	if (!found)
		return NULL;
	while (start > text && start[-1] != '\n')
		start--;
	return xstrndup(start, (size_t)(found - start) + strlen(ending) - 1);
}

/* Yields NULL in `path` for a driver that is built in. */
static int catalogue_find(struct catalogue *catalogue, const char *name, char **path,
			  struct err *err)
{
	AUTO_FREE char *built_in = listed_path(&catalogue->built_in, name);
	AUTO_FREE char *loadable = built_in ? NULL : listed_path(&catalogue->loadable, name);

	if (!built_in && !loadable)
		return err_set(err, ENOENT, "%s has no driver %s", catalogue->dir, name);
	*path = loadable ? path_join(catalogue->dir, loadable) : NULL;
	return 0;
}

int modules_check(const char *dir, struct err *err)
{
	AUTO(catalogue_free) struct catalogue catalogue = { dir };

	if (catalogue_read(&catalogue, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < ARRAY_LEN(needed); i++) {
		AUTO_FREE char *path = NULL;

		if (catalogue_find(&catalogue, needed[i], &path, err) < 0)
			return err_result(err);
	}
	return 0;
}

static int decompress(const char *tool, const char *path, struct buf *image, struct err *err)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(capture_free) struct capture capture = { .limit = MODULE_MAX };
	AUTO_FREE char *program = program_find(tool);

	if (!program)
		return err_set(err, ENOENT, "%s is needed to read %s; install it", tool, path);
	strv_add_all(&launch.argv, program, "-dc", path);
	if (child_run(&launch, NULL, &capture, err) < 0 || capture_check(&capture, tool, err) < 0)
		return err_result(err);
	buf_add(image, capture.out.data, capture.out.len);
	return 0;
}

static int read_module(const char *path, struct buf *image, struct err *err)
{
	static const char *const formats[][2] = { { "xz", "xz" },
						  { "zst", "zstd" },
						  { "gz", "gzip" } };

	for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
		AUTO_FREE char *compressed = xasprintf("%s.%s", path, formats[i][0]);

		if (file_exists(compressed))
			return decompress(formats[i][1], compressed, image, err);
	}
	return file_read(AT_FDCWD, path, MODULE_MAX, image, err);
}

/* The .modinfo section is KEY=VALUE strings, one after another. */
static void dependencies_of(struct buf *image, struct strv *names)
{
	static const char key[] = "\0depends=";
	const char *found = memmem(buf_text(image), image->len, key, sizeof(key) - 1);

	if (found)
		strv_split(names, found + sizeof(key) - 1, ",");
}

static int add_module(struct catalogue *catalogue, const char *name, int depth,
		      struct modules *modules, struct err *err)
{
	AUTO(buf_free) struct buf image = { 0 };
	AUTO(strv_free) struct strv dependencies = { 0 };
	AUTO_FREE char *path = NULL;

	for (size_t i = 0; i < modules->len; i++)
		if (text_equal(modules->items[i].name, name))
			return 0;
	if (depth > DEPENDENCY_DEPTH_MAX)
		return err_set(err, ELOOP, "the driver %s depends on itself", name);
	if (catalogue_find(catalogue, name, &path, err) < 0 ||
	    (path && read_module(path, &image, err) < 0))
		return err_result(err);
	if (!path)
		return 0;
	dependencies_of(&image, &dependencies);
	for (size_t i = 0; i < dependencies.len; i++)
		if (add_module(catalogue, dependencies.items[i], depth + 1, modules, err) < 0)
			return err_result(err);
	*ARRAY_PUSH(modules->items, modules->len) = (struct module){ xstrdup(name), image };
	image = (struct buf){ 0 };
	return 0;
}

int modules_load(const char *dir, const char *extra, struct modules *modules, struct err *err)
{
	AUTO(catalogue_free) struct catalogue catalogue = { dir };

	if (catalogue_read(&catalogue, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < ARRAY_LEN(needed); i++)
		if (add_module(&catalogue, needed[i], 0, modules, err) < 0)
			return err_result(err);
	/* Only images need it, so a kernel may lack it. */
	AUTO_FREE char *squashfs = listed_path(&catalogue.loadable, "squashfs");

	if (squashfs && add_module(&catalogue, "squashfs", 0, modules, err) < 0)
		return err_result(err);
	return extra ? add_module(&catalogue, extra, 0, modules, err) : 0;
}

void modules_free(struct modules *modules)
{
	for (size_t i = 0; i < modules->len; i++) {
		free(modules->items[i].name);
		buf_free(&modules->items[i].image);
	}
	free(modules->items);
	*modules = (struct modules){ 0 };
}
