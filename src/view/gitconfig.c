/* Reads files from a repository, which may have come out of a stranger's archive. */
#include "view/gitconfig.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/codec.h"
#include "base/text.h"

struct parser {
	struct reader in; /* fails at the end of the text */
	struct buf section, subsection;
	bool has_subsection;
	gitconfig_visit *visit;
	void *context;
};

/* CRLF and the end of the text both read as a newline. */
static int next(struct parser *parser)
{
	const struct span *rest = &parser->in.rest;
	int c = read_u8(&parser->in);

	if (c == '\r' && rest->len > 0 && rest->data[0] == '\n')
		c = read_u8(&parser->in);
	return parser->in.failed ? '\n' : c;
}

static bool is_blank(int c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static bool is_name(int c)
{
	return isalnum(c) || c == '-';
}

static void parse_comment(struct parser *parser)
{
	AUTO(buf_free) struct buf text = { 0 };

	for (int c; (c = next(parser)) != '\n';)
		put_u8(&text, (uint8_t)c);
	parser->visit(&(struct gitconfig_item){ .value = buf_text(&text) }, parser->context);
}

static void emit(struct parser *parser, const char *key, const char *value)
{
	struct gitconfig_item item = {
		.section = buf_text(&parser->section),
		.subsection = parser->has_subsection ? buf_text(&parser->subsection) : NULL,
		.key = key,
		.value = value,
	};

	parser->visit(&item, parser->context);
}

static bool parse_subsection(struct parser *parser)
{
	for (int c; (c = next(parser)) != '"';) {
		if (c == '\\')
			c = next(parser);
		if (c == '\n')
			return false;
		put_u8(&parser->subsection, (uint8_t)c);
	}
	return true;
}

static bool parse_header(struct parser *parser)
{
	int c;

	buf_clear(&parser->section);
	buf_clear(&parser->subsection);
	while (is_name(c = next(parser)) || c == '.')
		put_u8(&parser->section, (uint8_t)tolower(c));
	parser->has_subsection = is_blank(c);
	if (parser->has_subsection) {
		while (is_blank(c))
			c = next(parser);
		if (c != '"' || !parse_subsection(parser))
			return false;
		c = next(parser);
	}
	if (c != ']' || parser->section.len == 0)
		return false;
	emit(parser, NULL, NULL);
	return true;
}

static bool parse_escape(struct parser *parser, struct buf *value)
{
	static const char names[] = "ntb\\\"", meanings[] = "\n\t\b\\\"";
	int c = next(parser);
	const char *name = c ? strchr(names, c) : NULL;

	if (name)
		put_u8(value, (uint8_t)meanings[name - names]);
	return name || c == '\n';
}

static bool parse_value(struct parser *parser, struct buf *value)
{
	bool quoted = false;
	size_t blanks = 0;

	for (int c; (c = next(parser)) != '\n';) {
		if (!quoted && (c == '#' || c == ';')) {
			parse_comment(parser);
			break;
		}
		if (!quoted && is_blank(c)) {
			blanks += value->len > 0;
			continue;
		}
		for (; blanks > 0; blanks--)
			put_u8(value, ' ');
		if (c == '"')
			quoted = !quoted;
		else if (c != '\\')
			put_u8(value, (uint8_t)c);
		else if (!parse_escape(parser, value))
			return false;
	}
	return !quoted;
}

static bool parse_variable(struct parser *parser, int c)
{
	AUTO(buf_free) struct buf key = { 0 };
	AUTO(buf_free) struct buf value = { 0 };

	for (; is_name(c); c = next(parser))
		put_u8(&key, (uint8_t)tolower(c));
	while (c == ' ' || c == '\t')
		c = next(parser);
	if (c != '\n' && (c != '=' || !parse_value(parser, &value)))
		return false;
	emit(parser, buf_text(&key), c == '=' ? buf_text(&value) : NULL);
	return true;
}

bool gitconfig_parse(struct span text, gitconfig_visit *visit, void *context)
{
	struct parser parser = { .in = reader_of(text), .visit = visit, .context = context };
	struct span bom = span_of_text("\xef\xbb\xbf");
	bool sound = true;

	if (span_equal(span_of(text.data, MIN(text.len, bom.len)), bom))
		read_span(&parser.in, bom.len);
	while (sound && !parser.in.failed) {
		int c = next(&parser);

		if (c == '#' || c == ';')
			parse_comment(&parser);
		else if (c == '[')
			sound = parse_header(&parser);
		else if (isalpha(c))
			sound = parse_variable(&parser, c);
		else
			sound = c == '\n' || is_blank(c);
	}
	buf_free(&parser.section);
	buf_free(&parser.subsection);
	return sound;
}

struct search {
	const char *section, *key;
	char *found;
};

static void keep_match(const struct gitconfig_item *item, void *context)
{
	struct search *search = context;

	if (item->key && item->value && !item->subsection &&
	    text_equal(item->section, search->section) && text_equal(item->key, search->key)) {
		free(search->found);
		search->found = xstrdup(item->value);
	}
}

char *gitconfig_get(struct span text, const char *section, const char *key)
{
	struct search search = { section, key, NULL };

	gitconfig_parse(text, keep_match, &search);
	return search.found;
}

static void put_quoted(struct buf *out, const char *text)
{
	put_u8(out, '"');
	for (; *text; text++) {
		if (strchr("\"\\\n", *text))
			put_u8(out, '\\');
		put_u8(out, (uint8_t)(*text == '\n' ? 'n' : *text));
	}
	put_u8(out, '"');
}

void gitconfig_put(struct buf *out, const struct gitconfig_item *item)
{
	const char *quoted = item->key ? item->value : item->subsection;

	buf_printf(out, "%c%s", item->key ? '\t' : '[', item->key ?: item->section);
	if (quoted) {
		buf_add_text(out, item->key ? " = " : " ");
		put_quoted(out, quoted);
	}
	buf_add_text(out, item->key ? "\n" : "]\n");
}
