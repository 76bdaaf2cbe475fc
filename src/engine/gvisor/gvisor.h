/* gVisor, a kernel in user space: its runsc runs in the jail, and the guest program on it. */
#pragma once

#include "engine/engine.h"

extern const struct engine engine_gvisor;
