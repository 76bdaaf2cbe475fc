#include "cli/staged.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/map.h"
#include "base/say.h"
#include "base/text.h"
#include "view/workspace.h"

void staged_free(struct staged *staged)
{
	free(staged->sets_dir);
	free(staged->workspace);
	strv_free(&staged->ids);
}

static int find_workspace(struct staged *staged, struct err *err)
{
	AUTO(workspace_free) struct workspace workspace = { 0 };

	if (workspace_find(staged->given, &workspace, NULL, err) < 0)
		return err_result(err);
	staged->workspace = TAKE(workspace.path);
	return 0;
}

static void take_id(const char *key, void *id, void *ids)
{
	strv_add(ids, id);
}

int staged_find(struct staged *staged, bool everywhere, struct err *err)
{
	AUTO(strv_free) struct strv all = { 0 };
	struct map by_age = { 0 };

	if ((!everywhere && find_workspace(staged, err) < 0) ||
	    sets_dir_find(&staged->sets_dir, err) < 0)
		return err_result(err);
	sets_sweep(staged->sets_dir);
	sets_expire(staged->sets_dir);
	if (sets_list(staged->sets_dir, &all, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < all.len; i++) {
		AUTO(set_close) struct change_set set = { 0 };
		struct err unreadable;
		int r = set_open(staged->sets_dir, all.items[i], SET_HEADER, &set, &unreadable);

		if (r < 0 && r != -ENOENT)
			say("%s", unreadable.text);
		if (r < 0 || set.empty ||
		    (!everywhere && !text_equal(set.workspace, staged->workspace)))
			continue;

		AUTO_FREE char *key = xasprintf("%020jd.%09ld %s", (intmax_t)set.flushed.tv_sec,
						set.flushed.tv_nsec, set.id);

		map_put(&by_age, key, all.items[i]);
	}
	map_each(&by_age, take_id, &staged->ids);
	map_clear(&by_age, NULL);
	return 0;
}

static int resolve_all(struct staged *staged, const struct strv *typed, struct err *err)
{
	if (sets_dir_find(&staged->sets_dir, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < typed->len; i++) {
		AUTO_FREE char *id = NULL;

		if (sets_resolve_id(staged->sets_dir, typed->items[i], &id, err) < 0)
			return err_set(err, err->code, "%s; `cordon diff --list` shows the sets",
				       err->text);
		if (!strv_contains(&staged->ids, id))
			strv_add(&staged->ids, id);
	}
	return 0;
}

bool staged_is_pending(const char *sets_dir, const char *id)
{
	struct set_summary summary;
	struct err unknown;

	if (set_is_expiring(sets_dir, id))
		return false;

	int r = set_summarize(sets_dir, id, &summary, &unknown);

	/* One that cannot be summed up may hold anything. */
	return r < 0 ? r != -ENOENT : summary.pending;
}

int staged_choose(struct staged *staged, const struct strv *typed, struct err *err)
{
	AUTO(strv_free) struct strv pending = { 0 };

	if (typed->len)
		return resolve_all(staged, typed, err);
	if (staged_find(staged, false, err) < 0)
		return err_result(err);
	if (staged->ids.len == 1)
		return 0;
	for (size_t i = 0; i < staged->ids.len; i++)
		if (staged_is_pending(staged->sets_dir, staged->ids.items[i]))
			strv_add(&pending, staged->ids.items[i]);

	AUTO_FREE char *names = strv_join(&pending, ", ");

	if (pending.len > 1)
		return err_set(err, EINVAL,
			       "%zu sets are pending in %s, so give an ID (`cordon diff --list` "
			       "describes them); oldest first: %s",
			       pending.len, staged->workspace, names);
	if (staged->ids.len == 0)
		say("no changes are staged for %s", staged->workspace);
	else if (pending.len == 0)
		say("nothing is pending in %s; %zu sets hold only ignored output, and need an ID "
		    "from `cordon diff --list`",
		    staged->workspace, staged->ids.len);
	staged->expiring = staged->ids.len - pending.len;
	strv_free(&staged->ids);
	strv_extend(&staged->ids, &pending);
	return 0;
}

char *staged_age(const struct change_set *set)
{
	intmax_t minutes = (time(NULL) - set->flushed.tv_sec) / 60, hours = minutes / 60;

	if (minutes < 1)
		return xstrdup("just now");
	if (hours < 1)
		return xasprintf("%jdm ago", minutes);
	return hours < 48 ? xasprintf("%jdh ago", hours) : xasprintf("%jdd ago", hours / 24);
}

json_t *staged_json(const struct change_set *set, const struct set_summary *summary)
{
	json_t *object = json_pack("{ss ss}", "kind", "set", "id", set->id);
	char flushed[64] = "";
	struct tm utc;

	if (gmtime_r(&set->flushed.tv_sec, &utc))
		strftime(flushed, sizeof(flushed), "%Y-%m-%dT%H:%M:%SZ", &utc);
	json_set_text(object, "workspace", set->workspace);
	json_set_text(object, "tier", set->tier);
	json_set_text(object, "from", set->from);
	json_set_text(object, "flushed", flushed);
	json_object_update_new(object, json_pack("{sb sb}", "running", set_is_live(set), "complete",
						 set->complete));
	if (summary)
		json_object_update_new(
			object, json_pack("{sb sI sI sI sI}", "pending", summary->pending,
					  "changed", (json_int_t)summary->changed, "sensitive",
					  (json_int_t)summary->sensitive, "ignored",
					  (json_int_t)summary->ignored, "repositories",
					  (json_int_t)summary->repositories));
	return object;
}

static const char *state_of(const struct change_set *set, const struct set_summary *summary)
{
	if (set_is_live(set))
		return "running";
	if (!summary)
		return "unusable";
	if (!summary->pending)
		return "expiring";
	return set->complete ? "pending" : "incomplete";
}

static void list_one(const struct staged *staged, const struct change_set *set, bool json)
{
	struct set_summary summary;
	struct err fault;
	const struct set_summary *known =
		set_summarize(staged->sets_dir, set->id, &summary, &fault) == 0 ? &summary : NULL;
	AUTO_FREE char *text = known ? set_summary_text(known) : xstrdup(fault.text);
	AUTO_FREE char *age = staged_age(set);

	if (json) {
		json_t *object = staged_json(set, known);

		json_set_text(object, "error", known ? NULL : text);
		show_json(object);
	} else {
		show("%-12s  %-8s  %-10s  %s%s%s", set->id, age, state_of(set, known),
		     staged->workspace ? "" : set->workspace, staged->workspace ? "" : ": ", text);
	}
}

void staged_list(const struct staged *staged, bool json)
{
	if (staged->ids.len == 0)
		say("no changes are staged for %s", staged->workspace ?: "any workspace");
	else if (!json)
		show("%-12s  %-8s  %-10s  %s", "ID", "STAGED", "STATE", "HOLDS");
	for (size_t i = 0; i < staged->ids.len; i++) {
		AUTO(set_close) struct change_set set = { 0 };
		struct err gone;

		if (set_open(staged->sets_dir, staged->ids.items[i], SET_HEADER, &set, &gone) == 0)
			list_one(staged, &set, json);
	}
}
