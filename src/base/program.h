/* Finding programs: Cordon's own helpers, and the host's tools. */
#pragma once

#include "base/err.h"

/* A helper such as "cordon-files": beside this executable, or in ../libexec/cordon from it. */
MUST_USE int program_helper(const char *name, char **path, struct err *err);

/*
 * A tool that Cordon itself runs, such as QEMU or git; NULL if there is none. The system's
 * directories are searched and PATH is not: PATH often leads into a project (.venv/bin,
 * node_modules/.bin), where a guest's applied files would then run on the host. Links are kept,
 * since busybox goes by the name that it is run under.
 */
MUST_USE char *program_find(const char *name);
/* The same with its links resolved: to run in a jail, or to ask which package or build it is. */
MUST_USE char *program_find_file(const char *name);
