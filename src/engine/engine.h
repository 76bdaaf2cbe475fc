/*
 * An engine starts the guest program and hands back one byte stream to it. That is all, so that
 * nothing outside this folder asks which engine runs.
 */
#pragma once

#include "base/child.h"
#include "base/codec.h"
#include "engine/findings.h"
#include "policy/policy.h"

/* Made by the launcher, and carried out by the monitor. */
struct engine_plan {
	char *engine;
	char *version;
	char *kernel; /* the guest kernel's release, or NULL where it has none of its own */
	enum boundary boundary;
	char *shortfall;     /* unless the boundary is hardware: why, and how to mend it */
	struct strv details; /* the engine's own, as NAME=VALUE */
};

void engine_plan_free(struct engine_plan *plan);
void engine_plan_put(struct buf *out, const struct engine_plan *plan);
/* Fills a zeroed `plan`, which needs freeing even if the reader fails. */
void engine_plan_read(struct reader *reader, struct engine_plan *plan);

/* A running guest. Its process has parsed guest bytes, so all three descriptors are hostile. */
struct machine {
	struct child child;
	int channel_fd;
	int errors_fd;  /* the process's standard error */
	int control_fd; /* the engine's own, or -1; readable when it has news */
};

#define MACHINE_NONE ((struct machine){ .channel_fd = -1, .errors_fd = -1, .control_fd = -1 })

/* Kills the process and closes what is open. */
void machine_stop(struct machine *machine);

enum machine_news {
	MACHINE_FINE,
	MACHINE_STALLED, /* it has paused, because the host's disk refused a write */
	MACHINE_SILENT,  /* there will be no more news */
};

struct engine {
	const char *name;
	/*
	 * In the launcher: does all that is slow or needs the caller's environment, showing
	 * progress unless `quiet`. Fills a zeroed `plan` with the strongest of the `accepted`
	 * boundaries that works here; ENOTSUP if none does, with the cause and the remedy.
	 */
	int (*prepare)(const struct policy *policy, unsigned accepted, bool quiet,
		       struct engine_plan *plan, struct err *err);
	/*
	 * In the monitor: returns with a guest that is awake and waits for its setup. ESTALE if
	 * what was prepared is gone or proved damaged, so that preparing again will help.
	 */
	int (*start)(const struct engine_plan *plan, struct machine *machine, struct err *err);
	/* In the confined monitor. Neither blocks. */
	enum machine_news (*news)(struct machine *machine);
	void (*resume)(struct machine *machine);
	/* For `cordon doctor`. It changes nothing. Yields the boundaries that it can offer. */
	unsigned (*examine)(const struct policy *policy, struct findings *findings);
};

/* In order of preference, and ended by NULL. */
extern const struct engine *const engines[];

MUST_USE int engine_find(const char *name, const struct engine **engine, struct err *err);
