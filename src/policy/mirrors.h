/*
 * What @pip and its kin stand for. Pure: what a tool printed goes in. Settings for the guest are
 * written afresh from the addresses in it, so nothing else that the tool printed gets there.
 */
#pragma once

#include "base/err.h"
#include "base/strv.h"

#define MIRRORS_MAX 256

/* A zeroed set is empty and ready. */
struct mirrors {
	struct strv rules;      /* as for --allow */
	struct strv host_ports; /* of mirrors on the host's loopback */
	struct strv defaults;   /* the URLs that the tool has built in, by its own word */
	struct strv env;
	struct strv files; /* PATH=TEXT; a relative path is in the guest's home */
};

void mirrors_free(struct mirrors *mirrors);

struct package_tool {
	const char *name;     /* "@pip" */
	const char *question; /* a shell command; it exits with 127 if the tool is not installed */
	/* Among the last lines of `answer`, each "#default URL" gives a built-in address. */
	int (*read)(const char *answer, struct mirrors *mirrors, struct err *err);
};

/* Ends with a row that has no name. */
extern const struct package_tool package_tools[];
