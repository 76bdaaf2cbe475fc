/* The `qemu` engine: a microVM on KVM where that works, and emulated otherwise. */
#pragma once

#include "engine/engine.h"

extern const struct engine engine_qemu;
