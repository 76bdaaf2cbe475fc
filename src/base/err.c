#include "base/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF(4, 0)
static void compose(struct err *err, int code, const char *cause, const char *format, va_list args)
{
	char text[sizeof(err->text)];
	/* A long path must not push out the cause, whose own cause is at its end. */
	size_t whole_len = cause ? strlen(cause) : 0;
	size_t cause_len = MIN(whole_len, sizeof(text) * 3 / 4);
	size_t half = cause_len / 2, len;

	vsnprintf(text, sizeof(text) - cause_len - strlen(": ..."), format, args);
	len = strlen(text);
	if (cause_len < whole_len)
		snprintf(text + len, sizeof(text) - len, ": %.*s...%s", (int)half, cause,
			 cause + whole_len - half);
	else if (cause)
		snprintf(text + len, sizeof(text) - len, ": %s", cause);
	memcpy(err->text, text, strlen(text) + 1);
	err->code = code > 0 ? code : EIO;
}

void err_describe(struct err *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(err, code, NULL, format, args);
	va_end(args);
}

void err_describe_errno(struct err *err, const char *format, ...)
{
	int code = errno;
	va_list args;

	va_start(args, format);
	compose(err, code, strerror(code), format, args);
	va_end(args);
}

void err_prepend(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(err, err->code, err->text, format, args);
	va_end(args);
}
