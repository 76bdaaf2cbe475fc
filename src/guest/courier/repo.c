#include "guest/courier/repo.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

void repo_free(struct repo *repo)
{
	free(repo->work_tree);
	free(repo->inside.own);
	free(repo->inside.common);
	free(repo->host.own);
	free(repo->host.common);
	*repo = (struct repo){ 0 };
}

/* The same path in the upper or the lower directory of its overlay; NULL if it is in none. */
static char *in_layer(const struct courier *courier, const char *path, bool upper)
{
	/* Parents come first, so the last that holds it is the innermost. */
	for (size_t i = courier->layer_count; i-- > 0;) {
		const struct layer *layer = &courier->layers[i];
		const char *rest = path_within(path, layer->path);

		if (rest)
			return path_join(upper ? layer->upper_dir : layer->lower_dir, rest);
	}
	return NULL;
}

static bool holds(const char *dir, const char *name)
{
	AUTO_FREE char *path = dir ? path_join(dir, name) : NULL;

	return path && file_exists(path);
}

/* Where one of git's files that hold a path leads: gitrepository-layout(5). */
static char *follow(const char *dir, const char *name, const char *prefix)
{
	AUTO_FREE char *file = path_join(dir, name);
	AUTO(buf_free) struct buf text = { 0 };
	struct err ignored;

	if (file_read(AT_FDCWD, file, PATH_MAX, &text, &ignored) < 0)
		return NULL;

	const char *target = text_after(text_trim(buf_text(&text)), prefix);
	AUTO_FREE char *joined = target ? path_join(*target == '/' ? "" : dir, target) : NULL;

	return joined ? realpath(joined, NULL) : NULL;
}

bool repo_find(const struct courier *courier, const char *name, struct repo *repo)
{
	repo->work_tree = path_join(courier->workspace->path, name);

	AUTO_FREE char *dot_git = path_join(repo->work_tree, ".git");
	AUTO_FREE char *host_tree = path_join(courier->workspace->lower_dir, name);

	repo->inside.own = follow(repo->work_tree, ".git", "gitdir: ") ?: realpath(dot_git, NULL);
	if (!holds(repo->inside.own, "HEAD"))
		return false;
	repo->inside.common =
		follow(repo->inside.own, "commondir", "") ?: xstrdup(repo->inside.own);
	if (!holds(host_tree, ".git"))
		return true;

	AUTO_FREE char *own = in_layer(courier, repo->inside.own, false);
	AUTO_FREE char *common = in_layer(courier, repo->inside.common, false);

	/* The host's repository is in no overlay, so it is read-only. */
	if (!own || !common)
		return false;
	if (holds(own, "HEAD"))
		repo->host = (struct git_dirs){ TAKE(own), TAKE(common) };
	return true;
}

/* Git changes a ref by renaming a new file over it. Directories come and go for its locks. */
static void add_stamps(const char *dir, const char *name, struct buf *out)
{
	AUTO_FREE char *path = path_join(dir, name);
	AUTO(strv_free) struct strv names = { 0 };
	struct err ignored;
	struct stat st;

	if (lstat(path, &st) < 0)
		return;
	if (!S_ISDIR(st.st_mode)) {
		put_string(out, name);
		put_le64(out, st.st_ino);
		put_time(out, st.st_ctim);
	} else if (dir_list(AT_FDCWD, path, &names, &ignored) == 0) {
		for (size_t i = 0; i < names.len; i++)
			add_stamps(path, names.items[i], out);
	}
}

void repo_fingerprint(const struct courier *courier, const struct repo *repo, struct buf *out)
{
	static const char *const stores[] = { "HEAD", "packed-refs", "refs", "reftable" };
	const char *dirs[] = { repo->inside.own, repo->inside.common };

	for (size_t i = 0; i < (text_equal(dirs[0], dirs[1]) ? 1 : ARRAY_LEN(dirs)); i++) {
		AUTO_FREE char *upper = repo->host.own ? in_layer(courier, dirs[i], true) : NULL;

		for (size_t k = 0; k < ARRAY_LEN(stores); k++)
			add_stamps(upper ?: dirs[i], stores[k], out);
	}
}

bool repo_touched_submodules(const struct courier *courier, const struct repo *repo)
{
	AUTO_FREE char *upper = in_layer(courier, repo->inside.own, true);

	return holds(upper, "modules");
}

void repo_list_worktrees(const struct courier *courier, const struct repo *repo, struct strv *names)
{
	AUTO_FREE char *list = path_join(repo->inside.common, "worktrees");
	AUTO_FREE char *upper = in_layer(courier, list, true);
	AUTO(strv_free) struct strv used = { 0 };
	struct err ignored;

	if (!upper || dir_list(AT_FDCWD, upper, &used, &ignored) < 0)
		return;
	for (size_t i = 0; i < used.len; i++) {
		AUTO_FREE char *dir = path_join(list, used.items[i]);
		AUTO_FREE char *dot_git = follow(dir, "gitdir", "");
		AUTO_FREE char *tree = dot_git ? path_parent(dot_git) : NULL;
		const char *name = tree ? path_within(tree, courier->workspace->path) : NULL;

		if (name)
			strv_add(names, name);
	}
}
