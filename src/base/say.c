#include "base/say.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"

void say(const char *format, ...)
{
	AUTO(buf_free) struct buf raw = { 0 };
	AUTO(buf_free) struct buf line = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&raw, format, args);
	va_end(args);

	buf_add_text(&line, "cordon: ");
	text_escape_into(&line, buf_span(&raw));
	buf_add_text(&line, "\n");
	/* If standard error is gone, there is nobody left to tell. */
	(void)!write_all(STDERR_FILENO, line.data, line.len);
}

int say_failure(const struct err *err)
{
	say("%s", err->text);
	return EXIT_CORDON_FAILED;
}

void check_failed(const char *condition, const char *file, int line)
{
	dprintf(STDERR_FILENO, "cordon: internal error at %s:%d: %s\n", file, line, condition);
	abort();
}
