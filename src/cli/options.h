/* Command lines: one table for each command gives its parser, its help and its errors. */
#pragma once

#include "base/err.h"
#include "base/strv.h"

/* Exactly one of `flag`, `value` and `values` is set; it says where the result goes. */
struct option_spec {
	const char *name;     /* without the dashes */
	const char *argument; /* its name in the help, such as "FILE"; NULL for a flag */
	const char *help;
	bool *flag;
	const char **value; /* the last one given counts */
	struct strv *values;
	bool named; /* `values` gets NAME=VALUE, so that options can share it */
};

struct command_spec {
	const char *name;
	const char *usage;    /* what follows "cordon NAME" */
	const char *about;    /* one or more lines */
	const char *examples; /* one or more lines */
	const struct option_spec *options;
	size_t option_count;
	size_t operands_max;
	bool takes_command; /* its first word ends the options, as "--" does */
	size_t command_at;  /* how many operands come before it */
};

/* In place of --help, for shell completion: lists each option, a tab and its argument's name. */
#define OPTIONS_LIST "--list-options"

enum {
	OPTIONS_PARSED,
	OPTIONS_HELPED, /* --help was answered; exit with 0 */
};

/* `args` follow the command's name and end with NULL. */
MUST_USE int options_parse(const struct command_spec *spec, char *const *args,
			   struct strv *operands, struct err *err);
