#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/say.h"

static void *allocated(void *memory)
{
	if (!memory) {
		dprintf(STDERR_FILENO, "cordon: out of memory\n");
		_exit(EXIT_CORDON_FAILED);
	}
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return allocated(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
	return allocated(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

char *xstrdup(const char *text)
{
	return allocated(strdup(text));
}

char *xstrndup(const char *text, size_t len)
{
	return allocated(strndup(len ? text : "", len));
}

char *xasprintf(const char *format, ...)
{
	char *text;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return allocated(text);
}

void *array_grow(void *items, size_t len, size_t item_size)
{
	/* The capacity is implied: the next power of two. */
	if ((len & (len - 1)) == 0)
		items = xreallocarray(items, len ? 2 * len : 1, item_size);
	memset((char *)items + len * item_size, 0, item_size);
	return items;
}
