#include "base/json.h"

#include "base/alloc.h"
#include "base/text.h"

void json_set_text(json_t *object, const char *key, const char *text)
{
	if (!text || text_is_utf8(span_of_text(text))) {
		json_object_set_new(object, key, text ? json_string(text) : json_null());
		return;
	}

	AUTO_FREE char *escaped = text_escape(text);
	AUTO_FREE char *hex_key = xasprintf("%s_hex", key);
	AUTO_FREE char *hex = text_hex(span_of_text(text));

	json_object_set_new(object, key, json_string(escaped));
	json_object_set_new(object, hex_key, json_string(hex));
}

json_t *json_of_strv(const struct strv *strv)
{
	json_t *array = json_array();

	for (size_t i = 0; i < strv->len; i++) {
		const char *text = strv->items[i];
		AUTO_FREE char *escaped =
			text_is_utf8(span_of_text(text)) ? NULL : text_escape(text);

		json_array_append_new(array, json_string(escaped ?: text));
	}
	return array;
}

const char *json_get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

uint64_t json_get_count(const json_t *object, const char *key)
{
	json_int_t value = json_integer_value(json_object_get(object, key));

	return value < 0 ? 0 : (uint64_t)value;
}
