/* What the commands print for programs. */
#pragma once

#include "base/err.h"
#include "base/json.h"

/* One line, in ASCII, so that it is as safe on a terminal as in a file. */
MUST_USE int json_write_line(int fd, const json_t *value, struct err *err);
