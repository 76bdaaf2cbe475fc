/*
 * A failure, described once where it happens and printed once at the top of the process.
 * The text is raw: it may hold a guest's or a user's bytes, and say() escapes it.
 */
#pragma once

#include <errno.h>

#include "base/macro.h"

struct err {
	int code; /* a positive errno */
	char text[2048];
};

PRINTF(3, 4) void err_describe(struct err *err, int code, const char *format, ...);
PRINTF(2, 3) void err_describe_errno(struct err *err, const char *format, ...);
PRINTF(2, 3) void err_prepend(struct err *err, const char *format, ...);

/* Always negative, in a way that the compiler and the analyser can see. */
static inline int err_result(const struct err *err)
{
	int result = -err->code;

	return result < 0 ? result : -EIO;
}

/* Each of these fills `err` and yields a negative errno, for `return err_set(...)`. */

/* The text stands alone. */
#define err_set(err, code, ...) (err_describe(err, code, __VA_ARGS__), err_result(err))
/* Takes the code from errno, and appends ": " and its description. */
#define err_sys(err, ...) (err_describe_errno(err, __VA_ARGS__), err_result(err))
/* Puts context and ": " before a failure that is already described. */
#define err_wrap(err, ...) (err_prepend(err, __VA_ARGS__), err_result(err))
