/* Where each component is. identify.c says what it is. */
#include "patches/inventory.h"

#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "engine/fetch.h"
#include "patches/packages.h"

void inventory_add_program(struct components *found, const struct project *project,
			   const char *path)
{
	*ARRAY_PUSH(found->items, found->len) =
		(struct component){ xstrdup(project->name), project->role, project, xstrdup(path) };
}

static void add_kernel(struct components *found, const char *name, const char *image,
		       const char *release)
{
	*ARRAY_PUSH(found->items, found->len) =
		(struct component){ xstrdup(name), ROLE_KERNEL, project_named("linux"),
				    xstrdup(image), xstrdup(release) };
}

void inventory_add_guest_kernel(struct components *found, const char *image, const char *release)
{
	add_kernel(found, GUEST_KERNEL, image, release);
}

void inventory_add_host_kernel(struct components *found)
{
	struct utsname host;

	CHECK(uname(&host) == 0);

	AUTO_FREE char *image = xasprintf("/boot/vmlinuz-%s", host.release);

	add_kernel(found, HOST_KERNEL, image, host.release);
}

static char *locate(const struct policy *policy, const struct project *project)
{
	const char *configured = text_equal(project->name, "qemu")          ? policy->qemu
				 : text_equal(project->name, "runsc")       ? policy->runsc
				 : text_equal(project->name, "firecracker") ? policy->firecracker
									    : NULL;

	return configured ? realpath(configured, NULL) : program_find_file(project->program);
}

static void add_programs(const struct policy *policy, enum component_role role,
			 struct components *found)
{
	for (const struct project *project = projects; project->name; project++) {
		AUTO_FREE char *path = project->role == role ? locate(policy, project) : NULL;

		if (path)
			inventory_add_program(found, project, path);
	}
}

/* Cordon's own programs, and the engines. */
static void list_programs(const struct components *found, struct strv *paths)
{
	AUTO_FREE char *helper = NULL;
	AUTO(strv_free) struct strv names = { 0 };
	char *self = realpath("/proc/self/exe", NULL);
	struct err ignored;

	if (self)
		strv_take(paths, self);
	for (size_t i = 0; i < found->len; i++)
		if (found->items[i].role == ROLE_ENGINE)
			strv_add(paths, found->items[i].path);
	if (program_helper("cordon-gateway", &helper, &ignored) < 0)
		return;

	AUTO_FREE char *dir = path_parent(helper);

	(void)!dir_list(AT_FDCWD, dir, &names, &ignored);
	for (size_t i = 0; i < names.len; i++)
		if (text_after(names.items[i], "cordon-") && !strchr(names.items[i], '.'))
			strv_take(paths, path_join(dir, names.items[i]));
}

static void add_libraries(struct components *found)
{
	AUTO(strv_free) struct strv argv = { 0 };
	AUTO(strv_free) struct strv lines = { 0 };
	AUTO(strv_free) struct strv paths = { 0 };
	AUTO(buf_free) struct buf out = { 0 };

	strv_add(&argv, "ldd");
	list_programs(found, &argv);
	/* It fails for a static program, and goes on to the others. */
	tool_output(&argv, &out);
	strv_split(&lines, buf_text(&out), "\n");
	for (size_t i = 0; i < lines.len; i++) {
		/* "libc.so.6 => /lib/libc.so.6 (0x7f...)" */
		char *arrow = strstr(lines.items[i], " => /"), *end = strrchr(lines.items[i], ' ');

		if (!arrow || end < arrow + strlen(" => /"))
			continue;
		*end = '\0';

		AUTO_FREE char *path = realpath(arrow + strlen(" => "), NULL);

		if (path && !strv_contains(&paths, path))
			strv_add(&paths, path);
	}
	strv_sort(&paths);
	for (size_t i = 0; i < paths.len; i++)
		*ARRAY_PUSH(found->items, found->len) =
			(struct component){ xstrdup(path_name(paths.items[i])), ROLE_LIBRARY,
					    .path = xstrdup(paths.items[i]) };
}

/* One source package often makes several libraries. */
static void drop_repeats(struct components *found)
{
	AUTO(strv_free) struct strv seen = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < found->len; i++) {
		struct component *component = &found->items[i];
		AUTO_FREE char *key = xasprintf("%s %s", component->name, component->version ?: "");

		if (strv_contains(&seen, key)) {
			component_free(component);
			continue;
		}
		strv_add(&seen, key);
		found->items[kept++] = *component;
	}
	found->len = kept;
}

void inventory_take(const struct policy *policy, bool with_libraries, struct components *found)
{
	AUTO(kernel_free) struct kernel kernel = { 0 };
	struct err none;
	int r = kernel_find_local(policy, &kernel, &none);

	add_programs(policy, ROLE_ENGINE, found);
	if (r == 0 || (r == -ENOENT && kernel_find_fetched(&kernel, &none) == 0))
		inventory_add_guest_kernel(found, kernel.image, kernel.release);
	inventory_add_host_kernel(found);
	add_programs(policy, ROLE_RUNTIME, found);
	if (with_libraries)
		add_libraries(found);
	inventory_identify(found);
	drop_repeats(found);
}
