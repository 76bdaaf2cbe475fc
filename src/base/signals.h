/* Signals that a process reads from a descriptor. */
#pragma once

#include <signal.h>

#include "base/macro.h"

/* Blocks `numbers`, which end with 0. Yields their signalfd, or -1 and errno. */
MUST_USE int signals_catch(const int *numbers);
/* The same, but one that our caller ignores, as under nohup, stays ignored. `set` gets the rest. */
MUST_USE int signals_catch_heeded(const int *numbers, sigset_t *set);
