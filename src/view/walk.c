#include "view/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"

struct walk {
	live_visit *visit;
	void *context;
	struct strv pending; /* directories */
};

static int visit_entry(struct walk *walk, int dir_fd, const char *dir, const struct dirent64 *found,
		       struct err *err)
{
	AUTO_FREE char *path = path_join(dir, found->d_name);
	struct live_entry entry = { dir_fd, found->d_name, path, DTTOIF(found->d_type) };
	char link[PATH_MAX];
	struct stat st;

	if (found->d_type == DT_UNKNOWN &&
	    fstatat(dir_fd, entry.name, &st, AT_SYMLINK_NOFOLLOW) == 0)
		entry.mode = st.st_mode & S_IFMT;
	if (S_ISLNK(entry.mode)) {
		ssize_t len = readlinkat(dir_fd, entry.name, link, sizeof(link) - 1);

		if (len < 0 && errno == ENOENT)
			return 0;
		link[MAX(len, 0)] = '\0';
		/* A directory can be listed without being searchable. */
		entry.link = len < 0 ? "/" : link;
	}

	int r = walk->visit(&entry, walk->context, err);

	if (r > 0 && S_ISDIR(entry.mode))
		strv_take(&walk->pending, TAKE(path));
	return r;
}

static int visit_dir(struct walk *walk, int root_fd, const char *dir, struct err *err)
{
	AUTO_CLOSE int fd = open_beneath(root_fd, dir + 1, O_RDONLY | O_DIRECTORY, 0);
	_Alignas(struct dirent64) char batch[32 * KIB];
	ssize_t got = -1;

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
		return 0;
	while (fd >= 0 && (got = getdents64(fd, batch, sizeof(batch))) > 0)
		for (const char *at = batch; at < batch + got;) {
			const struct dirent64 *found = (const void *)at;

			if (path_is_plain(found->d_name) &&
			    visit_entry(walk, fd, dir, found, err) < 0)
				return err_result(err);
			at += found->d_reclen;
		}
	if (got == 0 || errno == ENOENT)
		return 0;
	return walk->visit(&(struct live_entry){ root_fd, dir + 1, dir }, walk->context, err);
}

int live_walk(int root_fd, const char *path, live_visit *visit, void *context, struct err *err)
{
	struct walk walk = { visit, context };
	int r = 0;

	strv_add(&walk.pending, path);
	for (size_t i = 0; r >= 0 && i < walk.pending.len; i++)
		r = visit_dir(&walk, root_fd, walk.pending.items[i], err);
	strv_free(&walk.pending);
	return MIN(r, 0);
}

int live_walk_all(const struct live_rules *rules, live_visit *visit, void *context, struct err *err)
{
	const struct view *view = rules->view;

	for (size_t i = 0; i < view->tree_count; i++)
		if (view->trees[i].kind >= TREE_GIT_DIR &&
		    live_walk(rules->root_fd, view->trees[i].path, visit, context, err) < 0)
			return err_result(err);
	return 0;
}
