/* A set as a patch in git's format, from what the host has now to what the guest had. */
#pragma once

#include "apply/review.h"

/* Of the old and new contents together. */
#define PATCH_BYTES_MAX (128 * MIB)

/* Neither holds a byte that a terminal would act on. */
enum patch_style {
	PATCH_EXACT,    /* for `git apply`: a file with such bytes is encoded, as a binary one is */
	PATCH_READABLE, /* for a person: they are escaped, and binary files are only named */
};

/* Appends the changes that are open or in conflict, and have no hold but those in `lifted`. */
MUST_USE int patch_make(const struct review *review, unsigned lifted, enum patch_style style,
			struct buf *out, struct err *err);

/* Whether `text` could move a terminal's cursor, give it orders, or reorder what it shows. */
bool patch_text_acts(struct span text);
