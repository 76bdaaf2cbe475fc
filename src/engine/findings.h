/* What an examination of the host found: what works, what is missing, and the fix. */
#pragma once

#include "base/err.h"

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED, /* sandboxes run, but not as well as they could */
	VERDICT_MISSING, /* no sandbox runs until it is fixed */
};

struct finding {
	const char *check;
	enum verdict verdict;
	char *detail;
	char *fix; /* NULL if there is nothing to do, or the detail says what */
};

struct findings {
	struct finding *items;
	size_t len;
};

void findings_free(struct findings *findings);
PRINTF(5, 6)
void findings_add(struct findings *findings, const char *check, enum verdict verdict,
		  const char *fix, const char *format, ...);
/* A failure's text is its cause, then "; " and its remedy. */
void findings_add_failure(struct findings *findings, const char *check, enum verdict verdict,
			  const struct err *err);
bool findings_include(const struct findings *findings, enum verdict verdict);

/* The command that installs a package here, given its name under apt and elsewhere. */
MUST_USE char *install_command(const char *apt_package, const char *other_package);
