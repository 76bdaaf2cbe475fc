#include "client/live_plan.h"

#include "apply/guard.h"
#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/sensitive.h"
#include "view/stock.h"

/* To `apply` all of a git directory is sensitive. Here commits go straight into it. */
static void unmark(struct guard *guard, const char *git_dir)
{
	const char *relative = path_within(git_dir, guard->tree->set->workspace);
	AUTO_FREE char *folded = relative ? sensitive_fold(relative) : NULL;

	if (folded && (text_equal(path_name(folded), ".git") || strstr(folded, ".git/modules/")))
		map_remove(&guard->whole, folded);
}

static void unmark_repository(const char *top, void *value, void *context)
{
	const struct repository *repository = value;

	unmark(context, repository->at.git_dir);
	unmark(context, repository->at.common_dir);
}

static void list(const char *key, void *value, void *context)
{
	strv_add(context, key);
}

int live_plan(struct view *view, struct err *err)
{
	const struct change_set nothing = { .workspace = view->workspace };
	AUTO(tree_free) struct tree tree = { 0 };
	AUTO(guard_free) struct guard guard = { 0 };

	if (tree_open(&nothing, &tree, err) < 0 || tree_survey(&tree, err) < 0)
		return err_result(err);
	guard_make(&tree, &guard);
	map_each(&tree.repositories, unmark_repository, &guard);
	map_each(&guard.whole, list, &view->marked);
	map_each(&guard.passed, list, &view->passed);
	return live_take_stock(view, err);
}
