/* The entry point of a fuzz target, for libFuzzer and for replay.c. */
#pragma once

#include "base/macro.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);
