#include "cli/policy_show.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/show.h"

#define VALUE_WIDTH_MAX 40

struct policy_row {
	char *key;
	const char *value;  /* NULL for an empty list */
	const char *origin; /* NULL for a default */
};

void policy_table_free(struct policy_table *table)
{
	for (size_t i = 0; i < table->len; i++)
		free(table->rows[i].key);
	free(table->rows);
	*table = (struct policy_table){ 0 };
}

static void add_row(struct policy_table *table, const char *prefix, const struct policy_key *key,
		    const char *value, const char *origin)
{
	*ARRAY_PUSH(table->rows, table->len) =
		(struct policy_row){ xasprintf("%s%s", prefix, key->name), value, origin };
}

static void add_fragment(struct policy_table *table, const char *prefix,
			 const struct fragment *fragment)
{
	for (size_t i = 0; i < fragment->count; i++) {
		const struct setting *setting = &fragment->settings[i];

		if (!setting->count)
			add_row(table, prefix, setting->key, NULL, setting->origin);
		for (size_t j = 0; j < setting->count; j++)
			add_row(table, prefix, setting->key, setting->values[j].text,
				setting->values[j].origin);
	}
}

void policy_table_add_in_force(struct policy_table *table, const struct policy *policy)
{
	const struct policy_file *file;

	for (const struct policy_key *key = policy_keys; key->name; key++) {
		const struct in_force *force = policy_in_force(policy, key);

		/* That nothing is allowed is worth saying. */
		if (!force->count && key->type == &type_allow)
			add_row(table, "", key, NULL, force->origin);
		for (size_t i = 0; i < force->count; i++)
			add_row(table, "", key, force->values[i]->text, force->values[i]->origin);
	}
	for (size_t i = 0; (file = policy_layer(policy, i)); i++)
		add_fragment(table, "ceiling.", &file->ceiling);
}

void policy_table_add_file(struct policy_table *table, const struct policy_file *file)
{
	add_fragment(table, "", &file->body);
	add_fragment(table, "ceiling.", &file->ceiling);
	for (size_t i = 0; i < file->profile_count; i++) {
		AUTO_FREE char *prefix = xasprintf("profiles.%s.", file->profiles[i].name);

		add_fragment(table, prefix, &file->profiles[i]);
	}
}

void policy_table_print(const struct policy_table *table)
{
	size_t key_width = 0, value_width = strlen("(none)");

	for (size_t i = 0; i < table->len; i++) {
		size_t len = strlen(table->rows[i].value ?: "");

		key_width = MAX(key_width, strlen(table->rows[i].key));
		value_width = len > VALUE_WIDTH_MAX ? value_width : MAX(value_width, len);
	}
	for (size_t i = 0; i < table->len; i++) {
		const struct policy_row *row = &table->rows[i];

		show("%-*s  %-*s  %s", (int)key_width, row->key, (int)value_width,
		     row->value ?: "(none)", row->origin ?: "default");
	}
}

/* An origin in a file is "/FILE:LINE". */
static void set_origin(json_t *object, const char *origin)
{
	const char *colon = *origin == '/' ? strrchr(origin, ':') : NULL;
	AUTO_FREE char *file = colon ? xstrndup(origin, (size_t)(colon - origin)) : NULL;

	json_set_text(object, "origin", origin);
	json_set_text(object, "file", file);
	json_object_set_new(object, "line",
			    colon ? json_integer(strtol(colon + 1, NULL, 10)) : json_null());
}

json_t *policy_table_json(const struct policy_table *table)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < table->len; i++) {
		json_t *object = json_object();

		json_set_text(object, "key", table->rows[i].key);
		json_set_text(object, "value", table->rows[i].value);
		set_origin(object, table->rows[i].origin ?: "default");
		json_array_append_new(rows, object);
	}
	return rows;
}
