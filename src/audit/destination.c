#include "audit/destination.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool is_address(const char *host)
{
	struct in6_addr address;

	return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

/* The start of the label before the one at `label`, or `name` if there is none. */
static const char *label_before(const char *name, const char *label)
{
	if (label > name)
		label--;
	while (label > name && label[-1] != '.')
		label--;
	return label;
}

/* Such as "co.uk": countries sell the names beneath these. */
static bool is_country_suffix(const char *domain)
{
	static const char *const kinds[] = { "ac.",  "co.", "com.", "edu.", "go.",
					     "gov.", "ne.", "net.", "or.",  "org." };

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
		if (strlen(text_after(domain, kinds[i]) ?: "") == 2)
			return true;
	return false;
}

char *destination_of(const char *host)
{
	AUTO_FREE char *name = xstrdup(host);
	size_t len = strlen(name);
	const char *domain;

	while (len > 0 && name[len - 1] == '.')
		name[--len] = '\0';
	for (char *at = name; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (is_address(name))
		return TAKE(name);
	domain = label_before(name, label_before(name, name + len));
	if (is_country_suffix(domain))
		domain = label_before(name, domain);
	return text_escape(*domain ? domain : "(no name)");
}

bool host_is_plain(const char *host)
{
	bool is_name = *host && !host[strspn(host, ALPHANUMERIC "._-")] && !strchr(".-", *host) &&
		       !strstr(host, "..");

	return is_name || is_address(host);
}

void target_into(struct buf *out, const char *host, uint64_t port)
{
	if (port == 0)
		buf_add_text(out, host);
	else if (strchr(host, ':'))
		buf_printf(out, "[%s]:%" PRIu64, host, port);
	else
		buf_printf(out, "%s:%" PRIu64, host, port);
}

void shell_quote_into(struct buf *out, const char *word)
{
	if (*word && !word[strspn(word, ALPHANUMERIC "._-+/:,@%=")]) {
		buf_add_text(out, word);
		return;
	}
	buf_add_text(out, "'");
	for (; *word; word++)
		if (*word == '\'')
			buf_add_text(out, "'\\''");
		else
			buf_add(out, word, 1);
	buf_add_text(out, "'");
}
