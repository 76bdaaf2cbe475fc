/* One command, as it travels from the launcher through the monitor to the guest. */
#pragma once

#include <sys/ioctl.h>
#include <sys/types.h>
#include <termios.h>

#include "base/codec.h"

struct command {
	struct strv argv;
	struct strv env; /* on top of the sandbox's */
	char *cwd;
	mode_t umask;
	uint64_t open_files; /* the caller's soft limits */
	uint64_t stack_size;
	/* Errors go where output goes, so that the two keep their order. */
	bool joined_output;
	bool terminal; /* for input and output; the rest holds only with one */
	struct termios modes;
	struct winsize size;
};

void command_free(struct command *command);
void command_put(struct buf *out, const struct command *command);
/* Fills a zeroed `command`, which needs freeing even if the reader fails. */
void command_read(struct reader *reader, struct command *command);
