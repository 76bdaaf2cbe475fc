/*
 * The monitor's state. Handlers only note what has happened; after each turn of the loop,
 * sandbox_advance() decides what follows from that and from the time.
 */
#pragma once

#include "monitor/helper.h"
#include "monitor/outcome.h"
#include "monitor/plan.h"
#include "wire/command.h"
#include "wire/mux.h"

/* In order. A sandbox never goes back. */
enum phase {
	PHASE_STARTING, /* the guest builds its root */
	PHASE_READY,    /* it waits for a command */
	PHASE_RUNNING,
	PHASE_CLOSING, /* the last of the output and the changes are on their way */
	PHASE_ENDED,
};

/* The one command of `run`. */
struct exec {
	struct command command;
	int fds[3]; /* the client's, until the streams have them */
	struct stream streams[3];
	bool requested;
	bool live;      /* sent, and its end not yet reported */
	bool abandoned; /* its output is no longer waited for */
};

/* Times are on DEADLINE_CLOCK, and NEVER for what is not due. */
struct schedule {
	uint64_t deadline_ms;
	uint64_t warning_ms;
	uint64_t clock_ms;   /* tell the guest the time */
	uint64_t flush_ms;   /* flush changes while the command runs */
	uint64_t kill_ms;    /* stop waiting for a command that was asked to end */
	uint64_t drain_ms;   /* stop waiting for its output to be read */
	uint64_t give_up_ms; /* stop waiting for the last flush */
	uint64_t resume_ms;  /* let a stalled machine try again */
	uint64_t stall_ms;   /* stop waiting for room on the host's disk */
	uint64_t armed_ms;   /* what the timer is set to */
};

struct sandbox {
	struct sandbox_plan plan;
	enum phase phase;
	struct outcome outcome;
	bool decided;  /* the outcome is set; only a stop or a failure replaces it */
	bool stopping; /* the graces of a stop are running */
	struct schedule schedule;

	struct loop loop;
	struct watch client, timer, clock_step;

	const struct engine *engine;
	struct machine machine;
	struct helper machine_helper;
	struct watch machine_news;
	bool machine_stalled;
	struct mux mux;

	struct child file_server;
	struct helper files_helper;
	struct stream files;

	struct stager stager;
	struct watch stage_reports;
	struct stream changes;
	enum {
		FLUSH_IDLE,
		FLUSH_PERIODIC,
		FLUSH_FINAL,
		FLUSH_DONE
	} flush;
	bool stage_stalled;

	struct exec exec;
};

/* start.c: starts the helpers and confines the monitor. Releasing undoes any part of that. */
MUST_USE int sandbox_start(struct sandbox *sandbox, struct err *err);
void sandbox_release(struct sandbox *sandbox);

/* lifecycle.c */
void sandbox_schedule(struct sandbox *sandbox);
void sandbox_advance(struct sandbox *sandbox);
/* Asks the command to end with `signal`, and ends the sandbox within a bounded grace. */
void sandbox_stop(struct sandbox *sandbox, enum reason reason, int exit_code, int signal,
		  const char *message);
/* Ends the sandbox at once. */
PRINTF(2, 3) void sandbox_fail(struct sandbox *sandbox, const char *format, ...);
void sandbox_on_exit(struct sandbox *sandbox, const struct guest_message *exited);
void sandbox_on_machine_stall(struct sandbox *sandbox);
void sandbox_on_stage_report(struct sandbox *sandbox, const struct stage_report *report);

/* guest.c: what the guest may say, and what it is told. */
MUST_USE int guest_on_message(struct mux *mux, struct span bytes, struct err *err);
void guest_send_setup(struct sandbox *sandbox);
void guest_send_clock(struct sandbox *sandbox);
void guest_send_exec(struct sandbox *sandbox);
void guest_send_signal(struct sandbox *sandbox, int number);
void guest_send_resize(struct sandbox *sandbox, uint16_t rows, uint16_t columns);

/* client.c: what the client may ask, and what it is told. */
void client_on_packet(struct watch *watch, uint32_t events);
PRINTF(2, 3) void client_notify(struct sandbox *sandbox, const char *format, ...);
void client_send_started(struct sandbox *sandbox);
