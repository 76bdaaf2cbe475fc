/* Compares a set's changes with what the host has now. */
#include "apply/intent.h"
#include "apply/review.h"
#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"

bool entry_same_content(const struct entry *one, const struct entry *other)
{
	if (one->type != other->type)
		return false;
	return (one->type != ENTRY_FILE && one->type != ENTRY_SYMLINK) ||
	       (one->size == other->size && memcmp(one->hash, other->hash, sizeof(one->hash)) == 0);
}

bool entry_same(const struct entry *one, const struct entry *other)
{
	return entry_same_content(one, other) &&
	       (one->type == ENTRY_ABSENT || one->type == ENTRY_SYMLINK ||
		one->mode == other->mode);
}

const char *change_action(const struct change *change)
{
	const struct entry *before = &change->before, *after = &change->after;

	if (before->type == ENTRY_ABSENT)
		return "added";
	if (after->type == ENTRY_ABSENT)
		return "removed";
	if (before->type != after->type)
		return "replaced";
	if (!entry_same_content(before, after))
		return "modified";
	return entry_same(before, after) ? "touched" : "mode";
}

mode_t change_mode(const struct change *change, mode_t umask)
{
	const struct entry *before = &change->before, *after = &change->after;
	mode_t allowed = ~(umask | S_IWOTH) | (before->type == after->type ? before->mode : 0);

	/* What its owner cannot read could not be compared again, by a resumed `apply` say. */
	return (after->mode & allowed) | (after->type == ENTRY_DIR ? S_IRUSR | S_IXUSR : S_IRUSR);
}

static bool is_present(const struct review *review, const struct change *change,
		       const struct entry *host)
{
	if (!entry_same_content(host, &change->after))
		return false;
	if (entry_same(host, &change->after) || host->mode == change_mode(change, review->umask))
		return true;
	/* Both sides made the same thing, under different umasks. */
	return !entry_same_content(&change->before, &change->after) &&
	       !((host->mode ^ change->after.mode) & S_IXUSR);
}

static const char *describe_conflict(const struct change *change, const struct entry *host)
{
	if (change->raced)
		return "changed on the host while the sandbox ran";
	if (host->type == ENTRY_ABSENT)
		return "removed on the host";
	return change->before.type == ENTRY_ABSENT ? "also made on the host"
						   : "changed on the host";
}

/* Yields 1 if the host's directory holds something that the set does not remove, else 0. */
static int is_occupied(const struct review *review, const char *path, struct err *err)
{
	AUTO(strv_free) struct strv names = { 0 };
	AUTO_CLOSE int fd = tree_open_dir(review->tree.fd, path);

	if (fd < 0)
		return err_sys(err, "cannot open %s", path);
	if (dir_list(fd, ".", &names, err) < 0)
		return err_wrap(err, "%s", path);
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *child = path_join(path, names.items[i]);
		const struct item *item = review_find(review, child);

		if (!item || item->state == ITEM_KEPT || item->state == ITEM_APPLIED)
			return 1;
	}
	return 0;
}

static bool has_directory(const struct review *review, const struct item *item)
{
	AUTO_FREE char *dir = tree_parent(item->change->path);

	return (item->parent && change_makes_dir(item->parent->change)) ||
	       tree_type(&review->tree, dir) == S_IFDIR;
}

/* For an entry that is still as the guest found it. */
static int check_surroundings(const struct review *review, struct item *item, struct err *err)
{
	const struct change *change = item->change;
	int occupied = change_removes_dir(change) ? is_occupied(review, change->path, err) : 0;

	if (occupied < 0)
		return occupied;
	if (occupied && change->after.type == ENTRY_ABSENT)
		item->state = ITEM_KEPT;
	else if (occupied)
		item->conflict = "a directory that still holds files of the host's";
	else if (change->before.type == ENTRY_ABSENT && !has_directory(review, item))
		item->conflict = "its directory is gone from the host";
	return 0;
}

static int compare(const struct review *review, struct item *item, bool resumed, struct err *err)
{
	const struct change *change = item->change;
	bool only_touched = entry_same(&change->before, &change->after);
	struct entry host;

	if (entry_look_up(review->tree.fd, change->path, &host, err) < 0)
		return err_result(err);
	/* No one call swaps a directory for a file, so an `apply` may have ended between two. */
	if (resumed && host.type == ENTRY_ABSENT && change->after.type != ENTRY_ABSENT &&
	    (change_makes_dir(change) || change_removes_dir(change)) && !change->raced &&
	    has_directory(review, item))
		return 0;
	if (entry_same(&host, &change->before) && !change->raced)
		return check_surroundings(review, item, err);
	if (is_present(review, change, &host) || (only_touched && item->implied))
		item->state = ITEM_PRESENT;
	else
		item->conflict = describe_conflict(change, &host);
	return 0;
}

int review_compare(struct review *review, unsigned lifted, struct err *err)
{
	bool resumed = intent_exists(&review->set);

	review->umask = umask(0);
	umask(review->umask);
	/* A directory's fate follows from that of its contents. */
	for (size_t i = review->set.change_count; i-- > 0;) {
		struct item *item = &review->items[i];

		if (item_is_due(item, lifted) && compare(review, item, resumed, err) < 0)
			return err_result(err);
		if (item->conflict)
			item->state = ITEM_CONFLICT;
	}
	return 0;
}
