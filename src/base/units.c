#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct unit {
	const char *names[3];
	uint64_t scale;
};

/* Largest first. */
static const struct unit sizes[] = {
	{ { "T", "TB", "TiB" }, 1024 * GIB },
	{ { "G", "GB", "GiB" }, GIB },
	{ { "M", "MB", "MiB" }, MIB },
	{ { "K", "KB", "KiB" }, KIB },
	{ { "B" }, 1 },
};

static const struct unit durations[] = {
	{ { "d" }, 86400000 },    { { "h" }, 3600000 }, { { "m", "min" }, 60000 },
	{ { "s", "sec" }, 1000 }, { { "ms" }, 1 },
};

static const char *skip_spaces(const char *at)
{
	while (isspace((unsigned char)*at))
		at++;
	return at;
}

/* Yields how many digits it took, or 0 for none or an overflow. */
static size_t take_digits(const char **at, uint64_t *value)
{
	size_t count = 0;

	for (*value = 0; isdigit((unsigned char)**at); (*at)++, count++)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, (uint64_t)(**at - '0'), value))
			return 0;
	return count;
}

static uint64_t take_unit(const char **at, const struct unit *units, size_t unit_count)
{
	const char *name = *at;

	while (isalpha((unsigned char)**at))
		(*at)++;

	size_t len = (size_t)(*at - name);

	for (size_t i = 0; i < unit_count; i++)
		for (size_t j = 0; j < ARRAY_LEN(units[i].names) && units[i].names[j]; j++)
			if (strlen(units[i].names[j]) == len &&
			    strncasecmp(name, units[i].names[j], len) == 0)
				return units[i].scale;
	return 0;
}

/* Takes a number and its unit, and adds their product to `total`. */
static bool take_quantity(const char **at, const struct unit *units, size_t unit_count,
			  uint64_t *total)
{
	uint64_t whole, fraction = 0, divisor = 1, scale;

	if (!take_digits(at, &whole))
		return false;
	if (**at == '.') {
		(*at)++;

		size_t places = take_digits(at, &fraction);

		if (places == 0 || places > 6)
			return false;
		while (places--)
			divisor *= 10;
	}
	*at = skip_spaces(*at);
	scale = take_unit(at, units, unit_count);
	*at = skip_spaces(*at);
	return scale && !__builtin_mul_overflow(whole, scale, &whole) &&
	       !__builtin_add_overflow(*total, whole, total) &&
	       !__builtin_add_overflow(*total, fraction * scale / divisor, total);
}

int parse_count(const char *text, uint64_t *count, struct err *err)
{
	const char *at = skip_spaces(text);
	uint64_t value;

	if (!take_digits(&at, &value) || *skip_spaces(at))
		return err_set(err, EINVAL, "'%s' is not a whole number", text);
	*count = value;
	return 0;
}

int parse_size(const char *text, uint64_t *bytes, struct err *err)
{
	const char *at = skip_spaces(text);
	uint64_t total = 0;

	if (!take_quantity(&at, sizes, ARRAY_LEN(sizes), &total) || *at)
		return err_set(err, EINVAL,
			       "'%s' is not a size; give a number and a unit, such as 512M or 2G",
			       text);
	*bytes = total;
	return 0;
}

int parse_duration(const char *text, uint64_t *ms, struct err *err)
{
	const char *at = skip_spaces(text);
	uint64_t total = 0;

	do {
		if (!take_quantity(&at, durations, ARRAY_LEN(durations), &total))
			return err_set(
				err, EINVAL,
				"'%s' is not a duration; give a number and a unit, such as 90s, 15m or 1h30m",
				text);
	} while (*at);
	*ms = total;
	return 0;
}

struct unit_text format_size(uint64_t bytes)
{
	const struct unit *unit = sizes;
	struct unit_text out;

	while (unit->scale > 1 && bytes < unit->scale)
		unit++;
	snprintf(out.text, sizeof(out.text), "%.*f%s", bytes % unit->scale ? 1 : 0,
		 (double)bytes / (double)unit->scale, unit->names[0]);
	return out;
}

struct unit_text format_duration(uint64_t ms)
{
	struct unit_text out = { "0s" };
	size_t len = 0;

	for (size_t i = 0; i < ARRAY_LEN(durations); ms %= durations[i++].scale)
		if (ms >= durations[i].scale)
			len += (size_t)snprintf(out.text + len, sizeof(out.text) - len,
						"%" PRIu64 "%s", ms / durations[i].scale,
						durations[i].names[0]);
	return out;
}
