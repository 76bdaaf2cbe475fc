#include "apply/summary.h"

#include <inttypes.h>
#include <unistd.h>

#include "apply/review.h"
#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"

/* An empty file in the set's directory, as old as the set has been without anything pending. */
static char *expiry_mark(const char *sets_dir, const char *id)
{
	return xasprintf("%s/%s/expiring", sets_dir, id);
}

void set_note_pending(const char *sets_dir, const char *id, bool pending)
{
	AUTO_FREE char *mark = expiry_mark(sets_dir, id);
	/* If this fails the set is only kept for longer, and looked at more often. */
	AUTO_CLOSE int fd = pending ? -1 : open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (pending)
		unlink(mark);
}

int set_summarize(const char *sets_dir, const char *id, struct set_summary *summary,
		  struct err *err)
{
	AUTO(set_close) struct change_set header = { 0 };
	AUTO(review_free) struct review review = { 0 };

	if (set_open(sets_dir, id, SET_HEADER, &header, err) < 0)
		return err_result(err);

	/* Asked first: a sandbox that ends after we have read its set may have added to it. */
	bool live = set_is_live(&header);

	if (set_open(sets_dir, id, SET_READ, &review.set, err) < 0 ||
	    tree_open(&review.set, &review.tree, err) < 0 || tree_survey(&review.tree, err) < 0 ||
	    review_classify(&review, err) < 0)
		return err_result(err);
	*summary = review_summary(&review);
	if (!live)
		set_note_pending(sets_dir, id, summary->pending);
	return 0;
}

char *set_summary_text(const struct set_summary *summary)
{
	AUTO(strv_free) struct strv parts = { 0 };
	AUTO_FREE char *sensitive = xasprintf(" (%" PRIu64 " sensitive)", summary->sensitive);

	if (summary->changed)
		strv_addf(&parts, "%" PRIu64 " changed path%s%s", summary->changed,
			  summary->changed == 1 ? "" : "s", summary->sensitive ? sensitive : "");
	if (summary->repositories)
		strv_addf(&parts, "commits in %" PRIu32 " repositor%s", summary->repositories,
			  summary->repositories == 1 ? "y" : "ies");
	if (summary->ignored)
		strv_addf(&parts, "%" PRIu64 " ignored path%s", summary->ignored,
			  summary->ignored == 1 ? "" : "s");
	return parts.len ? strv_join(&parts, ", ") : xstrdup("nothing");
}

bool set_is_expiring(const char *sets_dir, const char *id)
{
	AUTO_FREE char *mark = expiry_mark(sets_dir, id);

	return file_exists(mark);
}

/* The host's rules may have changed in the week, so that what was output is now work. */
static bool is_spent(const char *sets_dir, const char *id)
{
	AUTO(set_close) struct change_set header = { 0 };
	struct set_summary summary;
	struct err err;

	if (set_open(sets_dir, id, SET_HEADER, &header, &err) < 0)
		return false;
	return !file_exists(header.workspace) ||
	       (set_summarize(sets_dir, id, &summary, &err) == 0 && !summary.pending);
}

void sets_expire(const char *sets_dir)
{
	AUTO(strv_free) struct strv ids = { 0 };
	size_t tried = 0;
	struct err err;

	if (sets_list(sets_dir, &ids, &err) < 0)
		return;
	for (size_t i = 0; i < ids.len && tried < SET_EXPIRY_BATCH; i++) {
		AUTO_FREE char *mark = expiry_mark(sets_dir, ids.items[i]);
		struct stat st;

		if (stat(mark, &st) < 0 || time(NULL) - st.st_mtime < SET_EXPIRY_S)
			continue;
		tried++;
		/* One that stays must not use up every later sweep. */
		if (!is_spent(sets_dir, ids.items[i]) ||
		    set_remove(sets_dir, ids.items[i], &err) < 0)
			utimensat(AT_FDCWD, mark, NULL, 0);
	}
}
