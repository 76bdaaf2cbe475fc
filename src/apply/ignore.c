/* Reads a guest's .gitignore files. The precedence is that of gitignore(5). */
#include "apply/ignore.h"

#include "base/alloc.h"
#include "base/path.h"
#include "policy/glob.h"

/*
 * Every path meets every pattern above it, so a guest's are bounded. A file past the bound is not
 * heeded, which shows more as ordinary changes and so hides nothing.
 */
#define GUEST_RULES_MAX (64 * KIB) /* from the top of a repository down to any one directory */
#define GUEST_RULES_TOTAL_MAX (16 * MIB)
#define GUEST_WORK_MAX GIB /* the bytes of those rules, summed over the paths that meet them */

enum side {
	HOST,
	GUEST,
	SIDE_COUNT,
};

struct dir {
	struct dir *parent; /* NULL at the top of a repository, where the rules start afresh */
	struct dir *top;
	size_t prefix_len; /* of the paths in it */
	struct globs rules[SIDE_COUNT];
	bool guest_differs; /* if not, the host's rules serve both */
	size_t guest_bytes;
	bool excluded[SIDE_COUNT];
	struct repository *repository; /* at the top only */
};

static void dir_free(void *pointer)
{
	struct dir *dir = pointer;

	globs_free(&dir->rules[HOST]);
	globs_free(&dir->rules[GUEST]);
	free(dir);
}

void ignore_free(struct ignore *ignore)
{
	map_clear(&ignore->dirs, dir_free);
}

static bool is_excluded(struct ignore *ignore, const struct dir *dir, enum side side,
			const char *path, bool is_dir)
{
	const struct dir *top = dir->top;

	if (dir->excluded[side])
		return true;
	if (side == GUEST && (ignore->guest_work += dir->guest_bytes) > GUEST_WORK_MAX)
		return false;
	for (; dir; dir = dir->parent) {
		enum glob_verdict verdict =
			globs_test(&dir->rules[dir->guest_differs ? side : HOST],
				   path + dir->prefix_len, is_dir);

		if (verdict != GLOB_NONE)
			return verdict == GLOB_MATCH;
	}
	return top->repository &&
	       globs_test(&top->repository->excludes, path + top->prefix_len, is_dir) == GLOB_MATCH;
}

static void load_rules(struct ignore *ignore, struct dir *dir, const char *path)
{
	const struct tree *tree = ignore->tree;
	AUTO_FREE char *file = path_join(path, ".gitignore");
	AUTO(buf_free) struct buf text = { 0 };
	const struct change *change = set_find(tree->set, file);
	struct err unusable;

	if (tree_type(tree, file) == S_IFREG && tree_read(tree, file, HOST_RULES_MAX, &text) == 0)
		globs_add_file(&dir->rules[HOST], buf_span(&text));
	buf_clear(&text);
	dir->guest_differs = change;
	if (!change || change->after.type != ENTRY_FILE ||
	    ignore->guest_bytes > GUEST_RULES_TOTAL_MAX ||
	    set_read_content(tree->set, change->content, GUEST_RULES_MAX - dir->guest_bytes, &text,
			     &unusable) < 0)
		return;
	globs_add_file(&dir->rules[GUEST], buf_span(&text));
	dir->guest_bytes += text.len;
	ignore->guest_bytes += text.len;
}

static struct dir *find_dir(struct ignore *ignore, const char *path)
{
	struct dir *dir = map_get(&ignore->dirs, path);

	if (dir)
		return dir;
	dir = xcalloc(1, sizeof(*dir));
	map_put(&ignore->dirs, path, dir);
	dir->top = dir;
	dir->prefix_len = *path ? strlen(path) + 1 : 0;
	dir->repository = map_get(&ignore->tree->repositories, path);
	if (dir->repository && !ignore->failed)
		ignore->failed = repository_load_rules(dir->repository, &ignore->failure) < 0;
	if (!dir->repository && *path) {
		AUTO_FREE char *above = tree_parent(path);

		dir->parent = find_dir(ignore, above);
		dir->top = dir->parent->top;
		dir->guest_bytes = dir->parent->guest_bytes;
		for (enum side side = HOST; side < SIDE_COUNT; side++)
			dir->excluded[side] = is_excluded(ignore, dir->parent, side, path, true);
	}
	if (!dir->excluded[HOST] || !dir->excluded[GUEST])
		load_rules(ignore, dir, path);
	return dir;
}

int ignore_test(struct ignore *ignore, const char *path, bool is_dir, struct err *err)
{
	AUTO_FREE char *above = tree_parent(path);
	struct dir *dir = find_dir(ignore, above), *top = dir->top;
	bool by_host = is_excluded(ignore, dir, HOST, path, is_dir);

	if (ignore->failed) {
		*err = ignore->failure;
		return err_result(err);
	}
	if (!by_host && !is_excluded(ignore, dir, GUEST, path, is_dir))
		return 0;
	/* Without an index, a guest's rule must not turn edits of the user's files into output. */
	if (!top->repository)
		return by_host || !tree_type(ignore->tree, path);
	return !map_get(&top->repository->tracked, path + top->prefix_len);
}

size_t ignore_top_len(struct ignore *ignore, const char *path)
{
	size_t len = 0;

	for (struct dir *dir = find_dir(ignore, path); dir; dir = dir->parent)
		if (dir->excluded[HOST] || dir->excluded[GUEST])
			len = dir->prefix_len;
	return len;
}
