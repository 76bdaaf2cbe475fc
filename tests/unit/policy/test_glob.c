#include "policy/glob.h"
#include "unit.h"

static bool covers(const char *file, const char *path, bool is_dir, bool fold_case)
{
	AUTO(globs_free) struct globs globs = { .fold_case = fold_case };

	globs_add_file(&globs, span_of_text(file));
	return globs_cover(&globs, path, is_dir);
}

static void patterns_mean_what_gitignore_says(void **state)
{
	static const struct {
		const char *file, *covered, *spared;
	} cases[] = {
		{ "build", "a/build/x", "a/builds" },
		{ "*.o", "a/.o", "a.obj" },
		{ "/top", "top", "a/top" },
		{ "a/b", "a/b", "x/a/b" },
		{ "out/", "out/x", "out" },
		{ "a/*.c", "a/x.c", "a/b/x.c" },
		{ "/a?c", "abc", "a/c" },
		{ "**/a/b", "x/y/a/b", "xa/b" },
		{ "a/**", "a/b/c", "a" },
		{ "a/**/b", "a/b", "a/xb" },
		{ "a/**\\/b", "a/x/y/b", "a/b" },
		{ "/a**b", "axb", "a/b" },
		{ "a**/b", "ax/b", "a/x/b" },
		{ "[a-c]x", "bx", "dx" },
		{ "/a[!b]c", "axc", "a/c" },
		{ "[]-]", "]", "a" },
		{ "[[:digit:]x]", "7", "d" },
		{ "\\#a\n#b", "#a", "#b" },
		{ "\\!a", "!a", "a" },
		{ "\\*", "*", "a" },
		{ "a  ", "a", "a " },
		{ "a\\  ", "a ", "a" },
		{ " a", " a", "a" },
		{ "*.log\n!keep.log", "x.log", "keep.log" },
		{ "d/\n!d/keep\ne/*\n!e/keep", "d/keep", "e/keep" },
		{ "\xef\xbb\xbfx\r\ny\r\n", "x", "y\r" },
		{ "\xff*", "\xff\n", "\xfe" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (!covers(cases[i].file, cases[i].covered, false, false) ||
		    covers(cases[i].file, cases[i].spared, false, false))
			fail_msg("wrong for '%s'", cases[i].file);
}

static void the_last_pattern_gives_the_verdict(void **state)
{
	AUTO(globs_free) struct globs globs = { 0 };

	globs_add_file(&globs, span_of_text("*.a\n!x*\nxx.a\nd/"));
	assert_int_equal(globs_test(&globs, "y.a", false), GLOB_MATCH);
	assert_int_equal(globs_test(&globs, "x.a", false), GLOB_NEGATED);
	assert_int_equal(globs_test(&globs, "xx.a", false), GLOB_MATCH);
	assert_int_equal(globs_test(&globs, "d", true), GLOB_MATCH);
	assert_int_equal(globs_test(&globs, "d/y", false), GLOB_NONE);
	assert_int_equal(globs_test(&globs, "", true), GLOB_NONE);
}

static void malformed_patterns_add_nothing(void **state)
{
	AUTO(globs_free) struct globs globs = { 0 };

	globs_add_file(&globs, span_of_text("\n  \n# c\n!\n/\n[a\na\\\n[[:nope:]]\n[a-\n[\n[!"));
	assert_int_equal(globs.len, 0);
}

static void case_is_folded_only_on_request(void **state)
{
	assert_false(covers(".envrc", ".ENVrc", false, false));
	assert_true(covers(".envrc", ".ENVrc", false, true));
	assert_true(covers("[A-C]\\X", "bx", false, true));
	assert_false(covers("[!A]", "a", false, true));
	assert_false(covers("@", "`", false, true));
}

static char *repeat(struct buf *buf, const char *piece, size_t count, const char *end)
{
	buf_clear(buf);
	while (count--)
		buf_add_text(buf, piece);
	buf_add_text(buf, end);
	return buf_text(buf);
}

/* A matcher that backtracks would never finish these. */
static void many_stars_take_polynomial_time(void **state)
{
	AUTO(buf_free) struct buf pattern = { 0 };
	AUTO(buf_free) struct buf path = { 0 };

	repeat(&pattern, "*a", 100, "*b*");
	assert_false(covers(buf_text(&pattern), repeat(&path, "a", 255, ""), false, false));
	assert_true(covers(buf_text(&pattern), repeat(&path, "a", 254, "b"), false, false));
	repeat(&pattern, "**/a/", 200, "b/**");
	assert_false(covers(buf_text(&pattern), repeat(&path, "a/", 2000, "c"), false, false));
	assert_true(covers(buf_text(&pattern), repeat(&path, "a/", 2000, "b/c"), false, false));
	assert_true(covers(repeat(&pattern, "[:", 500000, "x]"), "x", false, false));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_mean_what_gitignore_says),
		cmocka_unit_test(the_last_pattern_gives_the_verdict),
		cmocka_unit_test(malformed_patterns_add_nothing),
		cmocka_unit_test(case_is_folded_only_on_request),
		cmocka_unit_test(many_stars_take_polynomial_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
