/* The jail itself as an engine: the guest program is its first process, on the host's kernel. */
#pragma once

#include "engine/engine.h"

extern const struct engine engine_container;
