/*
 * A set's origin: its workspace, tier, from and started. These decide where `apply` writes and what
 * `--from` may run as, so they lie beside the log's directory, where the stage process cannot
 * write.
 */
#pragma once

#include "changes/set.h"

#define ORIGIN_FILE "origin"

/* `dir` is the set's directory. It is not synced: most sets stay empty, and are removed. */
MUST_USE int origin_save(const char *dir, const struct change_set *set, struct err *err);
MUST_USE int origin_sync(const char *dir, struct err *err);
/* Each fills those four fields, which need freeing even after a failure. */
MUST_USE int origin_load(const char *dir, struct change_set *set, struct err *err);
MUST_USE int origin_parse(struct span bytes, struct change_set *set, struct err *err);
