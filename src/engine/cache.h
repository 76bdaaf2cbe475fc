/* The cache of kernels and templates. Reading takes no lock; all that changes it takes this one. */
#pragma once

#include "base/buf.h"
#include "base/say.h"

/* Yields a descriptor that holds the lock until it is closed. Waits for it, saying so. */
MUST_USE int cache_lock(bool quiet, struct err *err);

/* Appends a line that changes whenever the file does, without reading it. */
MUST_USE int file_stamp(int dir_fd, const char *path, struct buf *out, struct err *err);

/* For a step that takes seconds. */
#define progress(quiet, ...) ((quiet) ? (void)0 : say(__VA_ARGS__))
