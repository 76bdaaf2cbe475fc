#include "cli/json.h"

#include "base/alloc.h"
#include "base/io.h"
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

int json_write_line(int fd, const json_t *value, struct err *err)
{
	AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);

	CHECK(text);

	AUTO_FREE char *line = xasprintf("%s\n", text);

	return write_all(fd, line, strlen(line)) < 0 ? err_sys(err, "cannot write JSON") : 0;
}
