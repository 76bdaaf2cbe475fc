/* Sorts a guest's changes into ordinary, ignored and sensitive ones. */
#include "apply/review.h"

#include <sys/stat.h>

#include "apply/ignore.h"
#include "apply/route.h"
#include "base/alloc.h"

void review_free(struct review *review)
{
	free(review->items);
	guard_free(&review->guard);
	tree_free(&review->tree);
	progress_free(&review->progress);
	set_close(&review->set);
	*review = (struct review){ 0 };
}

struct item *review_find(const struct review *review, const char *path)
{
	const struct change *change = set_find(&review->set, path);

	return change ? &review->items[change - review->set.changes] : NULL;
}

static int classify(struct review *review, struct ignore *ignore, size_t index, struct err *err)
{
	const struct change *change = &review->set.changes[index];
	const struct entry *entry = change->after.type ? &change->after : &change->before;
	struct item *item = &review->items[index];
	uint8_t marks = review->progress.changes[index];

	item->change = change;
	if (marks & PROGRESS_APPLIED) {
		item->state = ITEM_APPLIED;
		return 0;
	}

	AUTO_FREE char *dir = tree_parent(change->path);
	AUTO_FREE char *link = route_staged_link(&review->set, change);
	struct item *parent = review_find(review, dir);
	int ignored = ignore_test(ignore, change->path, entry->type == ENTRY_DIR, err);

	if (ignored < 0)
		return ignored;
	item->parent = parent && parent->state == ITEM_OPEN ? parent : NULL;
	item->ignored = ignored || (marks & PROGRESS_IGNORED);
	item->ignored_len = ignore_top_len(ignore, dir);
	item->implied = entry->type == ENTRY_DIR && entry_same(&change->before, &change->after);
	item->sensitive = guard_test(&review->guard, change->path, link,
				     change->before.type == ENTRY_SYMLINK);
	if (!item->sensitive && (marks & PROGRESS_SENSITIVE))
		item->sensitive = "held back earlier";
	return 0;
}

static bool only_comes_or_goes(const struct change *change)
{
	return change->before.type == ENTRY_ABSENT || change->after.type == ENTRY_ABSENT;
}

/* A directory that comes or goes is ignored output exactly if all that is in it is. */
static void settle_directories(struct review *review)
{
	for (size_t i = review->set.change_count; i-- > 0;) {
		struct item *item = &review->items[i], *parent = item->parent;

		if (!parent || parent->change->before.type == parent->change->after.type)
			continue;
		if (only_comes_or_goes(parent->change) && !parent->implied)
			parent->implied = parent->ignored = true;
		parent->ignored &= item->ignored;
	}
}

/* Nothing is made without its directory, and no directory is removed before its contents. */
static void spread_holds(struct review *review)
{
	for (size_t i = 0; i < review->set.change_count; i++) {
		struct item *item = &review->items[i];

		item->holds = (item->ignored ? HOLD_IGNORED : 0U) |
			      (item->sensitive ? HOLD_SENSITIVE : 0U);
		if (item->parent && change_makes_dir(item->parent->change))
			item->holds |= item->parent->holds;
	}
	for (size_t i = review->set.change_count; i-- > 0;) {
		struct item *item = &review->items[i];

		if (item->parent && change_removes_dir(item->parent->change))
			item->parent->holds |= item->holds;
	}
}

/* A build tool's clone in an ignored directory is output too. One that the host has is not. */
static int classify_bundle(struct review *review, struct ignore *ignore, size_t index,
			   struct err *err)
{
	const char *path = review->set.bundles[index].repository;
	int ignored = 0;

	if (*path && !map_get(&review->tree.repositories, path))
		ignored = ignore_test(ignore, path, true, err);
	if (ignored > 0)
		review->progress.bundles[index] |= PROGRESS_IGNORED;
	return MIN(ignored, 0);
}

void review_track(struct review *review, const char *path)
{
	for (struct item *item = review_find(review, path); item; item = item->parent)
		item->ignored = false;
}

void review_settle(struct review *review)
{
	settle_directories(review);
	spread_holds(review);
}

int review_classify(struct review *review, struct err *err)
{
	AUTO(ignore_free) struct ignore ignore = { .tree = &review->tree };
	const struct change_set *set = &review->set;

	if (progress_load(set, &review->progress, err) < 0)
		return err_result(err);
	guard_make(&review->tree, &review->guard);
	review->items = xcalloc(set->change_count + 1, sizeof(*review->items));
	for (size_t i = 0; i < set->change_count; i++)
		if (classify(review, &ignore, i, err) < 0)
			return err_result(err);
	for (size_t i = 0; i < set->bundle_count; i++)
		if (classify_bundle(review, &ignore, i, err) < 0)
			return err_result(err);
	review_settle(review);
	return 0;
}

struct set_summary review_summary(const struct review *review)
{
	struct set_summary summary = { .complete = review->set.complete };

	for (size_t i = 0; i < review->set.change_count; i++) {
		const struct item *item = &review->items[i];

		if (item->implied || !item_is_left(item))
			continue;
		summary.ignored += item->ignored;
		summary.changed += !item->ignored;
		summary.sensitive += !item->ignored && (item->holds & HOLD_SENSITIVE);
	}
	for (size_t i = 0; i < review->set.bundle_count; i++) {
		uint8_t marks = review->progress.bundles[i];

		summary.ignored += marks == PROGRESS_IGNORED;
		summary.repositories += marks == 0;
	}
	summary.pending = summary.changed > 0 || summary.repositories > 0;
	return summary;
}
