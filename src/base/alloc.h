/*
 * Allocation that cannot fail. Whatever a peer can make us allocate is capped where it is parsed,
 * so running out of memory is the host's condition and ends the process.
 */
#pragma once

#include <stdlib.h>

#include "base/macro.h"

#define RETURNS_NEW __attribute__((returns_nonnull, warn_unused_result))

RETURNS_NEW void *xcalloc(size_t count, size_t size);
RETURNS_NEW void *xreallocarray(void *memory, size_t count, size_t size);
RETURNS_NEW char *xstrdup(const char *text);
RETURNS_NEW char *xstrndup(const char *text, size_t len);
RETURNS_NEW PRINTF(1, 2) char *xasprintf(const char *format, ...);

/* Makes room for one more, zeroed, item in an array of `len` that only this function has grown. */
RETURNS_NEW void *array_grow(void *items, size_t len, size_t item_size);

/* Appends a zeroed item and yields its address: `*ARRAY_PUSH(set->items, set->len) = item`. */
#define ARRAY_PUSH(items, len)                                                                     \
	((items) = array_grow((items), (len), sizeof(__typeof__(*(items)))), &(items)[(len)++])

static inline void free_at(void *pointer)
{
	free(*(void **)pointer);
}

#define AUTO_FREE AUTO(free_at)

/* Yields a pointer and clears the variable, so that its cleanup does nothing. */
#define TAKE(pointer)                                                                              \
	__extension__({                                                                            \
		__typeof__(pointer) taken_ = (pointer);                                            \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})
