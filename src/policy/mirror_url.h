/* The address of a package mirror, taken from settings that may hold credentials. */
#pragma once

#include "policy/mirrors.h"

/*
 * Adds the rule or the host port for `url`, and sets `*clean` to the URL without user, password and
 * query; it holds no space, quote or markup. Sets it to NULL for a URL that is not HTTP(S).
 * An error never quotes the URL.
 */
MUST_USE int mirror_add_url(struct mirrors *mirrors, const char *url, char **clean,
			    struct err *err);

/* Not empty, and only of letters, digits and `others`. */
bool mirror_word_is_plain(const char *word, const char *others);
