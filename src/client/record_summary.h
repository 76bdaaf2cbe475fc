/* What a sandbox was refused, for whoever started it. */
#pragma once

#include "audit/refusals.h"

/* Fills a zeroed `refusals`; with nothing, for a sandbox that never started. */
void record_summary_load(const char *id, struct refusals *refusals);
/* A few lines on standard error, or none if nothing was refused. */
void record_summary_say(const char *id, const struct refusals *refusals);
/* For --result. `refusals` may be zeroed. */
MUST_USE json_t *record_summary_json(const struct refusals *refusals);
