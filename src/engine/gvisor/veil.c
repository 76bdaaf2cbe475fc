#include "engine/gvisor/veil.h"

#include <fts.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "view/gitconfig.h"
#include "view/secrets.h"

/* What one tree holds, by the paths that the guest would use. */
struct search {
	struct strv hidden, configs;
};

static void search_free(struct search *search)
{
	strv_free(&search->hidden);
	strv_free(&search->configs);
}

/* Whether the tree may hold secrets, and is not searched as part of another. */
static bool is_searched(const struct view *view, const struct view_tree *tree)
{
	AUTO_FREE char *parent = path_parent(tree->path);
	const struct view_tree *outer = view_tree_of(view, parent);

	return view->hide_secrets && tree->kind >= TREE_GIT_DIR &&
	       (!outer || outer->kind < TREE_GIT_DIR);
}

static int search_tree(const struct view *view, const char *top, const char *tree,
		       struct search *search, struct err *err)
{
	AUTO_FREE char *start = xasprintf("%s%s", top, tree);
	FTS *walk =
		fts_open((char *[]){ start, NULL }, FTS_PHYSICAL | FTS_NOSTAT | FTS_NOCHDIR, NULL);
	AUTO(secrets_free) struct secrets secrets;
	FTSENT *entry;

	secrets_init(&secrets, view);
	if (!walk)
		return err_sys(err, "cannot search %s for secrets", tree);
	while ((errno = 0, entry = fts_read(walk))) {
		const char *path = entry->fts_path + strlen(top);
		int kind = entry->fts_info;

		if (kind == FTS_DP || (kind == FTS_NS && entry->fts_errno == ENOENT))
			continue;

		/* What cannot be searched may hold anything. */
		bool unknown =
			kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS || kind == FTS_DC;
		enum secrecy secrecy =
			unknown ? SECRECY_HIDDEN : secrets_judge(&secrets, path, kind == FTS_D);

		if (secrecy == SECRECY_NONE)
			continue;
		strv_add(secrecy == SECRECY_HIDDEN ? &search->hidden : &search->configs, path);
		fts_set(walk, entry, FTS_SKIP);
	}

	int r = errno ? err_sys(err, "cannot search %s for secrets", tree) : 0;

	fts_close(walk);
	return r;
}

/* Yields whether it held a credential. One that cannot be read is shown empty. */
static bool read_config(const char *path, struct buf *shown)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct err unreadable;

	if (file_read(AT_FDCWD, path, GITCONFIG_SIZE_MAX, &text, &unreadable) < 0 ||
	    secrets_scrub(buf_span(&text), shown))
		return true;
	buf_add(shown, text.data, text.len);
	return false;
}

int veil_find_secret(const struct view *view, char **path, struct err *err)
{
	AUTO(search_free) struct search search = { 0 };

	for (size_t i = 0; i < view->tree_count; i++)
		if (is_searched(view, &view->trees[i]) &&
		    search_tree(view, "", view->trees[i].path, &search, err) < 0)
			return err_result(err);
	for (size_t i = 0; i < search.configs.len; i++) {
		AUTO(buf_free) struct buf shown = { 0 };

		if (read_config(search.configs.items[i], &shown))
			strv_add(&search.hidden, search.configs.items[i]);
	}
	*path = search.hidden.len ? xstrdup(search.hidden.items[0]) : NULL;
	return 0;
}

/* An overlay shows the mode and times of its top layer. `name` and all above it get the host's. */
static int copy_status(const char *real, const char *layer, const char *name)
{
	AUTO_FREE char *from = path_join(real, name);
	AUTO_FREE char *to = path_join(layer, name);
	AUTO_FREE char *parent = path_parent(name);
	struct stat st;

	if (stat(from, &st) == 0 &&
	    (chmod(to, st.st_mode & ALLPERMS) < 0 ||
	     utimensat(AT_FDCWD, to, (struct timespec[]){ st.st_atim, st.st_mtim }, 0) < 0))
		return -1;
	return text_equal(name, ".") ? 0 : copy_status(real, layer, parent);
}

/* Even a clean configuration is shown from a copy: the host may write a token into it later. */
static int cover(const char *real, const char *layer, const char *name, bool is_config,
		 struct err *err)
{
	AUTO_FREE char *from = path_join(real, name);
	AUTO_FREE char *to = path_join(layer, name);
	AUTO_FREE char *parent = path_parent(name);
	AUTO_FREE char *dir = path_parent(to);
	AUTO(buf_free) struct buf shown = { 0 };
	struct stat st;

	/* A link leads to something that is judged by its own name. */
	if (is_config && lstat(from, &st) == 0 && !S_ISREG(st.st_mode))
		return 0;
	if (is_config)
		read_config(from, &shown);
	if (dir_make_all(AT_FDCWD, dir, 0755, err) < 0 ||
	    (is_config && file_write(AT_FDCWD, to, buf_span(&shown), 0600, err) < 0))
		return err_result(err);
	/* To an overlay, the device 0:0 means that there is no such file. */
	if ((!is_config && mknod(to, S_IFCHR, 0) < 0) ||
	    copy_status(real, layer, is_config ? name : parent) < 0)
		return err_sys(err, "cannot hide %s", name);
	return 0;
}

static int veil_tree(const struct view *view, const char *top, const char *tree, const char *layer,
		     struct err *err)
{
	AUTO(search_free) struct search search = { 0 };
	AUTO_FREE char *real = xasprintf("%s%s", top, tree);
	/* A link stands in for the real path, whose commas and colons would be read as syntax. */
	AUTO_FREE char *link = xasprintf("%s.real", layer);
	AUTO_FREE char *options = xasprintf("lowerdir=%s:%s,userxattr,xino=on", layer, link);

	if (search_tree(view, top, tree, &search, err) < 0)
		return err_result(err);
	if (strv_contains(&search.hidden, tree))
		return err_set(err, EACCES, "cannot search %s for secrets", tree);
	for (size_t i = 0; i < search.hidden.len; i++)
		if (cover(real, layer, path_within(search.hidden.items[i], tree), false, err) < 0)
			return err_result(err);
	for (size_t i = 0; i < search.configs.len; i++)
		if (cover(real, layer, path_within(search.configs.items[i], tree), true, err) < 0)
			return err_result(err);
	if (file_exists(layer) &&
	    (symlink(real, link) < 0 ||
	     mount("overlay", real, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options) < 0))
		return err_sys(err, "cannot hide the secrets in %s", tree);
	return 0;
}

int veil_lay(const struct view *view, const char *top, const char *store, struct err *err)
{
	for (size_t i = 0; i < view->tree_count; i++) {
		AUTO_FREE char *layer = xasprintf("%s/%zu", store, i);

		if (is_searched(view, &view->trees[i]) &&
		    veil_tree(view, top, view->trees[i].path, layer, err) < 0)
			return err_result(err);
	}
	return 0;
}
