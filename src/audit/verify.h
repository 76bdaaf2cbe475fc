/* Whether a record is as its monitor wrote it. */
#pragma once

#include "audit/seal.h"
#include "base/err.h"

enum record_state {
	RECORD_COMPLETE,
	RECORD_RUNNING,     /* sound so far */
	RECORD_INTERRUPTED, /* sound, but its monitor died or could not write */
	RECORD_TAMPERED,
};

const char *record_state_name(enum record_state state);

struct verification {
	enum record_state state;
	struct chain chain; /* of the sound lines */
	bool torn;          /* an interrupted record ends in the beginning of a line */
	char problem[160];  /* of a tampered one */
};

/* Fails only if the record cannot be read. */
MUST_USE int record_verify(const char *dir, const char *id, const struct public_key *user,
			   struct verification *result, struct err *err);
