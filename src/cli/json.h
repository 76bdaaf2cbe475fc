/* What the commands print for programs. */
#pragma once

#include <jansson.h>

#include "base/err.h"

#define AUTO_JSON AUTO(json_decrefp)

/*
 * Sets a string that may hold any bytes, or null for NULL. One that is not UTF-8 is given escaped,
 * as in messages, and exactly in a second key with "_hex" appended.
 */
void json_set_text(json_t *object, const char *key, const char *text);

/* One line, in ASCII, so that it is as safe on a terminal as in a file. */
MUST_USE int json_write_line(int fd, const json_t *value, struct err *err);
