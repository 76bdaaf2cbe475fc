#include "audit/filter.h"

#include <strings.h>

#include "audit/entry.h"

bool host_is_within(const char *host, const char *domain)
{
	size_t len = strlen(host), domain_len = strlen(domain);

	return len >= domain_len && strcasecmp(host + len - domain_len, domain) == 0 &&
	       (len == domain_len || host[len - domain_len - 1] == '.');
}

bool entry_filter_matches(const struct entry_filter *filter, const json_t *entry)
{
	uint64_t time_us = entry_time(entry);

	return (!filter->refused || entry_is_refusal(entry)) &&
	       (!filter->kinds.len ||
		strv_contains(&filter->kinds, json_get_text(entry, "event"))) &&
	       (!filter->host || host_is_within(json_get_text(entry, "host"), filter->host)) &&
	       time_us >= filter->since_us && (!filter->until_us || time_us < filter->until_us);
}
