#include "base/alloc.h"
#include "base/map.h"
#include "base/strv.h"
#include "unit.h"

static void assert_joins_to(const struct strv *list, const char *expected)
{
	AUTO_FREE char *joined = strv_join(list, "|");

	assert_string_equal(joined, expected);
}

static void list_ends_with_null_at_every_length(void **state)
{
	AUTO(strv_free) struct strv list = { 0 };

	for (size_t len = 0; len < 300; len++) {
		assert_null(strv_array(&list)[len]);
		strv_addf(&list, "%zu", len);
	}
	assert_true(strv_contains(&list, "299"));
	assert_false(strv_contains(&list, "300"));
}

static void split_leaves_out_empty_pieces(void **state)
{
	AUTO(strv_free) struct strv list = { 0 };

	strv_split(&list, ":: ", ": ");
	strv_sort(&list);
	assert_joins_to(&list, "");
	strv_split(&list, ":b::a c:", ": ");
	assert_joins_to(&list, "b|a|c");
	strv_sort(&list);
	assert_joins_to(&list, "a|b|c");
}

static void variables_match_by_whole_name(void **state)
{
	AUTO(strv_free) struct strv env = { 0 };

	env_set(&env, "PATHS", "x");
	assert_null(env_get(&env, "PATH"));
	env_set(&env, "PATH", "a=b");
	assert_string_equal(env_get(&env, "PATH"), "a=b");
	env_set(&env, "PATH", env_get(&env, "PATH") + 2);
	assert_joins_to(&env, "PATHS=x|PATH=b");
}

static void pushed_items_are_zeroed(void **state)
{
	AUTO_FREE int *items = NULL;
	size_t len = 0;

	for (int i = 0; i < 300; i++) {
		int *item = ARRAY_PUSH(items, len);

		assert_int_equal(*item, 0);
		*item = i;
	}
	for (int i = 0; i < 300; i++)
		assert_int_equal(items[i], i);
}

static void check_order(const char *key, void *value, void *context)
{
	struct strv *seen = context;

	assert_true(seen->len == 0 || strcmp(seen->items[seen->len - 1], key) < 0);
	strv_add(seen, key);
}

static void map_agrees_with_an_array(void **state)
{
	AUTO(strv_free) struct strv seen = { 0 };
	struct map map = { 0 };
	void *model[100] = { 0 };
	size_t present = 0;
	uint64_t seed = 2;

	for (int step = 0; step < 5000; step++) {
		size_t at = draw(&seed, ARRAY_LEN(model));
		void *value = draw(&seed, 3) ? xcalloc(1, 1) : NULL;
		AUTO_FREE char *key = xasprintf("%zu", at);

		assert_ptr_equal(map_get(&map, key), model[at]);
		assert_ptr_equal(value ? map_put(&map, key, value) : map_remove(&map, key),
				 model[at]);
		present = present + !!value - !!model[at];
		free(model[at]);
		model[at] = value;
		assert_int_equal(map.len, present);
	}
	map_each(&map, check_order, &seen);
	assert_int_equal(seen.len, present);
	map_clear(&map, free);
	assert_int_equal(map.len, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(list_ends_with_null_at_every_length),
		cmocka_unit_test(split_leaves_out_empty_pieces),
		cmocka_unit_test(variables_match_by_whole_name),
		cmocka_unit_test(pushed_items_are_zeroed),
		cmocka_unit_test(map_agrees_with_an_array),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
