/* Reads a policy file, which an agent may have written. libyaml yields events; this builds the
 * tree. */
#include "policy/document.h"

#include <ctype.h>
#include <strings.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/units.h"

#define QUOTE_ADVICE "put a value that starts with *, @, & or ! in quotes"

struct parser {
	yaml_parser_t yaml;
	yaml_event_t event;
	struct span text;
	size_t line;     /* of the event, or of the failure */
	const char *key; /* whose value is being read, or NULL */
};

static void parser_free(struct parser *parser)
{
	yaml_event_delete(&parser->event);
	yaml_parser_delete(&parser->yaml);
}

void node_free(struct node *node)
{
	for (size_t i = 0; i < node->child_count; i++)
		node_free(&node->children[i]);
	free(node->children);
	free(node->key);
	free(node->text);
	*node = (struct node){ 0 };
}

static size_t line_at(struct span text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < MIN(offset, text.len); i++)
		line += text.data[i] == '\n';
	return line;
}

static int describe_failure(struct parser *parser, struct err *err)
{
	const yaml_parser_t *yaml = &parser->yaml;
	const char *problem = yaml->problem ? yaml->problem : "out of memory";
	/* Text from a web page has these. They are invisible, and libyaml fails on a later line. */
	const uint8_t *pasted = memmem(parser->text.data, parser->text.len, ":\xc2\xa0", 3);

	/* libyaml reads ahead, so the fault may lie beyond the current key. */
	parser->key = NULL;
	if (yaml->error == YAML_READER_ERROR) {
		parser->line = line_at(parser->text, yaml->problem_offset);
		return err_set(err, EINVAL, "%s; save the file as UTF-8 text", problem);
	}
	parser->line = yaml->problem_mark.line + 1;
	if (pasted && line_at(parser->text, (size_t)(pasted - parser->text.data)) <= parser->line) {
		parser->line = line_at(parser->text, (size_t)(pasted - parser->text.data));
		return err_set(err, EINVAL, "a no-break space follows the colon; type a plain one");
	}
	if (yaml->buffer.pointer[0] == '`')
		return err_set(
			err, EINVAL,
			"not valid YAML: remove Markdown's ``` lines, and quote a value that starts with `");
	if (!yaml->context)
		return err_set(err, EINVAL, "not valid YAML: %s", problem);
	if (strstr(yaml->context, "alias") || strstr(yaml->context, "anchor") ||
	    strstr(yaml->context, " tag") || yaml->buffer.pointer[0] == '@')
		return err_set(err, EINVAL, "not valid YAML: " QUOTE_ADVICE);
	return err_set(err, EINVAL, "not valid YAML: %s (%s, from line %zu)%s", problem,
		       yaml->context, yaml->context_mark.line + 1,
		       yaml->buffer.pointer[0] == '\t' ? "; indent with spaces, not tabs" : "");
}

static bool has_anchor_or_tag(const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_SCALAR_EVENT:
		return event->data.scalar.anchor || event->data.scalar.tag;
	case YAML_SEQUENCE_START_EVENT:
		return event->data.sequence_start.anchor || event->data.sequence_start.tag;
	case YAML_MAPPING_START_EVENT:
		return event->data.mapping_start.anchor || event->data.mapping_start.tag;
	default:
		return false;
	}
}

static int next_event(struct parser *parser, struct err *err)
{
	yaml_event_delete(&parser->event);
	if (!yaml_parser_parse(&parser->yaml, &parser->event))
		return describe_failure(parser, err);
	parser->line = parser->event.start_mark.line + 1;
	if (parser->event.type == YAML_ALIAS_EVENT || has_anchor_or_tag(&parser->event))
		return err_set(
			err, EINVAL,
			"aliases, anchors and tags are not allowed; write the value out, and " QUOTE_ADVICE);
	return 0;
}

static int take_text(const yaml_event_t *event, char **text, struct err *err)
{
	AUTO_FREE char *copy = xstrdup((const char *)event->data.scalar.value);

	if (strlen(copy) != event->data.scalar.length)
		return err_set(err, EINVAL, "text cannot hold a NUL character");
	*text = xstrdup(text_trim(copy));
	return 0;
}

static bool is_null(const yaml_event_t *event)
{
	const char *text = (const char *)event->data.scalar.value;

	return event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!text[0] || text_equal(text, "~") || strcasecmp(text, "null") == 0);
}

/* YAML takes a word processor's quotes for text, and a pattern in them would match nothing. */
static bool has_curly_quotes(const struct parser *parser)
{
	const char *text = (const char *)parser->event.data.scalar.value;
	const char *key = parser->key ?: "";

	if (parser->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE ||
	    strcasecmp(key, "task") == 0 || strcasecmp(key, "purpose") == 0)
		return false;
	return text_after(text, "\u2018") || text_after(text, "\u201c") ||
	       text_after(text, "\u201e");
}

/* Leaves the parser at the first event of the key's value. */
static int take_key(struct parser *parser, struct node *member, struct err *err)
{
	if (parser->event.type != YAML_SCALAR_EVENT)
		return err_set(err, EINVAL, "a key must be a word, not a list or a mapping");
	if (take_text(&parser->event, &member->key, err) < 0)
		return err_result(err);
	parser->key = member->key;
	return next_event(parser, err);
}

/* From the node's first event to its last. */
static int take_node(struct parser *parser, struct node *node, unsigned depth, struct err *err)
{
	const char *own_key = parser->key;

	if (parser->event.type == YAML_SCALAR_EVENT) {
		if (is_null(&parser->event))
			return 0;
		if (has_curly_quotes(parser))
			return err_set(err, EINVAL,
				       "the quotation marks are curly; type straight ones");
		node->kind = NODE_TEXT;
		return take_text(&parser->event, &node->text, err);
	}
	if (depth == DOCUMENT_DEPTH_MAX)
		return err_set(err, EINVAL, "nested deeper than the limit of %d levels",
			       DOCUMENT_DEPTH_MAX);
	node->kind = parser->event.type == YAML_MAPPING_START_EVENT ? NODE_MAP : NODE_LIST;
	while (next_event(parser, err) == 0) {
		if (parser->event.type == YAML_MAPPING_END_EVENT ||
		    parser->event.type == YAML_SEQUENCE_END_EVENT)
			return 0;

		struct node *child = ARRAY_PUSH(node->children, node->child_count);

		child->line = parser->line;
		if ((node->kind == NODE_MAP && take_key(parser, child, err) < 0) ||
		    take_node(parser, child, depth + 1, err) < 0)
			break;
		parser->key = own_key;
	}
	return err_result(err);
}

static int take_stream(struct parser *parser, struct node *root, struct err *err)
{
	while (next_event(parser, err) == 0) {
		if (parser->event.type == YAML_STREAM_END_EVENT)
			return 0;
		if (parser->event.type != YAML_DOCUMENT_START_EVENT)
			continue;
		if (root->line)
			return err_set(err, EINVAL,
				       "a second document starts here; a file may hold only one");
		if (next_event(parser, err) < 0)
			break;
		root->line = parser->line;
		if (take_node(parser, root, 0, err) < 0)
			break;
	}
	return err_result(err);
}

int document_parse(const char *name, struct span text, struct node *root, struct err *err)
{
	AUTO(parser_free) struct parser parser = { .text = text };

	if (text.len > DOCUMENT_SIZE_MAX)
		return err_set(err, EFBIG, "%s is larger than the limit of %s", name,
			       format_size(DOCUMENT_SIZE_MAX).text);
	if (text.len == 0)
		return 0;
	CHECK(yaml_parser_initialize(&parser.yaml));
	yaml_parser_set_input_string(&parser.yaml, text.data, text.len);
	if (take_stream(&parser, root, err) == 0)
		return 0;
	if (parser.key)
		err_prepend(err, "%s", parser.key);
	return err_wrap(err, "%s:%zu", name, parser.line);
}

int document_key_find(const char *word, const char *const *keys, struct err *err)
{
	AUTO(strv_free) struct strv all = { 0 };

	for (int i = 0; keys[i]; i++)
		if (strcasecmp(word, keys[i]) == 0)
			return i;

	const char *nearest = text_nearest(word, keys);

	if (nearest)
		return err_set(err, EINVAL, "unknown key; did you mean '%s'?", nearest);
	strv_add_array(&all, keys);

	AUTO_FREE char *list = strv_join(&all, ", ");

	return err_set(err, EINVAL, "unknown key; %sthe keys here are %s",
		       strchr(word, '.') ? "nest keys instead of joining them with dots; " : "",
		       list);
}

int document_key_claim(const struct node *member, const char *const *keys, bool *seen,
		       struct err *err)
{
	int index = document_key_find(member->key, keys, err);

	if (index < 0)
		return err_wrap(err, "%.300s", member->key);
	if (seen[index])
		return err_set(err, EINVAL, "'%s' is repeated", member->key);
	seen[index] = true;
	return index;
}

void document_quote(struct buf *out, const char *text)
{
	bool plain = *text && !text_equal(text, "-") && strcasecmp(text, "null") != 0;

	for (const char *at = text; *at; at++)
		plain &= isalnum((unsigned char)*at) || strchr("/._-", *at);
	if (plain) {
		buf_add_text(out, text);
		return;
	}
	buf_add_text(out, "\"");
	for (const char *at = text; *at; at++)
		if ((unsigned char)*at < ' ' || *at == 0x7f)
			buf_printf(out, "\\x%02x", (unsigned)*at);
		else
			buf_printf(out, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at);
	buf_add_text(out, "\"");
}
