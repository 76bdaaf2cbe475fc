/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/err.h"

/* `call` succeeds; if not, the failure shows the text of `err`. */
#define assert_ok(call, err)                                                                       \
	do {                                                                                       \
		if ((call) < 0)                                                                    \
			fail_msg("%s: %s", #call, (err).text);                                     \
	} while (0)

/* `call` fails, and the text of `err` holds `words`. */
#define assert_refused(call, err, words)                                                           \
	do {                                                                                       \
		assert_true((call) < 0);                                                           \
		if (!strstr((err).text, words))                                                    \
			fail_msg("'%s' does not say '%s'", (err).text, words);                     \
	} while (0)

/* A seeded number below `limit`, for property tests (Marsaglia's xorshift). */
static inline uint64_t draw(uint64_t *seed, uint64_t limit)
{
	*seed ^= *seed << 13;
	*seed ^= *seed >> 7;
	*seed ^= *seed << 17;
	return *seed % limit;
}
