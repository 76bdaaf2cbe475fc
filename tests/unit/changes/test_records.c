#include "base/alloc.h"
#include "unit.h"
#include "wire/change_check.h"

static void any_record_survives_its_encoding(void **state)
{
	uint64_t seed = 1;
	struct err err;

	for (int i = 0; i < 2000; i++) {
		char name[] = { (char)(1 + draw(&seed, 255)), (char)draw(&seed, 256), 0 };
		struct record sent = { .path = name, .bytes = span_of_text(name) };
		AUTO(record_free) struct record got = { 0 };
		AUTO(buf_free) struct buf first = { 0 };
		AUTO(buf_free) struct buf second = { 0 };

		sent.type = (enum record_type)draw(&seed, RECORD_TYPE_COUNT);
		sent.entry_type = ENTRY_SYMLINK;
		sent.size = sent.offset = sent.saw.size = draw(&seed, UINT64_MAX);
		sent.mtime.tv_sec = (time_t)draw(&seed, UINT64_MAX);
		record_put(&first, &sent);
		for (size_t len = 0; len < first.len; len++)
			assert_int_equal(record_parse(span_of(first.data, len), &got, &err), 0);
		assert_int_equal(record_parse(buf_span(&first), &got, &err), first.len);
		record_put(&second, &got);
		assert_true(span_equal(buf_span(&first), buf_span(&second)));
	}
}

static void a_bad_header_is_refused_before_its_body_comes(void **state)
{
	AUTO(record_free) struct record record = { 0 };
	struct err err;

	assert_refused(record_parse(span_of("\x63\0\0\0\0", 5), &record, &err), err,
		       "unknown type");
	assert_refused(record_parse(span_of("\2\1\0\x10\0", 5), &record, &err), err, "limit of 1M");
	assert_int_equal(record_parse(span_of("\2\0\0\x10\0", 5), &record, &err), 0);
	assert_refused(record_parse(span_of("\3\1\0\0\0x", 6), &record, &err), err, "malformed");
}

static void only_plain_paths_without_git_pass(void **state)
{
	static const char *const bad[] = {
		"",     ".",        "..",     "a/../b", "/a",     "a/",         "a//b",
		".git", "a/.Git/b", ".git. ", "GIT~1",  ".git:x", "a\\.git\\b", ".g\xe2\x80\x8cit"
	};
	static const char *const good[] = { "a",   "...",  "..a/b",    ".github/x",  "a.git",
					    "git", "-rf ", "\n\xff\\", ".gitmodules" };

	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_non_null(change_path_fault(bad[i]));
	for (size_t i = 0; i < ARRAY_LEN(good); i++)
		assert_null(change_path_fault(good[i]));
}

static bool path_passes(size_t name_len, size_t depth)
{
	AUTO(buf_free) struct buf path = { 0 };

	for (size_t i = 0; i < depth; i++)
		buf_printf(&path, "%s%0*d", i ? "/" : "", (int)name_len, 0);
	return !change_path_fault(buf_text(&path));
}

static void paths_pass_up_to_their_limits(void **state)
{
	assert_true(path_passes(255, 16));
	assert_false(path_passes(256, 1));
	assert_false(path_passes(240, 17));
	assert_true(path_passes(1, 256));
	assert_false(path_passes(1, 257));
}

static void only_branches_and_tags_that_git_allows_pass(void **state)
{
	static const char *const bad[] = { "main",
					   "refs/remotes/origin/main",
					   "refs/heads/",
					   "refs/heads/../../config",
					   "refs/heads/a b",
					   "refs/heads/a\nb",
					   "refs/heads/a.lock",
					   "refs/tags/a@{1}" };

	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_non_null(ref_name_fault(bad[i]));
	assert_null(ref_name_fault("refs/heads/fix/caf\xc3\xa9"));
	assert_null(ref_name_fault("refs/tags/v1.0"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_record_survives_its_encoding),
		cmocka_unit_test(a_bad_header_is_refused_before_its_body_comes),
		cmocka_unit_test(only_plain_paths_without_git_pass),
		cmocka_unit_test(paths_pass_up_to_their_limits),
		cmocka_unit_test(only_branches_and_tags_that_git_allows_pass),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
