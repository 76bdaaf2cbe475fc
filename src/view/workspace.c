/*
 * Reads the pointers in a repository: `.git`, `commondir` and `alternates`. A workspace may be a
 * stranger's archive, whose pointers lead to the user's other repositories. So one that leaves the
 * workspace is followed only if its target, which the archive could not write, points back.
 */
#include "view/workspace.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "view/gitconfig.h"
#include "view/places.h"

#define POINTER_SIZE_MAX (64 * KIB)
#define ALTERNATES_MAX 32

void workspace_free(struct workspace *workspace)
{
	free(workspace->path);
	free(workspace->git_dir);
	free(workspace->common_dir);
	strv_free(&workspace->alternates);
	*workspace = (struct workspace){ 0 };
}

static bool read_in(const char *dir, const char *name, size_t limit, struct buf *out)
{
	AUTO_FREE char *path = path_join(dir, name);
	struct err ignored;

	return file_read(AT_FDCWD, path, limit, out, &ignored) == 0;
}

/* NULL if `path` leads nowhere. */
static char *resolve_from(const char *dir, const char *path)
{
	AUTO_FREE char *whole = path[0] == '/' ? xstrdup(path) : path_join(dir, path);

	return realpath(whole, NULL);
}

/* The path that follows `prefix` in the file `name` of `dir`, resolved; or NULL. */
static char *read_pointer(const char *dir, const char *name, const char *prefix)
{
	AUTO(buf_free) struct buf text = { 0 };
	const char *path = NULL;

	if (read_in(dir, name, POINTER_SIZE_MAX, &text))
		path = text_after(text_trim(buf_text(&text)), prefix);
	return path && *path ? resolve_from(dir, path) : NULL;
}

/* As a submodule's git directory does. */
static bool names_work_tree(const char *git_dir, const char *config, const char *top)
{
	AUTO(buf_free) struct buf text = { 0 };

	if (!read_in(git_dir, config, GITCONFIG_SIZE_MAX, &text))
		return false;

	AUTO_FREE char *value = gitconfig_get(buf_span(&text), "core", "worktree");
	AUTO_FREE char *named = value ? resolve_from(git_dir, value) : NULL;

	return named && text_equal(named, top);
}

static bool points_back(const char *git_dir, const char *top)
{
	AUTO_FREE char *named = read_pointer(git_dir, "gitdir", "");
	AUTO_FREE char *dot_git = path_join(top, ".git");

	return (named && text_equal(named, dot_git)) || names_work_tree(git_dir, "config", top) ||
	       names_work_tree(git_dir, "config.worktree", top);
}

/* A repository lists its linked worktrees by holding their git directories. */
static bool lists_worktree(const char *common_dir, const char *git_dir, const char *top)
{
	AUTO_FREE char *list = path_join(common_dir, "worktrees");
	AUTO_FREE char *parent = path_parent(git_dir);

	return text_equal(parent, list) && !path_within(git_dir, top);
}

/* The one of the two directories that may not be followed, or NULL. */
static const char *find_stranger(const struct places *places, const char *top, const char *git_dir,
				 const char *common_dir)
{
	AUTO_FREE char *objection = places_objection(places, common_dir);

	if (!path_within(git_dir, top) && !points_back(git_dir, top))
		return git_dir;
	if (path_within(common_dir, top))
		return path_within(git_dir, top) ? NULL : git_dir;
	if (objection ||
	    (!text_equal(common_dir, git_dir) && !lists_worktree(common_dir, git_dir, top)))
		return common_dir;
	return NULL;
}

static void add_alternates(struct workspace *workspace, const char *objects)
{
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(strv_free) struct strv lines = { 0 };
	struct strv *found = &workspace->alternates;

	if (read_in(objects, "info/alternates", POINTER_SIZE_MAX, &text))
		strv_split(&lines, buf_text(&text), "\r\n");
	for (size_t i = 0; i < lines.len && found->len < ALTERNATES_MAX; i++) {
		AUTO_FREE char *store = resolve_from(objects, lines.items[i]);

		if (!store || !dir_has(store, "pack") || strv_contains(found, store) ||
		    path_within(store, workspace->path) ||
		    path_within(store, workspace->common_dir))
			continue;
		strv_add(found, store);
		add_alternates(workspace, store);
	}
}

static void find_repository(const struct places *places, struct workspace *workspace,
			    struct strv *notices)
{
	const char *top = workspace->path;
	AUTO_FREE char *git_dir =
		read_pointer(top, ".git", "gitdir: ") ?: resolve_from(top, ".git");

	if (!git_dir || !dir_has(git_dir, "HEAD"))
		return;

	AUTO_FREE char *common_dir = read_pointer(git_dir, "commondir", "") ?: xstrdup(git_dir);
	AUTO_FREE char *objects = path_join(common_dir, "objects");
	const char *stranger = find_stranger(places, top, git_dir, common_dir);

	if (stranger && notices)
		strv_addf(notices,
			  "%s/.git leads to %s, which does not point back to it, so the sandbox "
			  "does not get it; if it is this project's repository, add --ro %s",
			  top, stranger, common_dir);
	if (stranger || !is_directory(objects))
		return;
	workspace->git_dir = TAKE(git_dir);
	workspace->common_dir = TAKE(common_dir);
	add_alternates(workspace, objects);
}

/* Somebody else's `.git` in a shared directory such as /tmp must not widen the workspace. */
static bool is_work_tree(const char *dir, uid_t start_owner)
{
	AUTO_FREE char *dot_git = path_join(dir, ".git");
	struct stat st;

	return lstat(dot_git, &st) == 0 && (st.st_uid == getuid() || st.st_uid == start_owner) &&
	       (!S_ISDIR(st.st_mode) || dir_has(dot_git, "HEAD"));
}

static char *enclosing_work_tree(const char *start, uid_t start_owner)
{
	AUTO_FREE char *dir = xstrdup(start);

	while (!is_work_tree(dir, start_owner)) {
		AUTO_FREE char *child = dir;

		dir = path_parent(child);
		if (text_equal(dir, child))
			return xstrdup(start);
	}
	return TAKE(dir);
}

int workspace_find(const char *given, struct workspace *workspace, struct strv *notices,
		   struct err *err)
{
	AUTO(places_free) struct places places = { 0 };
	AUTO_FREE char *start = realpath(given ?: ".", NULL);
	struct stat st;

	if (!start || stat(start, &st) < 0)
		return err_sys(err, "cannot use %s as the workspace",
			       given ?: "the current directory");
	if (!S_ISDIR(st.st_mode))
		return err_set(err, ENOTDIR, "the workspace %s is not a directory", start);
	if (places_find(&places, err) < 0)
		return err_result(err);

	AUTO_FREE char *top = given ? xstrdup(start) : enclosing_work_tree(start, st.st_uid);
	AUTO_FREE char *objection = places_objection(&places, top);

	if (objection)
		return err_set(err, EPERM,
			       "the workspace %s %s; change to a project's directory, or name one "
			       "with --workspace",
			       top, objection);
	*workspace = (struct workspace){ .path = TAKE(top) };
	find_repository(&places, workspace, notices);
	return 0;
}
