/* How far code is trusted, and the kinds of boundary that it can be put behind. */
#pragma once

#include "base/err.h"

/* From the most trusted to the least. */
enum tier {
	TIER_REVIEWED,
	TIER_AGENT,
	TIER_ADVERSARIAL,
};

enum boundary {
	BOUNDARY_SHARED_KERNEL,
	BOUNDARY_EMULATED,
	BOUNDARY_USERSPACE_KERNEL,
	BOUNDARY_HARDWARE,
};

#define TIER_COUNT (TIER_ADVERSARIAL + 1)
#define BOUNDARY_COUNT (BOUNDARY_HARDWARE + 1)

/* A set of boundaries is a mask of these. */
#define BOUNDARY_BIT(boundary) (1U << (boundary))

/* Ends with NULL. */
extern const char *const tier_names[TIER_COUNT + 1];

const char *tier_name(enum tier tier);
const char *boundary_name(enum boundary boundary);

/* Letter case and stray spaces do not matter. */
MUST_USE int tier_parse(const char *text, enum tier *tier, struct err *err);
MUST_USE int boundary_parse(const char *text, enum boundary *boundary, struct err *err);
/* The same for any `names`, which end with NULL. Yields the index. `kind` is for the error. */
MUST_USE int choice_find(const char *text, const char *const *names, const char *kind,
			 struct err *err);
