#include "engine/kernel.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/modules.h"

void kernel_free(struct kernel *kernel)
{
	free(kernel->image);
	free(kernel->modules);
	free(kernel->release);
	*kernel = (struct kernel){ 0 };
}

/* Debian's place, then Fedora's and Arch's. */
static char *readable_image(const char *root, const char *modules, const char *release)
{
	AUTO_FREE char *in_boot = xasprintf("%s/boot/vmlinuz-%s", root, release);
	AUTO_FREE char *with_modules = path_join(modules, "vmlinuz");

	if (access(in_boot, R_OK) == 0)
		return TAKE(in_boot);
	return access(with_modules, R_OK) == 0 ? TAKE(with_modules) : NULL;
}

static int newest_first(const void *a, const void *b)
{
	return strverscmp(*(char *const *)b, *(char *const *)a);
}

static bool find_in(const char *root, const char *place, struct kernel *kernel)
{
	AUTO_FREE char *dir = xasprintf("%s%s", root, place);
	AUTO(strv_free) struct strv releases = { 0 };
	struct err unfit;

	if (dir_list(AT_FDCWD, dir, &releases, &unfit) < 0 || releases.len == 0)
		return false;
	qsort(releases.items, releases.len, sizeof(char *), newest_first);
	for (size_t i = 0; i < releases.len; i++) {
		AUTO_FREE char *modules = path_join(dir, releases.items[i]);
		AUTO_FREE char *image = readable_image(root, modules, releases.items[i]);

		if (image && modules_check(modules, &unfit) == 0) {
			*kernel = (struct kernel){ TAKE(image), TAKE(modules),
						   xstrdup(releases.items[i]) };
			return true;
		}
	}
	return false;
}

int kernel_find_under(const char *root, struct kernel *kernel, struct err *err)
{
	if (find_in(root, "/lib/modules", kernel) || find_in(root, "/usr/lib/modules", kernel))
		return 0;
	return err_set(err, ENOENT,
		       "%s/boot has no readable kernel with the drivers that a guest needs", root);
}

/* Beside the image, or where a package that put the image in boot/ would have put them. */
static char *guess_modules(const char *image)
{
	const char *release = text_after(path_name(image), "vmlinuz-") ?: "?";
	AUTO_FREE char *dir = path_parent(image);
	AUTO(strv_free) struct strv guesses = { 0 };

	strv_add(&guesses, dir);
	strv_addf(&guesses, "%s/../lib/modules/%s", dir, release);
	strv_addf(&guesses, "%s/../usr/lib/modules/%s", dir, release);
	for (size_t i = 0; i < guesses.len; i++) {
		AUTO_FREE char *list = path_join(guesses.items[i], "modules.builtin");

		if (file_exists(list))
			return realpath(guesses.items[i], NULL);
	}
	return NULL;
}

static int find_configured(const struct policy *policy, struct kernel *kernel, struct err *err)
{
	AUTO_FREE char *image = realpath(policy->kernel, NULL);

	if (!image || access(image, R_OK) < 0)
		return err_set(err, EINVAL, "cannot read %s, which engines.qemu.kernel names: %s",
			       policy->kernel, strerror(errno));

	AUTO_FREE char *modules =
		policy->kernel_modules ? xstrdup(policy->kernel_modules) : guess_modules(image);

	if (modules && modules_check(modules, err) < 0)
		return err_set(err, EINVAL, "%s, which engines.qemu.kernel names, is unfit: %s",
			       policy->kernel, err->text);
	kernel->release = xstrdup(path_name(modules ?: image));
	kernel->image = TAKE(image);
	kernel->modules = TAKE(modules);
	kernel->origin = "configured";
	return 0;
}

int kernel_find_local(const struct policy *policy, struct kernel *kernel, struct err *err)
{
	if (policy->kernel)
		return find_configured(policy, kernel, err);
	if (kernel_find_under("", kernel, err) < 0)
		return err_result(err);
	kernel->origin = "installed";
	return 0;
}
