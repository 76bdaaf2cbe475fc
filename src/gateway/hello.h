/* The server name in a TLS ClientHello (RFC 8446, RFC 6066). Pure. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define TLS_HANDSHAKE 22
#define HELLO_MAX (32 * KIB)
#define SERVER_NAME_SIZE 256

/* Yields 1 for a whole hello, with the name or "" for none, and 0 while it is incomplete. */
MUST_USE int hello_parse(struct span in, char name[SERVER_NAME_SIZE], struct err *err);
