#include "view/live.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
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

	AUTO_FREE char *above = xstrndup(folded, (size_t)(strstr(folded, ".git") - folded));

	return kind_outside_packages(above);
}

static bool has_part(const struct live_rules *rules, const char *path, const char *part)
{
	AUTO_FREE char *dir = path_parent(path);
	AUTO_FREE char *sibling = path_join(dir, part);
	AUTO_FREE char *name = sensitive_fold(path_name(path));
	struct stat st;

	return strcasecmp(name, part) == 0 ||
	       fstatat(rules->root_fd, sibling + 1, &st, AT_SYMLINK_NOFOLLOW) == 0;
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

		link[MAX(len, 0)] = '\0';
		entry.link = link;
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

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
		return 0;
	if (fd < 0)
		return walk->visit(&(struct live_entry){ root_fd, dir + 1, dir }, walk->context,
				   err);
	for (ssize_t got; (got = getdents64(fd, batch, sizeof(batch))) > 0;)
		for (const char *at = batch; at < batch + got;) {
			const struct dirent64 *found = (const void *)at;

			if (path_is_plain(found->d_name) &&
			    visit_entry(walk, fd, dir, found, err) < 0)
				return err_result(err);
			at += found->d_reclen;
		}
	return 0;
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

struct stock {
	struct live_rules rules;
	struct view *view;
};

static int note(const struct live_entry *entry, void *context, struct err *err)
{
	struct stock *stock = context;

	if (!live_is_writable(stock->view, entry->path) || !entry->mode)
		return 0;
	if (!live_why_forbidden(&stock->rules, entry->path, entry->mode, entry->link))
		return 1;
	if (entry->link)
		strv_add_all(&stock->view->known_links, entry->path, entry->link);
	else
		strv_add(&stock->view->guarded, entry->path);
	return 0;
}

int live_take_stock(struct view *view, struct err *err)
{
	AUTO_CLOSE int root_fd = open("/", O_PATH | O_CLOEXEC);
	struct stock stock = { .view = view };

	live_rules_init(&stock.rules, view, root_fd);

	int r = live_walk_all(&stock.rules, note, &stock, err);

	live_rules_free(&stock.rules);
	return r;
}
