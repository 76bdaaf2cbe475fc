/* The launcher's half of the QEMU engine: finding the parts, and a template made of them. */
#pragma once

#include "engine/qemu/spawn.h"

/* The one that policy names, else the system's. */
MUST_USE int qemu_find(const struct policy *policy, char **path, struct err *err);

/* As `prepare` in struct engine. */
MUST_USE int qemu_prepare(const struct policy *policy, enum boundary boundary, bool quiet,
			  struct engine_plan *plan, struct err *err);

/* What qemu_prepare() put in the plan. Yields the template's path. Both borrow from `plan`. */
const char *qemu_planned(const struct engine_plan *plan, struct hardware *hardware);
