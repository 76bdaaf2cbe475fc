#include "policy/mirror_url.h"

#include <ctype.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/network_address.h"

bool mirror_word_is_plain(const char *word, const char *others)
{
	for (const char *at = word; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(others, *at))
			return false;
	return *word;
}

/* Any other host is somebody's own mirror, which may well have a private address. */
static bool is_default(const struct mirrors *mirrors, const char *name)
{
	for (size_t i = 0; i < mirrors->defaults.len; i++) {
		const char *rest =
			text_after(text_after(mirrors->defaults.items[i], "https://") ?: "", name);

		if (rest && (!*rest || *rest == '/'))
			return true;
	}
	return false;
}

static void add_once(struct strv *list, char *text)
{
	if (strv_contains(list, text))
		free(text);
	else
		strv_take(list, text);
}

static bool add_host(struct mirrors *mirrors, const char *authority, bool tls)
{
	AUTO_FREE char *host = xstrdup(authority);
	const char *port_text = host_cut_port(host);
	uint16_t port = tls ? 443 : 80;
	char name[HOST_NAME_SIZE] = "";
	struct address address;
	bool is_address = address_parse(host, &address);

	if ((port_text && !port_parse(port_text, &port)) ||
	    (!is_address && !host_name_clean(host, name)))
		return false;
	if (is_address ? address_class(&address) == ADDRESS_LOOPBACK
		       : text_equal(name, "localhost"))
		add_once(&mirrors->host_ports, xasprintf("%u", port));
	else if (is_address)
		add_once(&mirrors->rules, xasprintf(address_is_ipv4(&address) ? "%s:%u" : "[%s]:%u",
						    address_text(&address).text, port));
	else
		add_once(&mirrors->rules, xasprintf("%s:%u%s", name, port,
						    is_default(mirrors, name) ? "" : ",private"));
	return true;
}

int mirror_add_url(struct mirrors *mirrors, const char *url, char **clean, struct err *err)
{
	bool tls = strncasecmp(url, "https://", strlen("https://")) == 0;

	*clean = NULL;
	if (!tls && strncasecmp(url, "http://", strlen("http://")) != 0)
		return 0;

	const char *start = strchr(url, '/') + 2, *rest = start + strcspn(start, "/?#");
	const char *at = memrchr(start, '@', (size_t)(rest - start));
	AUTO_FREE char *authority = at ? xstrndup(at + 1, (size_t)(rest - at - 1))
				       : xstrndup(start, (size_t)(rest - start));
	AUTO_FREE char *path = xstrndup(rest, strcspn(rest, "?#"));

	if (mirrors->rules.len + mirrors->host_ports.len >= MIRRORS_MAX)
		return err_set(err, E2BIG, "its settings name more than %d hosts", MIRRORS_MAX);
	/* A later @ means that part of a password would pass for the host or the path. */
	if (strchr(rest, '@') || (*path && !mirror_word_is_plain(path, "/-._~%+:=")) ||
	    !mirror_word_is_plain(authority, "-._:[]") || !add_host(mirrors, authority, tls))
		return err_set(
			err, EINVAL,
			"an address in its settings is not a plain URL; percent-encode its special characters, or allow the host by name");
	*clean = xasprintf("%s://%s%s", tls ? "https" : "http", authority, path);
	return 0;
}
