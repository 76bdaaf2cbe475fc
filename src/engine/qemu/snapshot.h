/* Booting a guest once to make a template, and restoring clones of it. */
#pragma once

#include "engine/kernel.h"
#include "engine/qemu/spawn.h"

/*
 * Writes a template's files into the directory `draft`, and yields QEMU's version.
 * ENOEXEC if all was in place but the guest did not boot.
 */
MUST_USE int snapshot_make(const struct hardware *hardware, const struct kernel *kernel,
			   const char *guest_program, const char *draft, char **version,
			   struct err *err);

/* As `start` in struct engine. `machine` is MACHINE_NONE. */
MUST_USE int snapshot_restore(const struct hardware *hardware, const char *template,
			      struct machine *machine, struct err *err);
