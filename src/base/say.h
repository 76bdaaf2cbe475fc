/* Cordon's own words: one line on standard error that begins "cordon:". */
#pragma once

#include "base/err.h"

/* The exit status of every Cordon program that refuses or fails. */
#define EXIT_CORDON_FAILED 125

/* The whole line is escaped, so arguments may hold any bytes. */
PRINTF(1, 2) void say(const char *format, ...);

/* Says why, and yields EXIT_CORDON_FAILED. */
int say_failure(const struct err *err);
