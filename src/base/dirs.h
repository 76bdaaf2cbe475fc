/* Where Cordon keeps its files, after the XDG Base Directory Specification. */
#pragma once

#include "base/err.h"

enum cordon_dir {
	DIR_CONFIG,  /* policy */
	DIR_STATE,   /* staged changes */
	DIR_CACHE,   /* kernels and templates */
	DIR_RUNTIME, /* the sockets of running sandboxes */
	DIR_COUNT,
};

/* $HOME if it is absolute, else the account's home. */
MUST_USE int home_dir(char **path, struct err *err);
/* Cordon's own directory of that kind, such as ~/.cache/cordon. It may not exist. */
MUST_USE int cordon_dir(enum cordon_dir kind, char **path, struct err *err);
/* A directory in it, made private to the user where it is missing. */
MUST_USE int cordon_subdir(enum cordon_dir kind, const char *name, char **path, struct err *err);
