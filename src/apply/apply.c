#include "apply/apply.h"

#include <sys/file.h>

#include "apply/write.h"
#include "base/alloc.h"
#include "base/say.h"

void application_free(struct application *application)
{
	history_free(&application->history);
	review_free(&application->review);
}

/* Two at once could both find a file unchanged, and both replace it. */
static void await_turn(const struct review *review)
{
	if (flock(review->tree.fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
		return;
	say("waiting for another `cordon apply` in %s", review->set.workspace);
	flock(review->tree.fd, LOCK_EX);
}

int application_check(struct application *application, const char *sets_dir, const char *id,
		      enum set_access access, struct err *err)
{
	struct review *review = &application->review;

	if (set_open(sets_dir, id, access, &review->set, err) < 0 ||
	    tree_open(&review->set, &review->tree, err) < 0)
		return err_result(err);
	if (access == SET_OWN)
		await_turn(review);
	if ((access == SET_OWN && write_recover(&review->set, err) < 0) ||
	    tree_survey(&review->tree, err) < 0 || review_classify(review, err) < 0)
		return err_result(err);
	if (!application->skips_commits)
		history_check(review, application->lifted, &application->history);
	if (review_compare(review, application->lifted, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < review->set.change_count; i++)
		application->conflicts += review->items[i].state == ITEM_CONFLICT;
	return 0;
}

static const char *place_of(const struct commits *commits)
{
	return *commits->bundle->repository ? commits->bundle->repository : "the workspace";
}

static int refuse_faults(const struct history *history, struct err *err)
{
	for (size_t i = 0; i < history->len; i++)
		if (history->items[i].fault)
			return err_set(err, EBADMSG,
				       "nothing was applied, because the commits made in %s are "
				       "refused (--no-commits applies the files alone): %s",
				       place_of(&history->items[i]), history->items[i].fault);
	return 0;
}

/* What is applied first, a .gitignore say, must not lift the hold on the rest. */
static int save_holds(struct review *review, struct err *err)
{
	for (size_t i = 0; i < review->set.change_count; i++) {
		const struct item *item = &review->items[i];

		if (item->state != ITEM_APPLIED)
			review->progress.changes[i] = (item->ignored ? PROGRESS_IGNORED : 0) |
						      (item->sensitive ? PROGRESS_SENSITIVE : 0);
	}
	return progress_save(&review->set, &review->progress, err);
}

static int save_written(struct review *review, unsigned lifted, struct err *err)
{
	for (size_t i = 0; i < review->set.change_count; i++) {
		struct item *item = &review->items[i];

		if (item_is_due(item, lifted))
			item->state = ITEM_WRITTEN;
		if (item->state != ITEM_OPEN)
			review->progress.changes[i] |= PROGRESS_APPLIED;
	}
	return progress_save(&review->set, &review->progress, err);
}

static int write_commits(struct application *application, struct err *err)
{
	struct review *review = &application->review;

	for (size_t i = 0; i < application->history.len; i++) {
		struct commits *commits = &application->history.items[i];

		if (commits_apply(review, commits, application->lifted, err) < 0)
			return err_wrap(err, "cannot bring back the commits made in %s",
					place_of(commits));
		if (!commits->applied)
			continue;
		review->progress.bundles[i] |= PROGRESS_APPLIED;
		if (progress_save(&review->set, &review->progress, err) < 0)
			return err_result(err);
	}
	return 0;
}

int application_write(struct application *application, struct err *err)
{
	struct review *review = &application->review;
	bool begun = false;

	CHECK(application->conflicts == 0);
	if (refuse_faults(&application->history, err) < 0)
		return err_result(err);
	if (save_holds(review, err) == 0 &&
	    write_items(review, application->lifted, &begun, err) == 0 &&
	    save_written(review, application->lifted, err) == 0 &&
	    write_commits(application, err) == 0)
		return 0;
	return err_set(err, err->code, "%s; %s, and `cordon apply %s` %s", err->text,
		       begun ? "nothing is lost" : "nothing was changed", review->set.id,
		       begun ? "goes on from here" : "tries again");
}

int application_close(struct application *application, const char *sets_dir, struct err *err)
{
	struct review *review = &application->review;
	struct set_summary left = review_summary(review);
	AUTO_FREE char *id = xstrdup(review->set.id);

	if (left.pending || left.ignored) {
		set_note_pending(sets_dir, id, left.pending);
		return 0;
	}
	application_free(application);
	return set_remove(sets_dir, id, err);
}
