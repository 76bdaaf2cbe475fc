/* A command as the caller would have run it: its directory, mask, limits and terminal. */
#pragma once

#include "base/err.h"
#include "wire/command.h"

/* Fills a zeroed `command`. Each of `env` is NAME=VALUE, or NAME for the caller's own value. */
MUST_USE int invocation_describe(const struct strv *argv, const struct strv *env, const char *cwd,
				 struct command *command, struct err *err);
