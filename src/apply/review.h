/* A set beside its workspace: what each change is, what holds it back, and what is in its way. */
#pragma once

#include "apply/guard.h"
#include "apply/summary.h"
#include "changes/progress.h"

/* What `apply` holds back until the option of the same name is given. */
enum hold {
	HOLD_IGNORED = PROGRESS_IGNORED,
	HOLD_SENSITIVE = PROGRESS_SENSITIVE,
};

enum item_state {
	ITEM_OPEN,     /* still to be applied */
	ITEM_APPLIED,  /* by an earlier `apply` */
	ITEM_WRITTEN,  /* by this one */
	ITEM_PRESENT,  /* the host has it already */
	ITEM_KEPT,     /* a removed directory that still holds files of the host's */
	ITEM_CONFLICT, /* see `conflict` */
};

struct item {
	const struct change *change;
	struct item *parent; /* the change of its directory, if that is not applied yet */
	enum item_state state;
	bool ignored;
	size_t ignored_len;    /* of the highest ignored directory above it, with its slash; or 0 */
	bool implied;          /* a directory that changes only for the sake of what is in it */
	const char *sensitive; /* why, or NULL */
	const char *conflict;
	unsigned holds; /* its own, and those of what it cannot be applied without */
};

struct review {
	struct change_set set;
	struct progress
		progress; /* the marks for bundles include PROGRESS_IGNORED from the start */
	struct tree tree;
	struct guard guard;
	struct item *items; /* one for each of set.changes */
	mode_t umask;
};

/* Once `set` is open and `tree` surveyed. Hashes no file, and so finds no conflict. */
MUST_USE int review_classify(struct review *review, struct err *err);
/* Says that a commit has `path`, which is then no ignored output. Call review_settle() next. */
void review_track(struct review *review, const char *path);
void review_settle(struct review *review);
void review_free(struct review *review);

/* Compares with the host every open item that has no hold but those in `lifted`. */
MUST_USE int review_compare(struct review *review, unsigned lifted, struct err *err);

/* NULL if the path has no change. */
struct item *review_find(const struct review *review, const char *path);
struct set_summary review_summary(const struct review *review);

static inline bool item_is_left(const struct item *item)
{
	return item->state == ITEM_OPEN || item->state == ITEM_CONFLICT;
}

static inline bool item_is_due(const struct item *item, unsigned lifted)
{
	return item->state == ITEM_OPEN && !(item->holds & ~lifted);
}

static inline bool change_makes_dir(const struct change *change)
{
	return change->after.type == ENTRY_DIR && change->before.type != ENTRY_DIR;
}

static inline bool change_removes_dir(const struct change *change)
{
	return change->before.type == ENTRY_DIR && change->after.type != ENTRY_DIR;
}

/* "added", "removed", "replaced" (by another type), "modified", "mode" or "touched". */
const char *change_action(const struct change *change);
/* The permissions that the host's entry gets. */
mode_t change_mode(const struct change *change, mode_t umask);

/* Type and contents. */
bool entry_same_content(const struct entry *one, const struct entry *other);
/* And permissions; but never the time. */
bool entry_same(const struct entry *one, const struct entry *other);
