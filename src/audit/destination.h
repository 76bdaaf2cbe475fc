/* Where a guest tried to go. Names are a guest's text. */
#pragma once

#include "base/buf.h"

/*
 * What attempts on `host` are grouped under: the domain that somebody registered, so that names
 * which carry data fall together. It is guessed from the last labels. An address stands alone.
 */
MUST_USE char *destination_of(const char *host);

/* An address, or a name of letters, digits, dots, dashes and underscores: safe in any command. */
bool host_is_plain(const char *host);

/* Appends HOST, HOST:PORT or [ADDRESS]:PORT. */
void target_into(struct buf *out, const char *host, uint64_t port);
/* Appends one word, quoted for a shell if it needs that. */
void shell_quote_into(struct buf *out, const char *word);
