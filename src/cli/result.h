/* The file that --result names: the authority on what ran, and how it ended. */
#pragma once

#include "apply/summary.h"
#include "monitor/outcome.h"
#include "monitor/plan.h"

struct result {
	const char *id;
	const char *tier; /* NULL if it was refused before that was known */
	const struct sandbox_plan *plan;
	struct outcome outcome;
	uint64_t duration_ms;
	bool staged; /* there is a set, which `summary` describes */
	struct set_summary summary;
};

/* Empties the file at once, so that an earlier run's result cannot pass for this one's. */
MUST_USE int result_open(const char *path, struct err *err);
MUST_USE int result_write(int fd, const struct result *result, struct err *err);
