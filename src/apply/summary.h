/* A set in a few numbers, and the end of the sets that nobody is waiting for. */
#pragma once

#include <time.h>

#include "base/err.h"

/* How long a set with nothing but ignored output is kept. */
#define SET_EXPIRY_S (7 * 24 * 60 * 60)
/* How many sets one sweep removes at most, so that no command waits long for it. */
#define SET_EXPIRY_BATCH 8

/* Of what has not been applied yet. A directory counts only where nothing in it does. */
struct set_summary {
	uint64_t changed;      /* paths, ignored output aside */
	uint64_t sensitive;    /* how many of those are sensitive */
	uint64_t ignored;      /* paths of ignored output */
	uint32_t repositories; /* with commits made inside, ignored ones aside */
	bool complete;         /* the final flush arrived, and lacked nothing */
	bool pending;          /* `changed` or `repositories` is not 0 */
};

/* ENOENT if there is no such set. Starts the week of one that has ended and is not pending. */
MUST_USE int set_summarize(const char *sets_dir, const char *id, struct set_summary *summary,
			   struct err *err);

/* "3 changed paths (1 sensitive), commits in 1 repository, 120 ignored paths", or "nothing". */
MUST_USE char *set_summary_text(const struct set_summary *summary);

/* Starts or cancels that week. */
void set_note_pending(const char *sets_dir, const char *id, bool pending);

/* True if the set was not pending when it was last summarized. One stat(). */
bool set_is_expiring(const char *sets_dir, const char *id);

/* Removes the sets whose week is over. Costs one stat() for each of the others. */
void sets_expire(const char *sets_dir);
