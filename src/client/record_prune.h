/*
 * Retention. All of a user's records lie together, so only the organisation's policy and the
 * user's own say how long they stay, and never that of one project or one run.
 */
#pragma once

#include "base/err.h"

/* Removes the records that are past `record.retention`, from the index too, and counts them. */
MUST_USE int record_prune(uint64_t *removed, struct err *err);
/* The same once a day, in the background. Otherwise it costs a look at one file. */
void record_prune_if_due(void);
