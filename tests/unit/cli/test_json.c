#include <unistd.h>

#include "base/io.h"
#include "cli/json.h"
#include "unit.h"

static void any_text_becomes_one_line_of_ascii(void **state)
{
	AUTO_JSON json_t *object = json_object();
	AUTO_CLOSE int fd = memory_file(span_of_text(""));
	char line[200] = "";
	struct err err;

	json_set_text(object, "a", "é\n\x1b");
	json_set_text(object, "b", "x\xff");
	json_set_text(object, "c", NULL);
	assert_ok(json_write_line(fd, object, &err), err);
	assert_true(pread(fd, line, sizeof(line) - 1, 0) > 0);
	assert_string_equal(
		line,
		"{\"a\":\"\\u00E9\\n\\u001B\",\"b\":\"x\\\\xff\",\"b_hex\":\"78ff\",\"c\":null}\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_text_becomes_one_line_of_ascii),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
