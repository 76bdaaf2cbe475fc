/* Network rules as people write them. */
#include <ctype.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/network.h"

static int parse_ports(char *text, struct network_rule *rule, struct err *err)
{
	char *last = strchr(text, '-');

	if (text_equal(text, "*")) {
		rule->first_port = 1;
		rule->last_port = UINT16_MAX;
		return 0;
	}
	if (last)
		*last++ = '\0';
	if (!port_parse(text, &rule->first_port) || !port_parse(last ?: text, &rule->last_port) ||
	    rule->first_port > rule->last_port)
		return err_set(err, EINVAL,
			       "a port is a number from 1 to 65535, FIRST-LAST, or * for any");
	return 0;
}

/* "10.0.0.0/8", "fd00::/8", "[fd00::/8]" or "[fd00::]/8". */
static int parse_range(char *text, struct network_rule *rule, struct err *err)
{
	char *slash;
	uint64_t bits = 0;

	if (text[0] == '[' && text_ends_with(text, "]"))
		*strrchr(text++, ']') = '\0';
	slash = strchr(text, '/');
	*slash = '\0';
	if (!address_parse(text, &rule->range))
		return err_set(err, EINVAL,
			       "write the host alone; `paths` in a policy file limits the paths");

	unsigned most = strchr(text, ':') ? ADDRESS_BITS : 32;

	if (parse_count(slash + 1, &bits, err) < 0 || bits > most)
		return err_set(err, EINVAL, "the length of this range is from 0 to %u", most);
	rule->kind = RULE_RANGE;
	rule->bits = (uint8_t)(bits + ADDRESS_BITS - most);
	for (unsigned bit = rule->bits; bit < ADDRESS_BITS; bit++)
		rule->range.bytes[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
	return 0;
}

static int parse_name(const char *text, struct network_rule *rule, struct err *err)
{
	const char *parent = text_after(text, "*.");

	rule->kind = text[0] == '*' ? RULE_WILDCARD : RULE_NAME;
	if (text_equal(text, "*") || host_name_clean(parent ?: text, rule->name))
		return 0;
	if (strchr(parent ?: text, '*'))
		return err_set(err, EINVAL, "a * can only be the first label, as in *.example.org");
	for (; *text; text++)
		if ((unsigned char)*text > 127)
			return err_set(err, EINVAL, "write an international name in its xn-- form");
	return err_set(err, EINVAL, "this is not a host name, an address or a CIDR range");
}

static int parse_host(char *text, struct network_rule *rule, struct err *err)
{
	char *ports;

	if (strstr(text, "://"))
		return err_set(err, EINVAL, "write HOST or HOST:PORT, not a URL");
	ports = host_cut_port(text);
	if (ports && parse_ports(ports, rule, err) < 0)
		return err_result(err);
	if (strchr(text, '/'))
		return parse_range(text, rule, err);
	if (!address_parse(text, &rule->range))
		return parse_name(text, rule, err);
	rule->kind = RULE_RANGE;
	rule->bits = ADDRESS_BITS;
	return 0;
}

static int parse_text(const char *text, struct network_rule *rule, struct err *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *rest = copy;

	if (parse_host(text_trim(strsep(&rest, ",")), rule, err) < 0)
		return err_wrap(err, "'%.300s'", text);
	while (rest) {
		const char *word = text_trim(strsep(&rest, ","));

		if (strcasecmp(word, "private") == 0)
			rule->private = true;
		else if (strcasecmp(word, "inspect") == 0)
			rule->inspect = true;
		else
			return err_set(
				err, EINVAL,
				"'%.300s': only `private` or `inspect` can follow a comma; give each host by itself",
				text);
	}
	return 0;
}

static int take_method(const char *text, struct network_rule *rule, struct err *err)
{
	AUTO_FREE char *method = xstrdup(text);

	for (char *c = method; *c; c++)
		*c = (char)toupper((unsigned char)*c);
	if (!*method || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")])
		return err_set(err, EINVAL, "'%.300s' is not an HTTP method", text);
	strv_take(&rule->methods, TAKE(method));
	return 0;
}

static int take_path(const char *text, struct network_rule *rule, struct err *err)
{
	if (text[0] != '/' || strlen(text) > PATH_GLOB_MAX)
		return err_set(err, EINVAL, "'%.300s' must start with / and have at most %d bytes",
			       text, PATH_GLOB_MAX);
	if (strpbrk(text, "?#%"))
		return err_set(
			err, EINVAL,
			"'%.300s' is matched against the decoded path, so ? # and %% cannot be in it",
			text);
	strv_add(&rule->paths, text);
	return 0;
}

static int take_branch(const char *text, struct network_rule *rule, struct err *err)
{
	const char *name = text_after(text, "refs/heads/") ?: text;
	bool plain = path_is_plain(name) && !text_after(name, "refs/") &&
		     !strpbrk(name, "~^:?[\\") && strlen(name) <= PATH_GLOB_MAX;

	for (const char *at = name; *at; at++)
		plain &= (unsigned char)*at > ' ';
	if (!plain)
		return err_set(err, EINVAL, "'%.300s' is not a branch, such as main or agent/**",
			       text);
	strv_add(&rule->branches, name);
	return 0;
}

static int take_secret(const char *text, struct network_rule *rule, struct err *err)
{
	if (!*text)
		return err_set(err, EINVAL, "needs a name");
	rule->secret = xstrdup(text);
	for (char *c = rule->secret; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return 0;
}

static int take_switch(const char *text, bool *on, struct err *err)
{
	*on |= strcasecmp(text, "true") == 0;
	if (strcasecmp(text, "true") != 0 && strcasecmp(text, "false") != 0)
		return err_set(err, EINVAL, "'%.300s' is neither true nor false", text);
	return 0;
}

static int take_inspect(const char *text, struct network_rule *rule, struct err *err)
{
	return take_switch(text, &rule->inspect, err);
}

static int take_private(const char *text, struct network_rule *rule, struct err *err)
{
	return take_switch(text, &rule->private, err);
}

static const struct member {
	const char *key;
	int (*take)(const char *text, struct network_rule *rule, struct err *err);
	bool list;
} members[] = {
	{ "host", parse_text },
	{ "methods", take_method, true },
	{ "paths", take_path, true },
	{ "secret", take_secret },
	{ "inspect", take_inspect },
	{ "private", take_private },
	{ "branches", take_branch, true },
};

static int take_member(const struct member *member, const struct node *node,
		       struct network_rule *rule, struct err *err)
{
	bool list = member->list && node->kind == NODE_LIST && node->child_count;

	for (size_t i = 0; i < (list ? node->child_count : 1); i++) {
		const struct node *value = list ? &node->children[i] : node;

		if (value->kind != NODE_TEXT)
			return err_set(err, EINVAL, "needs %s",
				       member->list ? "a list of one or more values" : "one value");
		if (member->take(value->text, rule, err) < 0)
			return err_result(err);
	}
	return 0;
}

static int parse_map(const struct node *node, struct network_rule *rule, struct err *err)
{
	const char *keys[ARRAY_LEN(members) + 1] = { NULL };
	bool seen[ARRAY_LEN(members)] = { false };

	for (size_t m = 0; m < ARRAY_LEN(members); m++)
		keys[m] = members[m].key;
	for (size_t i = 0; i < node->child_count; i++) {
		const struct node *child = &node->children[i];
		int m = document_key_claim(child, keys, seen, err);

		if (m < 0)
			return m;
		if (take_member(&members[m], child, rule, err) < 0)
			return err_wrap(err, "%s", child->key);
	}
	return seen[0] ? 0 : err_set(err, EINVAL, "a rule needs a host");
}

/* Refuses a rule that could never do what it says. */
static int settle(struct network_rule *rule, struct err *err)
{
	AUTO_FREE char *host = network_rule_host(rule);
	enum address_class class = rule->kind == RULE_RANGE
					   ? address_range_class(&rule->range, rule->bits)
					   : ADDRESS_PUBLIC;

	if (rule->effect == RULE_DENY) {
		if (rule->secret || rule->private || rule->inspect || rule->branches.len)
			return err_set(err, EINVAL,
				       "%s: a deny rule takes only host, methods and paths", host);
		return 0;
	}
	if (class == ADDRESS_FORBIDDEN)
		return err_set(
			err, EPERM,
			"%s: link-local, metadata and multicast addresses are never reachable",
			host);
	if (class == ADDRESS_LOOPBACK || text_equal(rule->name, "localhost") ||
	    text_equal(rule->name, HOST_SERVICES_NAME))
		return err_set(err, EINVAL,
			       "%s: to reach a service on the host, use --allow-host-port PORT",
			       host);
	rule->private |= class == ADDRESS_PRIVATE;
	rule->inspect |= rule->methods.len || rule->paths.len || rule->branches.len || rule->secret;
	return 0;
}

static int add_rule(struct network_rules *rules, struct network_rule *rule, const char *origin,
		    struct err *err)
{
	if (settle(rule, err) < 0)
		return err_result(err);
	if (rules->len >= NETWORK_RULES_MAX)
		return err_set(err, E2BIG, "there can be at most %d rules", NETWORK_RULES_MAX);
	rule->origin = xstrdup(origin);
	*ARRAY_PUSH(rules->items, rules->len) = *rule;
	*rule = (struct network_rule){ 0 };
	return 0;
}

int network_rules_add_text(struct network_rules *rules, enum rule_effect effect, const char *text,
			   const char *origin, struct err *err)
{
	AUTO(network_rule_free) struct network_rule rule = { .effect = effect };

	return parse_text(text, &rule, err) < 0 ? err_result(err)
						: add_rule(rules, &rule, origin, err);
}

int network_rules_add_node(struct network_rules *rules, enum rule_effect effect,
			   const struct node *node, const char *origin, struct err *err)
{
	AUTO(network_rule_free) struct network_rule rule = { .effect = effect };

	if (node->kind == NODE_TEXT)
		return network_rules_add_text(rules, effect, node->text, origin, err);
	if (node->kind != NODE_MAP)
		return err_set(
			err, EINVAL,
			"a rule is HOST[:PORT] or a map with `host`; quote an address in brackets");
	return parse_map(node, &rule, err) < 0 ? err_result(err)
					       : add_rule(rules, &rule, origin, err);
}

int network_add_host_port(struct network_policy *policy, const char *text, struct err *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	uint16_t port;

	if (!port_parse(text_trim(copy), &port))
		return err_set(err, EINVAL, "'%.300s' is not a port from 1 to 65535", text);
	if (!network_has_host_port(policy, port))
		*ARRAY_PUSH(policy->host_ports, policy->host_port_count) = port;
	return 0;
}

int network_add_published(struct network_policy *policy, const char *text, struct err *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *host = text_trim(copy);
	const char *guest = host_cut_port(host);
	struct published_port port;

	if (!port_parse(host, &port.host) || !port_parse(guest ?: host, &port.guest))
		return err_set(err, EINVAL,
			       "'%.300s' is not PORT or HOSTPORT:PORT, from 1 to 65535", text);
	for (size_t i = 0; i < policy->published_count; i++) {
		if (policy->published[i].host != port.host)
			continue;
		if (policy->published[i].guest == port.guest)
			return 0;
		return err_set(err, EINVAL, "the host's port %u is published twice", port.host);
	}
	*ARRAY_PUSH(policy->published, policy->published_count) = port;
	return 0;
}

char *network_rule_host(const struct network_rule *rule)
{
	bool ipv4 = address_is_ipv4(&rule->range);
	struct buf out = { 0 };

	if (rule->kind == RULE_RANGE) {
		buf_printf(&out, "%s%s", ipv4 ? "" : "[", address_text(&rule->range).text);
		if (rule->bits < ADDRESS_BITS)
			buf_printf(&out, "/%d", rule->bits - (ipv4 ? 96 : 0));
		buf_add_text(&out, ipv4 ? "" : "]");
	} else {
		if (rule->kind == RULE_WILDCARD)
			buf_add_text(&out, rule->name[0] ? "*." : "*");
		buf_add_text(&out, rule->name);
	}
	if (rule->first_port == 1 && rule->last_port == UINT16_MAX)
		buf_add_text(&out, ":*");
	else if (rule->first_port != rule->last_port)
		buf_printf(&out, ":%u-%u", rule->first_port, rule->last_port);
	else if (rule->first_port)
		buf_printf(&out, ":%u", rule->first_port);
	return buf_take_text(&out);
}

char *network_rule_text(const struct network_rule *rule)
{
	AUTO(strv_free) struct strv parts = { 0 };
	AUTO_FREE char *host = network_rule_host(rule);

	if (rule->methods.len)
		strv_take(&parts, strv_join(&rule->methods, " "));
	if (rule->paths.len)
		strv_take(&parts, strv_join(&rule->paths, " "));
	if (rule->branches.len) {
		AUTO_FREE char *branches = strv_join(&rule->branches, " ");

		strv_addf(&parts, "branches %s", branches);
	}
	if (rule->secret)
		strv_addf(&parts, "secret %s", rule->secret);
	if (rule->inspect && !parts.len)
		strv_add(&parts, "inspect");
	if (rule->private)
		strv_add(&parts, "private");

	AUTO_FREE char *rest = strv_join(&parts, ", ");

	return parts.len ? xasprintf("%s (%s)", host, rest) : TAKE(host);
}
