#include "view/serve.h"

#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "jail/jail.h"

#define SERVER_MEMORY_MAX (2 * GIB)

static const struct filter filter_files = { .calls = { calls_read_files } };

static bool is_planned(const struct jail *jail, const char *path)
{
	for (size_t i = 0; i < jail->mount_count; i++)
		if (text_equal(jail->mounts[i].target, path))
			return true;
	return false;
}

static void mount_view(const struct view *view, struct jail *jail)
{
	for (size_t i = 0; i < view->tree_count; i++) {
		const struct view_tree *tree = &view->trees[i];

		if (!is_planned(jail, tree->path))
			jail_mount(jail, tree->kind == TREE_LINK ? JAIL_SYMLINK : JAIL_READ,
				   tree->target ?: tree->path, tree->path);
	}
	for (size_t i = 0; i < view->masks.len; i++)
		if (!strv_contains(&view->spared, view->masks.items[i]))
			jail_mount(jail, JAIL_MASK, NULL, view->masks.items[i]);
}

int view_serve(const struct view *view, int fuse_fd, int errors_fd, struct child *server,
	       struct err *err)
{
	AUTO(jail_free)
	struct jail jail = {
		.filter = &filter_files,
		.memory_limit = SERVER_MEMORY_MAX,
		.uid = view->reader_uid,
		.gid = view->reader_gid,
	};
	AUTO(buf_free) struct buf bytes = { 0 };

	view_put(&bytes, view);

	AUTO_CLOSE int view_fd = memory_file(buf_span(&bytes));

	if (view_fd < 0)
		return err_sys(err, "cannot hand the view to the file server");
	if (jail_add_helper(&jail, "cordon-files", err) < 0)
		return err_result(err);
	mount_view(view, &jail);
	launch_pass_fd(&jail.launch, fuse_fd, STDIN_FILENO);
	launch_pass_fd(&jail.launch, errors_fd, STDERR_FILENO);
	launch_pass_fd(&jail.launch, view_fd, FILES_VIEW_FD);
	return jail_start(&jail, server, err);
}
