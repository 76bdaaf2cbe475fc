/* The values of the keys under `network`. */
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/keys.h"
#include "policy/policy.h"

bool value_rule_fits(const struct value *value, const struct value *bound)
{
	/* The hosts behind "@pip" come later, as rules of their own. */
	return !value->rules.len || network_rule_fits(value->rules.items, bound->rules.items);
}

static int take_rule(enum rule_effect effect, const struct node *node, struct value *value,
		     struct err *err)
{
	if (network_rules_add_node(&value->rules, effect, node, value->origin, err) < 0)
		return err_result(err);
	value->text = network_rule_text(value->rules.items);
	return 0;
}

static int take_rule_text(enum rule_effect effect, const char *text, struct value *value,
			  struct err *err)
{
	if (network_rules_add_text(&value->rules, effect, text, value->origin, err) < 0)
		return err_result(err);
	value->text = network_rule_text(value->rules.items);
	return 0;
}

static int take_allow(const struct policy_key *key, const char *text, struct value *value,
		      struct err *err)
{
	if (text[0] != '@')
		return take_rule_text(RULE_ALLOW, text, value, err);

	int index = choice_find(text, key->choices, "package tool", err);

	if (index < 0)
		return index;
	value->text = xstrdup(key->choices[index]);
	value->from_tool = true;
	return 0;
}

static int take_deny(const struct policy_key *key, const char *text, struct value *value,
		     struct err *err)
{
	return take_rule_text(RULE_DENY, text, value, err);
}

static int take_allow_map(const struct policy_key *key, const struct node *map, struct value *value,
			  size_t *line, struct err *err)
{
	return take_rule(RULE_ALLOW, map, value, err);
}

static int take_deny_map(const struct policy_key *key, const struct node *map, struct value *value,
			 size_t *line, struct err *err)
{
	return take_rule(RULE_DENY, map, value, err);
}

static int add_rule(void *field, const struct value *value, struct err *err)
{
	struct network_rules *rules = field;

	if (rules->len >= NETWORK_RULES_MAX)
		return err_set(err, E2BIG, "all layers together can have at most %d rules",
			       NETWORK_RULES_MAX);
	if (value->rules.len)
		network_rules_add_copy(rules, value->rules.items);
	return 0;
}

static void clear_rules(void *field)
{
	network_rules_free(field);
}

static int take_host_port(const struct policy_key *key, const char *text, struct value *value,
			  struct err *err)
{
	AUTO(network_policy_free) struct network_policy alone = { 0 };

	if (network_add_host_port(&alone, text, err) < 0)
		return err_result(err);
	value->text = xasprintf("%u", alone.host_ports[0]);
	return 0;
}

static int add_host_port(void *field, const struct value *value, struct err *err)
{
	return network_add_host_port(field, value->text, err);
}

static void clear_host_ports(void *field)
{
	struct network_policy *network = field;

	free(TAKE(network->host_ports));
	network->host_port_count = 0;
}

/* Its number is the host's port, which is all that a ceiling bounds. */
static int take_published(const struct policy_key *key, const char *text, struct value *value,
			  struct err *err)
{
	AUTO(network_policy_free) struct network_policy alone = { 0 };

	if (network_add_published(&alone, text, err) < 0)
		return err_result(err);
	value->number = alone.published->host;
	value->text = xasprintf("%u:%u", alone.published->host, alone.published->guest);
	return 0;
}

bool value_same_number(const struct value *value, const struct value *bound)
{
	return value->number == bound->number;
}

static int add_published(void *field, const struct value *value, struct err *err)
{
	return network_add_published(field, value->text, err);
}

static void clear_published(void *field)
{
	struct network_policy *network = field;

	free(TAKE(network->published));
	network->published_count = 0;
}

/* A password is kept out of the text, which is shown, and out of the error. */
static int take_proxy(const struct policy_key *key, const char *text, struct value *value,
		      struct err *err)
{
	if (strcasecmp(text, "none") == 0) {
		value->text = xstrdup("none");
		strv_add(&value->words, "none");
		return 0;
	}

	const char *authority = strncasecmp(text, "http://", 7) == 0 ? text + 7 : "";
	const char *at = strrchr(authority, '@');
	AUTO_FREE char *host = xstrdup(at ? at + 1 : authority);
	char name[HOST_NAME_SIZE];
	struct address address;
	uint16_t number;

	if (text_ends_with(host, "/"))
		*strrchr(host, '/') = '\0';
	value->text = xasprintf("http://%s%s", at ? "***@" : "", host);

	const char *port = host_cut_port(host);

	if ((port && !port_parse(port, &number)) ||
	    (!address_parse(host, &address) && !host_name_clean(host, name)))
		return err_set(err, EINVAL, "expected http://[USER:PASSWORD@]HOST[:PORT], or none");
	strv_addf(&value->words, "http://%s", authority);
	return 0;
}

static void store_proxy(void *field, const struct value *value)
{
	*(char **)field = xstrdup(value->words.items[0]);
}

static int take_no_proxy(const struct policy_key *key, const char *text, struct value *value,
			 struct err *err)
{
	if (!*text || strpbrk(text, ", \t\n"))
		return err_set(err, EINVAL, "'%s' is not one host, domain or range", text);
	value->text = xstrdup(text);
	return 0;
}

const struct value_type type_allow = { take_allow, .clear = clear_rules,
				       .parse_map = take_allow_map, .add = add_rule };
const struct value_type type_deny = { take_deny, .clear = clear_rules, .parse_map = take_deny_map,
				      .add = add_rule };
const struct value_type type_host_ports = { take_host_port, .clear = clear_host_ports,
					    .add = add_host_port };
const struct value_type type_published = { take_published, .clear = clear_published,
					   .add = add_published };
const struct value_type type_proxy = { take_proxy, store_proxy, field_clear_text };
const struct value_type type_no_proxy = { take_no_proxy, field_store_item, field_clear_items };
