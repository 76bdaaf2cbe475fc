#include "view/expose.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define LINKS_MAX 40 /* as in the kernel */

/* Appends each link that it follows to `links`: its path, then its text. */
static char *walk(const char *path, const char *avoided, struct strv *links)
{
	AUTO_FREE char *done = xstrdup("/");
	AUTO_FREE char *rest = xstrdup(path);

	for (const char *at = rest; *(at += strspn(at, "/"));) {
		AUTO_FREE char *name = xstrndup(at, strcspn(at, "/"));
		char text[PATH_MAX] = "";

		at += strlen(name);
		if (text_equal(name, "."))
			continue;

		AUTO_FREE char *next =
			text_equal(name, "..") ? path_parent(done) : path_join(done, name);

		if (avoided && path_within(next, avoided))
			return NULL;
		if (readlink(next, text, sizeof(text) - 1) < 0) {
			if (errno != EINVAL)
				return NULL;
			free(done);
			done = TAKE(next);
			continue;
		}
		if (links->len == 2 * LINKS_MAX)
			return NULL;
		strv_add_all(links, next, text);
		if (text[0] == '/')
			done[1] = '\0';

		AUTO_FREE char *before = rest;

		at = rest = xasprintf("%s%s", text, at);
	}
	return TAKE(done);
}

char *view_resolve(const struct view *view, const char *path)
{
	AUTO(strv_free) struct strv links = { 0 };

	return path[0] == '/' ? walk(path, view->workspace, &links) : NULL;
}

void view_add_links(struct view *view, const char *path)
{
	AUTO(strv_free) struct strv links = { 0 };
	AUTO_FREE char *real = walk(path, NULL, &links);

	for (size_t i = 0; real && i < links.len; i += 2)
		if (!view_tree_of(view, links.items[i]))
			view_add_tree(view, TREE_LINK, links.items[i], links.items[i + 1]);
}

void view_expose(struct view *view, enum tree_kind kind, const char *path)
{
	AUTO_FREE char *real = view_resolve(view, path);

	if (!real)
		return;
	if (!view_tree_of(view, real))
		view_add_tree(view, kind, real, NULL);
	if (!text_equal(real, path))
		view_add_links(view, path);
}

void dir_glob(const char *dir, const char *pattern, struct strv *matches)
{
	AUTO(buf_free) struct buf whole = { 0 };
	glob_t found;

	for (; *dir; dir++)
		buf_printf(&whole, strchr("*?[\\{}", *dir) ? "\\%c" : "%c", *dir);
	buf_printf(&whole, "/%s", pattern);
	if (glob(buf_text(&whole), GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0)
		strv_add_array(matches, (const char *const *)found.gl_pathv);
	globfree(&found);
}

void view_mask(struct view *view, const char *dir, const char *const *patterns)
{
	AUTO(strv_free) struct strv matches = { 0 };

	for (; *patterns; patterns++)
		dir_glob(dir, *patterns, &matches);
	for (size_t i = 0; i < matches.len; i++) {
		AUTO_FREE char *real = view_resolve(view, matches.items[i]);

		if (real && view_tree_of(view, real) && !strv_contains(&view->masks, real))
			strv_take(&view->masks, TAKE(real));
	}
}
