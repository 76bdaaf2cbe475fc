#include "view/live.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/sensitive.h"

#define NAMED_BY_SETTING "named by git's settings or a sensitive link"
#define LEAVING_LINK "link that leaves the workspace"

void live_rules_init(struct live_rules *rules, const struct view *view, int root_fd)
{
	*rules = (struct live_rules){ view, root_fd };
	for (size_t i = 0; i < view->marked.len; i++)
		map_put(&rules->marked, view->marked.items[i], rules);
	for (size_t i = 0; i < view->passed.len; i++)
		map_put(&rules->passed, view->passed.items[i], rules);
}

void live_rules_free(struct live_rules *rules)
{
	map_clear(&rules->marked, NULL);
	map_clear(&rules->passed, NULL);
}

bool live_is_writable(const struct view *view, const char *path)
{
	const struct view_tree *tree = view->live ? view_tree_of(view, path) : NULL;

	return tree && tree->kind >= TREE_GIT_DIR;
}

/* Relative to the workspace, and folded. A repository outside it counts as its .git. */
static char *fold(const struct view *view, const char *path)
{
	const char *relative = path_within(path, view->workspace);
	const struct view_tree *tree = view_tree_of(view, path);
	AUTO_FREE char *name = relative ? xstrdup(relative)
			       : tree   ? path_join(".git", path_within(path, tree->path))
					: xstrdup(".git/config");

	return sensitive_fold(name);
}

/* What follows the first component `name` and its slash; or NULL. */
static const char *after_component(const char *path, const char *name)
{
	for (const char *rest; path; path = strchr(path, '/'), path = path ? path + 1 : NULL)
		if ((rest = path_within(path, name)))
			return rest;
	return NULL;
}

/* Commits must be possible, so a git directory is writable but for what git obeys. */
static bool git_obeys(const char *in_git_dir)
{
	static const char *const names[] = { "hooks",     "config", "config.worktree",
					     "commondir", "gitdir", "alternates" };
	AUTO_FREE char *copy = xstrdup(in_git_dir);

	/* A branch may have any name. */
	for (char *rest = copy, *name; (name = strsep(&rest, "/")) && !text_equal(name, "refs");)
		for (size_t i = 0; i < ARRAY_LEN(names); i++)
			if (text_equal(name, names[i]))
				return true;
	return false;
}

static bool is_marked(const struct live_rules *rules, const char *folded)
{
	AUTO_FREE char *dir = xstrdup(folded);

	for (; *dir; *(strrchr(dir, '/') ?: dir) = '\0')
		if (map_get(&rules->marked, dir))
			return true;
	return false;
}

/* Packages ship their authors' settings, and host tools run all of a package anyway. */
static const char *kind_outside_packages(const char *folded)
{
	AUTO_FREE char *outer = xstrdup(folded);
	const char *inside =
		after_component(folded, "node_modules") ?: after_component(folded, "site-packages");

	if (inside)
		outer[inside - folded] = '\0';
	return sensitive_kind(outer);
}

static const char *why_by_name(const struct live_rules *rules, const char *folded, mode_t mode)
{
	const char *in_git_dir = after_component(folded, ".git");

	if (is_marked(rules, folded) || (S_ISLNK(mode) && map_get(&rules->passed, folded)))
		return NAMED_BY_SETTING;
	if (!in_git_dir)
		return kind_outside_packages(folded)
			       ?: S_ISLNK(mode) ? sensitive_parent_kind(folded)
						: NULL;
	if (S_ISLNK(mode) || git_obeys(in_git_dir) || (!*in_git_dir && !S_ISDIR(mode)))
		return SENSITIVE_GIT;

	AUTO_FREE char *git_dir = xstrndup(folded, (size_t)(in_git_dir - folded) - !!*in_git_dir);
	AUTO_FREE char *above = path_parent(git_dir);

	return kind_outside_packages(above);
}

/* One that cannot be looked for may be there. */
static bool has_part(const struct live_rules *rules, const char *path, const char *part)
{
	AUTO_FREE char *dir = path_parent(path);
	AUTO_FREE char *sibling = path_join(dir, part);
	AUTO_FREE char *name = sensitive_fold(path_name(path));
	struct stat st;

	return strcasecmp(name, part) == 0 ||
	       fstatat(rules->root_fd, sibling + 1, &st, AT_SYMLINK_NOFOLLOW) == 0 ||
	       (errno != ENOENT && errno != ENOTDIR);
}

/* git obeys a bare repository as soon as a shell's prompt runs it in there. */
static bool makes_repository(const struct live_rules *rules, const char *path, const char *folded,
			     const char *part)
{
	return text_equal(path_name(folded), part) && !after_component(folded, ".git") &&
	       has_part(rules, path, "HEAD") &&
	       (has_part(rules, path, "commondir") ||
		(has_part(rules, path, "objects") && has_part(rules, path, "refs")));
}

const char *live_why_guarded(const struct live_rules *rules, const char *path, mode_t mode)
{
	AUTO_FREE char *folded = fold(rules->view, path);

	return makes_repository(rules, path, folded, "head") ? SENSITIVE_GIT
							     : why_by_name(rules, folded, mode);
}

/* Also through the links that the host has. One that leads nowhere yet is judged by its text. */
static bool resolves_outside(const struct live_rules *rules, const char *relative)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH };
	AUTO_CLOSE int top_fd = open_beneath(rules->root_fd, rules->view->workspace + 1, O_PATH, 0);
	AUTO_CLOSE int fd =
		(int)syscall(SYS_openat2, top_fd, *relative ? relative : ".", &how, sizeof(how));

	return fd < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP;
}

/* With ".." only at the start of each, no chain of links can climb higher than its first does. */
static const char *why_link(const struct live_rules *rules, const char *path, const char *text)
{
	AUTO(strv_free) struct strv parts = { 0 };
	AUTO_FREE char *target = path_parent(path);
	bool descended = false;

	strv_split(&parts, text, "/");
	for (size_t i = 0; i < parts.len; i++) {
		bool climbs = text_equal(parts.items[i], "..");

		if (text_equal(parts.items[i], "."))
			continue;

		AUTO_FREE char *from = target;

		target = climbs ? path_parent(from) : path_join(from, parts.items[i]);
		if ((climbs && descended) || !path_within(target, rules->view->workspace))
			return LEAVING_LINK;
		descended = !climbs;
	}

	const char *relative = path_within(target, rules->view->workspace);

	if (text[0] == '/' || !relative || resolves_outside(rules, relative))
		return LEAVING_LINK;

	/* A host tool that writes to the link would write to its target. */
	AUTO_FREE char *folded = sensitive_fold(relative);

	return why_by_name(rules, folded, S_IFLNK) ? "link to a sensitive path" : NULL;
}

const char *live_why_forbidden(const struct live_rules *rules, const char *path, mode_t mode,
			       const char *link)
{
	return live_why_guarded(rules, path, mode) ?: link ? why_link(rules, path, link) : NULL;
}

bool live_completes_repository(const struct live_rules *rules, const char *path)
{
	AUTO_FREE char *folded = fold(rules->view, path);

	return makes_repository(rules, path, folded, "objects") ||
	       makes_repository(rules, path, folded, "refs") ||
	       makes_repository(rules, path, folded, "commondir");
}

bool live_is_in_git_dir(const struct live_rules *rules, const char *path)
{
	AUTO_FREE char *folded = fold(rules->view, path);

	return after_component(folded, ".git") != NULL;
}
