/* A command that the guest runs: its process, its terminal and its three streams. */
#pragma once

#include "wire/command.h"
#include "wire/message.h"
#include "wire/mux.h"
#include "wire/setup.h"

struct job {
	LIST_ENTRY(job) link;
	uint32_t id;
	pid_t pid;       /* 0 once it has ended */
	int failure_fd;  /* holds the reason, if the program never started */
	int terminal_fd; /* the master side, or -1 */
	struct stream streams[3];
};

/* Fills a zeroed `job`. A program that cannot be run is no failure here: the job ends at once. */
MUST_USE int job_start(struct job *job, uint32_t id, const struct command *command,
		       const struct guest_setup *setup, struct mux *mux, struct err *err);
void job_signal(const struct job *job, int number);
void job_resize(const struct job *job, const struct winsize *size);
/* Its process ended with the wait() `status`: sends the rest of its output, and says how. */
struct guest_message job_finish(struct job *job, int status);
