/* The kernel's random bytes. */
#pragma once

#include "base/macro.h"

void random_fill(void *out, size_t len);
/* `len` bytes, so twice as many hexadecimal digits. */
MUST_USE char *random_hex(size_t len);
