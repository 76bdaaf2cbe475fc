/* Reads a guest's link texts. */
#include "apply/route.h"

#include <limits.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/sensitive.h"

/* Components, over all branches. This also ends a loop. */
#define STEPS_MAX 256

void route_free(struct route *route)
{
	strv_free(&route->passed);
	strv_free(&route->left);
	strv_free(&route->ends);
}

char *route_staged_link(const struct change_set *set, const struct change *change)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct err unreadable;

	if (!change || change->after.type != ENTRY_SYMLINK)
		return NULL;
	/* One that cannot be read may lead anywhere. */
	if (set_read_content(set, change->content, PATH_MAX, &text, &unreadable) < 0)
		return xstrdup("/");
	return buf_take_text(&text);
}

static const char *inside(const struct tree *tree, const char *absolute)
{
	return path_within(absolute, tree->set->workspace);
}

static void note(const struct tree *tree, struct strv *list, const char *absolute)
{
	if (inside(tree, absolute))
		strv_add(list, inside(tree, absolute));
}

static bool will_be_dir(const struct tree *tree, const char *path)
{
	const struct change *change = set_find(tree->set, path);

	return change ? change->after.type == ENTRY_DIR : tree_type(tree, path) == S_IFDIR;
}

static char *read_outside(const char *absolute)
{
	char text[PATH_MAX];
	ssize_t len = readlink(absolute, text, sizeof(text));

	return len < 0 ? NULL : xstrndup(text, (size_t)len);
}

static void branch(const struct tree *tree, const char *dir, const char *link, const char *rest,
		   struct route *route)
{
	AUTO_FREE char *text = link ? xasprintf("%s/%s", link, rest ?: "") : NULL;

	if (text && strlen(text) > (size_t)2 * PATH_MAX)
		route->leaves = true;
	else if (text)
		route_follow(tree, dir, text, route);
}

/* Follows the links that `next` may be. False if it is certain to be one. */
static bool pass(const struct tree *tree, const char *dir, const char *next, const char *rest,
		 struct route *route)
{
	const char *path = inside(tree, next);
	const struct change *change = path ? set_find(tree->set, path) : NULL;
	AUTO_FREE char *host = path ? tree_read_link(tree, path) : read_outside(next);
	AUTO_FREE char *staged = route_staged_link(tree->set, change);
	AUTO_FREE char *name = sensitive_fold(path_name(next));

	route->leaves |= text_equal(name, ".git");
	note(tree, &route->passed, next);
	branch(tree, dir, host, rest, route);
	branch(tree, dir, staged, rest, route);
	return !host || (change && !staged);
}

void route_follow(const struct tree *tree, const char *dir, const char *text, struct route *route)
{
	AUTO_FREE char *at = xstrdup(text[0] == '/' ? "/" : dir);
	AUTO_FREE char *copy = xstrdup(text);
	size_t descents = 0;

	for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
		route->leaves |= !inside(tree, at);
		if (!*name || text_equal(name, "."))
			continue;
		route->leaves |= ++route->steps > STEPS_MAX;
		if (route->steps > STEPS_MAX || (route->leaves && !route->to_the_end))
			return;

		AUTO_FREE char *from = TAKE(at);

		if (!text_equal(name, "..")) {
			descents++;
			at = path_join(from, name);
			if (!pass(tree, from, at, rest, route))
				return;
			continue;
		}
		/* What is no directory now may become a link, which would move the rest. */
		if (descents > 0 && inside(tree, from)) {
			descents--;
			note(tree, &route->left, from);
			route->leaves |= !will_be_dir(tree, inside(tree, from));
		}
		at = path_parent(from);
	}
	route->leaves |= !inside(tree, at);
	note(tree, &route->ends, at);
}

bool route_leaves(const struct tree *tree, const char *path, const char *text)
{
	AUTO(route_free) struct route route = { 0 };
	AUTO_FREE char *whole = path_join(tree->set->workspace, path);
	AUTO_FREE char *dir = path_parent(whole);

	route_follow(tree, dir, text, &route);
	return route.leaves;
}
