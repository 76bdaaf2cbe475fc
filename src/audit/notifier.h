/* Runs the command of `on_incident`, which the confined monitor cannot. */
#pragma once

#include "base/strv.h"

/*
 * Runs `command` for each packet on `fd`, one after another, until that closes. A packet is the
 * command's standard input and reaches it in no other way. Failures go to standard error.
 */
void notifier_serve(int fd, const struct strv *command);
