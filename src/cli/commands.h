/*
 * One function and one file for each command. `args` follow the command's name and end with NULL.
 * Each yields its exit status, or a negative errno for main() to report.
 */
#pragma once

#include "base/err.h"

/* The status of a command other than `run` that has a finding or a conflict to report. */
#define EXIT_FINDING 1

MUST_USE int command_diff(char *const *args, struct err *err);
MUST_USE int command_apply(char *const *args, struct err *err);
MUST_USE int command_discard(char *const *args, struct err *err);
MUST_USE int command_log(char *const *args, struct err *err);
MUST_USE int command_incidents(char *const *args, struct err *err);
MUST_USE int command_run(char *const *args, struct err *err);
MUST_USE int command_start(char *const *args, struct err *err);
MUST_USE int command_exec(char *const *args, struct err *err);
MUST_USE int command_cp(char *const *args, struct err *err);
MUST_USE int command_ls(char *const *args, struct err *err);
MUST_USE int command_stop(char *const *args, struct err *err);
MUST_USE int command_prune(char *const *args, struct err *err);
MUST_USE int command_doctor(char *const *args, struct err *err);
MUST_USE int command_init(char *const *args, struct err *err);
MUST_USE int command_trust(char *const *args, struct err *err);
MUST_USE int command_policy(char *const *args, struct err *err);
