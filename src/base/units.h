/* Counts, sizes and durations as people type them. Letter case and stray spaces do not matter. */
#pragma once

#include "base/err.h"

/* Decimal digits and nothing else. */
MUST_USE int parse_count(const char *text, uint64_t *count, struct err *err);
/* "512M", "1.5G", "2 GiB": powers of 1024. The unit is required. */
MUST_USE int parse_size(const char *text, uint64_t *bytes, struct err *err);
/* "90s", "1.5h", "1h30m", "500ms", "7d". The unit is required. */
MUST_USE int parse_duration(const char *text, uint64_t *ms, struct err *err);

/* Returned by value, so that `format_size(n).text` can be an argument. */
struct unit_text {
	char text[64];
};

/* Rounded to a tenth: "2G", "1.5M", "12B". */
struct unit_text format_size(uint64_t bytes);
/* Exact: "1h30m". */
struct unit_text format_duration(uint64_t ms);
