/* The caller's terminal, which is raw while a command has one inside. */
#pragma once

#include <termios.h>

#include "base/child.h"

struct terminal {
	bool raw;
	struct termios saved;
	struct child keeper;
	int keeper_fd;
};

/* Makes it raw, unless we are in the background. `saved` is set already. May be repeated. */
void terminal_enter(struct terminal *terminal);
/* Puts the saved modes back. Does nothing unless it is raw. */
void terminal_leave(struct terminal *terminal);
/* Undoes what a full-screen program does, for one that had no chance to. */
void terminal_reset_screen(void);
