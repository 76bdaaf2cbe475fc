/* A secret as people write it. Each mapping is a table of members. */
#include <ctype.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/secret.h"
#include "policy/tier.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define ALNUM LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS

#define WORD_MAX 100
#define TEXT_MAX 4095
#define LIST_MAX 500
#define MEMBERS_MAX 12
#define EXPIRES_DEFAULT_MS ((uint64_t)5 * 60 * 1000)
#define EXPIRES_MAX_MS ((uint64_t)30 * 86400 * 1000)

struct member {
	const char *key;
	size_t offset;
	/* Takes one piece of text; or, without it, `take_node` takes all. */
	int (*take)(const char *text, void *field, struct err *err);
	int (*take_node)(const struct node *node, void *field, size_t *line, struct err *err);
	bool list, required;
};

static bool made_of(const char *text, const char *letters)
{
	return *text && !text[strspn(text, letters)] && strlen(text) <= WORD_MAX;
}

static char *lowered(const char *text)
{
	char *copy = xstrdup(text);

	for (char *c = copy; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return copy;
}

static int take_texts(const struct member *member, const struct node *node, void *field,
		      size_t *line, struct err *err)
{
	bool list = member->list && node->kind == NODE_LIST && node->child_count;

	if (list && node->child_count > LIST_MAX)
		return err_set(err, E2BIG, "the list is longer than the limit of %d", LIST_MAX);
	for (size_t i = 0; i < (list ? node->child_count : 1); i++) {
		const struct node *value = list ? &node->children[i] : node;

		*line = value->line;
		if (value->kind != NODE_TEXT)
			return err_set(err, EINVAL, "needs %s",
				       member->list ? "a list of one or more values" : "one value");
		if (strlen(value->text) > TEXT_MAX)
			return err_set(err, E2BIG, "longer than the limit of %d bytes", TEXT_MAX);
		if (member->take(value->text, field, err) < 0)
			return err_result(err);
	}
	return 0;
}

/* `members` ends with one that has no key. */
static int take_members(const struct member *members, const struct node *map, void *into,
			size_t *line, struct err *err)
{
	const char *keys[MEMBERS_MAX + 1] = { NULL };
	bool seen[MEMBERS_MAX] = { false };

	if (map->kind != NODE_MAP)
		return err_set(err, EINVAL, "expected a mapping, such as {%s: ...}", members->key);
	for (size_t m = 0; members[m].key; m++)
		keys[m] = members[m].key;
	for (size_t i = 0; i < map->child_count; i++) {
		const struct node *child = &map->children[i];
		int m = document_key_claim(child, keys, seen, err);

		*line = child->line;
		if (m < 0)
			return m;

		void *field = (char *)into + members[m].offset;

		if ((members[m].take ? take_texts(&members[m], child, field, line, err)
				     : members[m].take_node(child, field, line, err)) < 0)
			return err_wrap(err, "%s", members[m].key);
	}
	*line = map->line;
	for (size_t m = 0; members[m].key; m++)
		if (members[m].required && !seen[m])
			return err_set(err, EINVAL, "needs `%s`", members[m].key);
	return 0;
}

static int check_token(const char *text, struct err *err)
{
	bool plain = *text;

	for (const char *at = text; *at; at++)
		plain &= *at > ' ' && *at < 127;
	return plain ? 0 : err_set(err, EINVAL, "'%.300s' is not one word of ASCII", text);
}

static int take_token(const char *text, void *field, struct err *err)
{
	*(char **)field = xstrdup(text);
	return check_token(text, err);
}

static int take_tokens(const char *text, void *field, struct err *err)
{
	strv_add(field, text);
	return check_token(text, err);
}

static int take_word(const char *text, void *field, struct err *err)
{
	if (!made_of(text, ALNUM "-_."))
		return err_set(err, EINVAL, "'%.300s' is not up to %d letters, digits, - _ and .",
			       text, WORD_MAX);
	*(char **)field = xstrdup(text);
	return 0;
}

static int take_url(const char *text, void *field, struct err *err)
{
	const char *rest = strncasecmp(text, "https://", 8) == 0 ? text + 8 : "";
	AUTO_FREE char *authority = xstrndup(rest, strcspn(rest, "/?"));
	struct destination to;

	if (!destination_parse(authority, &to) || strchr(text, '#') || check_token(text, err) < 0)
		return err_set(err, EINVAL, "expected https://HOST[:PORT][/PATH]");
	*(char **)field = xasprintf("https://%s", rest);
	return 0;
}

/* The text is kept out of the error: it may be the value, written here by mistake. */
static int check_variable(const char *text, struct err *err)
{
	if (!made_of(text, ALNUM "_") || isdigit((unsigned char)*text))
		return err_set(err, EINVAL, "expected the name of a variable, without a $");
	return 0;
}

static int take_input(enum secret_kind kind, const char *text, struct secret_input *input,
		      struct err *err)
{
	if (input->kind)
		return err_set(err, EINVAL, "give one source, not several");
	if (kind == SECRET_FILE && text[0] != '/')
		return err_set(err, EINVAL, "'%.300s' is not an absolute path; start it with /",
			       text);
	*input = (struct secret_input){ kind, xstrdup(text) };
	return kind == SECRET_ENV ? check_variable(text, err) : 0;
}

static int take_file(const char *text, void *field, struct err *err)
{
	return take_input(SECRET_FILE, text, field, err);
}

static int take_env(const char *text, void *field, struct err *err)
{
	return take_input(SECRET_ENV, text, field, err);
}

static int take_file_or_env(const struct node *node, void *field, size_t *line, struct err *err)
{
	static const struct member members[] = { { "file", 0, take_file },
						 { "env", 0, take_env },
						 { 0 } };

	if (node->kind != NODE_MAP || !node->child_count)
		return err_set(err, EINVAL, "expected {file: PATH} or {env: NAME}");
	return take_members(members, node, field, line, err);
}

static int take_argument(const char *text, void *field, struct err *err)
{
	struct strv *words = field;

	/* PATH often leads into a project, whose files would then run on the host. */
	if (!words->len && text[0] != '/')
		return err_set(err, EINVAL, "'%.300s' is not an absolute path; start it with /",
			       text);
	strv_add(words, text);
	return 0;
}

static int take_expiry(const char *text, void *field, struct err *err)
{
	uint64_t *ms = field;

	if (parse_duration(text, ms, err) < 0)
		return err_result(err);
	if (*ms < 1000 || *ms > EXPIRES_MAX_MS)
		return err_set(err, ERANGE, "'%s' is out of range; give 1s to 30d", text);
	return 0;
}

#define FROM(member) offsetof(struct secret_source, member)

static int take_command(const struct node *node, void *field, size_t *line, struct err *err)
{
	static const struct member members[] = {
		{ "run", FROM(run), take_argument, .list = true, .required = true },
		{ "expires", FROM(expires_ms), take_expiry },
		{ "revoke", FROM(revoke), take_argument, .list = true },
		{ 0 },
	};
	struct secret_source *from = field;

	from->kind = SECRET_COMMAND;
	from->expires_ms = EXPIRES_DEFAULT_MS;
	return node->kind == NODE_MAP ? take_members(members, node, from, line, err)
				      : take_texts(members, node, &from->run, line, err);
}

static int take_repository(const char *text, void *field, struct err *err)
{
	struct strv *repositories = field;
	size_t owner_len = strcspn(text, "/");
	const char *name = text + owner_len + (text[owner_len] == '/');

	if (!owner_len || strspn(text, ALNUM "-_") != owner_len || !made_of(name, ALNUM "-_.") ||
	    !name[strspn(name, ".")])
		return err_set(err, EINVAL, "'%.300s' is not OWNER/NAME", text);
	if (repositories->len && strncasecmp(text, repositories->items[0], owner_len + 1) != 0)
		return err_set(err, EINVAL,
			       "one token covers one owner; define another secret for %s", text);
	strv_add(repositories, text);
	return 0;
}

static int take_permissions(const struct node *node, void *field, size_t *line, struct err *err)
{
	static const char *const levels[] = { "read", "write", "admin", NULL };

	if (node->kind != NODE_MAP || !node->child_count || node->child_count > LIST_MAX)
		return err_set(err, EINVAL, "expected a mapping, such as {contents: read}");
	for (size_t i = 0; i < node->child_count; i++) {
		const struct node *child = &node->children[i];
		AUTO_FREE char *name = lowered(child->key);
		int level = choice_find(child->text ?: "", levels, "level", err);

		*line = child->line;
		if (level < 0)
			return err_wrap(err, "%.300s", child->key);
		if (!made_of(name, LOWER "_") || env_get(field, name))
			return err_set(err, EINVAL, "'%.300s' is repeated, or is no permission",
				       child->key);
		env_set(field, name, levels[level]);
	}
	return 0;
}

static int take_github_app(const struct node *node, void *field, size_t *line, struct err *err)
{
	/* Without repositories or permissions, GitHub gives all that the installation has. */
	static const struct member members[] = {
		{ "app_id", FROM(client_id), take_word, .required = true },
		{ "private_key", FROM(input), .take_node = take_file_or_env, .required = true },
		{ "repositories", FROM(repositories), take_repository, .list = true,
		  .required = true },
		{ "permissions", FROM(permissions), .take_node = take_permissions,
		  .required = true },
		{ "api_url", FROM(url), take_url },
		{ 0 },
	};
	struct secret_source *from = field;
	int r = take_members(members, node, from, line, err);

	from->kind = SECRET_GITHUB_APP;
	from->url = from->url ?: xstrdup("https://api.github.com");
	return r;
}

static int take_oauth2(const struct node *node, void *field, size_t *line, struct err *err)
{
	static const struct member members[] = {
		{ "token_url", FROM(url), take_url, .required = true },
		{ "client_id", FROM(client_id), take_token },
		{ "client_secret", FROM(input), .take_node = take_file_or_env },
		{ "scopes", FROM(scopes), take_tokens, .list = true },
		{ "audience", FROM(audiences), take_tokens, .list = true },
		{ "resource", FROM(resources), take_tokens, .list = true },
		{ "subject_token", FROM(subject), .take_node = take_file_or_env },
		{ "subject_token_type", FROM(subject_type), take_token },
		{ "revoke_url", FROM(revoke_url), take_url },
		{ 0 },
	};
	struct secret_source *from = field;

	from->kind = SECRET_OAUTH2;
	if (take_members(members, node, from, line, err) < 0)
		return err_result(err);
	if (from->input.kind && !from->client_id)
		return err_set(err, EINVAL, "`client_secret` needs `client_id`");
	if (from->subject_type && !from->subject.kind)
		return err_set(err, EINVAL, "`subject_token_type` needs `subject_token`");
	if (!from->input.kind && !from->subject.kind)
		return err_set(err, EINVAL, "needs `client_secret`, `subject_token` or both");
	return 0;
}

static int take_source(const struct node *node, void *field, size_t *line, struct err *err)
{
	static const struct member members[] = {
		{ "file", FROM(input), take_file },
		{ "env", FROM(input), take_env },
		{ "command", .take_node = take_command },
		{ "github_app", .take_node = take_github_app },
		{ "oauth2", .take_node = take_oauth2 },
		{ 0 },
	};
	struct secret_source *from = field;

	if (node->kind != NODE_MAP || node->child_count != 1)
		return err_set(
			err, EINVAL,
			"expected one of {file: PATH}, {env: NAME}, {command: ...}, {github_app: ...} and {oauth2: ...}");

	int r = take_members(members, node, from, line, err);

	from->kind = from->kind ?: from->input.kind;
	return r;
}

static int take_host(const char *text, void *field, struct err *err)
{
	struct network_rules *hosts = field;

	if (network_rules_add_text(hosts, RULE_ALLOW, text, "", err) < 0)
		return err_result(err);

	const struct network_rule *host = &hosts->items[hosts->len - 1];

	if (strchr(text, ',') || (host->kind == RULE_WILDCARD && !host->name[0]))
		return err_set(err, EINVAL, "'%.300s' is not HOST[:PORT] or *.DOMAIN[:PORT]", text);
	return 0;
}

static int take_variable(const char *text, void *field, struct err *err)
{
	strv_add(field, text);
	return check_variable(text, err);
}

static int take_header(const char *text, void *field, struct err *err)
{
	static const char *const framing[] = { "host",    "content-length", "transfer-encoding",
					       "upgrade", "connection",     "proxy-authorization" };
	AUTO_FREE char *name = lowered(text);
	bool fit = made_of(name, LOWER DIGITS "-_");

	for (size_t i = 0; i < ARRAY_LEN(framing); i++)
		fit &= !text_equal(name, framing[i]);
	if (!fit)
		return err_set(err, EINVAL, "'%.300s' is not a header that can carry a secret",
			       text);
	strv_take(field, TAKE(name));
	return 0;
}

static int take_optional(const char *text, void *field, struct err *err)
{
	static const char *const words[] = { "false", "true", NULL };
	int index = choice_find(text, words, "choice here", err);

	*(bool *)field = index == 1;
	return MIN(index, 0);
}

#define OWN(member) offsetof(struct secret, member)

int secret_parse(const struct node *map, const char *origin, struct secret *secret, size_t *line,
		 struct err *err)
{
	static const struct member members[] = {
		{ "from", OWN(from), .take_node = take_source, .required = true },
		{ "hosts", OWN(hosts), take_host, .list = true, .required = true },
		{ "env", OWN(env), take_variable, .list = true },
		{ "headers", OWN(headers), take_header, .list = true },
		{ "prefix", OWN(prefix), take_word },
		{ "username", OWN(username), take_word },
		{ "optional", OWN(optional), take_optional },
		{ 0 },
	};

	secret->name = lowered(map->key);
	secret->origin = xstrdup(origin);
	if (!made_of(secret->name, LOWER DIGITS "-_"))
		return err_set(err, EINVAL,
			       "'%.300s' is not a name of up to %d letters, digits, - and _",
			       map->key, WORD_MAX);
	if (take_members(members, map, secret, line, err) < 0)
		return err_wrap(err, "%s", secret->name);
	if (!secret->headers.len)
		strv_add(&secret->headers, "authorization");
	return 0;
}
