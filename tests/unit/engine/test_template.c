#include "engine/template.h"
#include "scratch.h"

static char *publish(const char *cache, const char *recipe)
{
	static const char *const files[] = { TEMPLATE_MEMORY, TEMPLATE_STATE, TEMPLATE_DISK };
	AUTO_FREE char *draft = NULL;
	char *path = NULL;
	struct err err;

	setenv("XDG_CACHE_HOME", cache, 1);
	assert_ok(template_path(span_of_text(recipe), &path, &err), err);
	assert_ok(template_draft(path, &draft, &err), err);
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		AUTO_FREE char *file = path_join(draft, files[i]);

		scratch_write(file, "contents");
	}
	assert_false(file_exists(path));
	assert_ok(template_publish(draft, path, recipe, &err), err);
	return path;
}

static bool is_sound(const char *path)
{
	AUTO_FREE char *label = NULL;

	return template_is_sound(path, &label);
}

static void damaged_or_condemned_template_is_unsound(void **state)
{
	AUTO_FREE char *damaged = publish(*state, "one");
	AUTO_FREE char *condemned = publish(*state, "two");
	AUTO_FREE char *memory = path_join(damaged, TEMPLATE_MEMORY);
	AUTO_FREE char *label = NULL;

	assert_true(template_is_sound(damaged, &label));
	assert_string_equal(label, "one");
	assert_int_equal(chmod(memory, 0600) | truncate(memory, 1), 0);
	assert_false(is_sound(damaged));
	assert_true(is_sound(condemned));
	template_condemn(condemned);
	assert_false(is_sound(condemned));
	free(publish(*state, "one"));
	assert_true(is_sound(damaged));
}

static void least_recently_used_template_makes_room(void **state)
{
	AUTO(strv_free) struct strv paths = { 0 };

	for (time_t i = 0; i < 6; i++) {
		AUTO_FREE char *recipe = xasprintf("recipe %d", (int)i);
		struct timespec long_ago[2] = { { i }, { i } };

		strv_take(&paths, publish(*state, recipe));
		assert_int_equal(utimensat(AT_FDCWD, paths.items[i], long_ago, 0), 0);
	}
	assert_true(is_sound(paths.items[0]));
	free(publish(*state, "one more"));
	for (size_t i = 0; i < paths.len; i++)
		assert_int_equal(file_exists(paths.items[i]), i != 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(damaged_or_condemned_template_is_unsound),
		scratch_test(least_recently_used_template_makes_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
