/* Reads a guest's paths. */
#include "apply/guard.h"

#include "apply/route.h"
#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/sensitive.h"
#include "view/git.h"

#define LEAVING_LINK "link that leaves the workspace"
#define REDIRECTING_LINK "link that redirects another"
#define LINK_TARGET "target of a sensitive link"

/* What makes git take a directory for a repository, and what it then obeys. */
static const char *const git_dir_parts[] = { "HEAD", "objects", "refs", "commondir" };
static const char *const git_dir_orders[] = { "config",    "config.worktree", "hooks",
					      "commondir", "modules",         "worktrees" };

void guard_free(struct guard *guard)
{
	map_clear(&guard->whole, NULL);
	map_clear(&guard->passed, NULL);
	map_clear(&guard->aliases, free);
	map_clear(&guard->parts, NULL);
	strv_free(&guard->heads);
}

static void mark(struct map *map, const char *path, const char *why)
{
	AUTO_FREE char *folded = sensitive_fold(path);

	map_put(map, folded, (void *)why);
}

static void mark_all(struct map *map, const struct strv *paths, const char *why)
{
	for (size_t i = 0; i < paths->len; i++)
		mark(map, paths->items[i], why);
}

/* Marks what `absolute` leads to, and the way there. */
static void mark_route(struct guard *guard, const char *absolute, const char *why)
{
	AUTO(route_free) struct route route = { .to_the_end = true };

	if (!absolute)
		return;
	route_follow(guard->tree, "/", absolute, &route);
	mark_all(&guard->passed, &route.passed, why);
	mark_all(&guard->whole, &route.ends, why);
}

/* A hook is often a link to a script in the work tree. */
static void mark_hooks(struct guard *guard, const char *dir)
{
	AUTO(strv_free) struct strv names = { 0 };
	struct err absent;

	mark_route(guard, dir, SENSITIVE_GIT);
	if (!dir || dir_list(AT_FDCWD, dir, &names, &absent) < 0)
		return;
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *hook = path_join(dir, names.items[i]);

		mark_route(guard, hook, SENSITIVE_GIT);
	}
}

static void mark_setting(struct guard *guard, const char *top, const struct setting *setting)
{
	bool includes = text_after(setting->key, "include");
	AUTO_FREE char *beside = path_parent(setting->origin);
	AUTO_FREE char *path = git_setting_path(setting->value, includes ? beside : top);

	if (text_equal(setting->key, "core.hookspath"))
		mark_hooks(guard, path);
	else if (includes ||
		 (text_equal(setting->key, "core.fsmonitor") && strchr(setting->value, '/')))
		mark_route(guard, path, SENSITIVE_GIT);
}

static void mark_repository(const char *dir, void *value, void *context)
{
	const struct repository *repository = value;
	AUTO_FREE char *hooks = path_join(repository->at.common_dir, "hooks");
	AUTO_FREE char *config = path_join(repository->at.common_dir, "config");

	/* A `.git` file can name a directory of the work tree, whose files a set can change. */
	mark_route(context, repository->at.git_dir, SENSITIVE_GIT);
	mark_route(context, repository->at.common_dir, SENSITIVE_GIT);
	mark_route(context, config, SENSITIVE_GIT);
	mark_hooks(context, hooks);
	for (size_t i = 0; i < repository->setting_count; i++)
		mark_setting(context, repository->at.path, &repository->settings[i]);
}

static void note_part(struct guard *guard, const char *path)
{
	AUTO_FREE char *name = sensitive_fold(path_name(path));

	for (size_t i = 0; i < ARRAY_LEN(git_dir_parts); i++)
		if (strcasecmp(name, git_dir_parts[i]) == 0)
			mark(&guard->parts, path, "");
	if (text_equal(name, "head"))
		strv_take(&guard->heads, tree_parent(path));
}

static bool has_part(const struct guard *guard, const char *dir, const char *name, bool staged_too)
{
	AUTO_FREE char *path = path_join(dir, name);
	AUTO_FREE char *folded = sensitive_fold(path);

	return (staged_too && map_get(&guard->parts, folded)) || tree_type(guard->tree, path);
}

static bool is_git_dir(const struct guard *guard, const char *dir, bool staged_too)
{
	return has_part(guard, dir, "HEAD", staged_too) &&
	       (has_part(guard, dir, "commondir", staged_too) ||
		(has_part(guard, dir, "objects", staged_too) &&
		 has_part(guard, dir, "refs", staged_too)));
}

static void mark_names(struct guard *guard, const char *dir, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *path = path_join(dir, names[i]);

		mark(&guard->whole, path, SENSITIVE_GIT);
	}
}

/* git obeys a bare repository as soon as a shell's prompt runs it in there. */
static void mark_bare(struct guard *guard, const struct strv *dirs)
{
	for (size_t i = 0; i < dirs->len; i++) {
		const char *dir = dirs->items[i];

		if (!is_git_dir(guard, dir, true))
			continue;
		mark_names(guard, dir, git_dir_orders, ARRAY_LEN(git_dir_orders));
		/* Its configuration may have come earlier, when it was nothing but a file. */
		if (!is_git_dir(guard, dir, false))
			mark_names(guard, dir, git_dir_parts, ARRAY_LEN(git_dir_parts));
	}
}

static const char *test_alias(const struct guard *guard, const char *dir, const char *rest)
{
	const char *alias = map_get(&guard->aliases, dir);
	AUTO_FREE char *path = alias ? path_join(alias, rest) : NULL;

	return path ? sensitive_kind(path) : NULL;
}

static const char *test_folded(const struct guard *guard, const char *folded)
{
	AUTO_FREE char *dir = xstrdup(folded);
	const char *why = sensitive_kind(folded) ?: map_get(&guard->whole, folded);

	while (!why && *dir) {
		char *slash = strrchr(dir, '/');

		*(slash ?: dir) = '\0';
		why = map_get(&guard->whole, dir)
			      ?: test_alias(guard, dir,
					    slash ? folded + (slash - dir) + 1 : folded);
	}
	return why;
}

static bool climbs_midway(const char *text)
{
	while (text_after(text, "../"))
		text += strlen("../");
	return strstr(text, "/..");
}

/* For a host link that is not sensitive itself, but gives its target a meaning. */
static void mark_ordinary_link(struct guard *guard, const char *path)
{
	AUTO(route_free) struct route route = { .to_the_end = true };
	AUTO_FREE char *folded = sensitive_fold(path);
	AUTO_FREE char *text = tree_read_link(guard->tree, path);
	const char *why = sensitive_parent_kind(folded);

	if (!text || (!why && !climbs_midway(text)))
		return;
	route_follow(guard->tree, guard->tree->set->workspace, path, &route);
	mark_all(&guard->passed, why ? &route.passed : &route.left, why ?: REDIRECTING_LINK);
	for (size_t i = 0; why && i < route.ends.len; i++) {
		AUTO_FREE char *end = sensitive_fold(route.ends.items[i]);

		free(map_put(&guard->aliases, end, xstrdup(path_name(folded))));
	}
}

static void mark_link_targets(struct guard *guard)
{
	const struct strv *links = &guard->tree->links;
	AUTO_FREE bool *followed = xcalloc(links->len + 1, sizeof(bool));

	/* A target may be a directory that holds further links. */
	for (size_t known = SIZE_MAX; known != guard->whole.len;) {
		known = guard->whole.len;
		for (size_t i = 0; i < links->len; i++) {
			AUTO_FREE char *folded = sensitive_fold(links->items[i]);

			if (followed[i] || !test_folded(guard, folded))
				continue;

			AUTO_FREE char *path =
				path_join(guard->tree->set->workspace, links->items[i]);

			followed[i] = true;
			mark_route(guard, path, LINK_TARGET);
		}
	}
}

void guard_make(const struct tree *tree, struct guard *guard)
{
	guard->tree = tree;
	map_each(&tree->repositories, mark_repository, guard);
	if (tree->enclosing)
		mark_repository(NULL, tree->enclosing, guard);
	for (size_t i = 0; i < tree->set->change_count; i++)
		if (tree->set->changes[i].after.type != ENTRY_ABSENT)
			note_part(guard, tree->set->changes[i].path);
	mark_bare(guard, &tree->heads);
	mark_bare(guard, &guard->heads);
	for (size_t i = 0; i < tree->links.len; i++)
		mark_ordinary_link(guard, tree->links.items[i]);
	mark_link_targets(guard);
}

void guard_add_paths(struct guard *guard, const struct strv *paths)
{
	for (size_t i = 0; i < paths->len; i++) {
		AUTO_FREE char *path = xstrdup(paths->items[i]);

		for (; *path; *(strrchr(path, '/') ?: path) = '\0')
			note_part(guard, path);
	}
	mark_bare(guard, &guard->tree->heads);
	mark_bare(guard, &guard->heads);
}

const char *guard_test(const struct guard *guard, const char *path, const char *link, bool was_link)
{
	AUTO_FREE char *folded = sensitive_fold(path);
	const char *why = test_folded(guard, folded);

	if (!why && (link || was_link))
		why = sensitive_parent_kind(folded) ?: map_get(&guard->passed, folded);
	if (!why && link && route_leaves(guard->tree, path, link))
		why = LEAVING_LINK;
	return why;
}
