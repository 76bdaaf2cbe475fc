#include "apply/patch.h"
#include "rehearsal.h"

/* What git records of a tree. */
#define GIT_STATE                                                                                  \
	"find . -type l -printf '%p %l\\n' -o -type f -printf '%p %m\\n' -exec cksum {} + | sort"

static int try_patch(enum patch_style style, struct buf *patch, struct err *err)
{
	AUTO(application_free) struct application application = { HOLD_SENSITIVE };
	AUTO_FREE char *sets_dir = realpath(SETS, NULL);

	if (application_check(&application, sets_dir, ID, SET_READ, err) < 0)
		return err_result(err);
	return patch_make(&application.review, application.lifted, style, patch, err);
}

static void git_applies_any_patch_and_no_terminal_obeys_one(void **state)
{
	uint64_t seed = 2;

	for (int round = 0; round < 25; round++) {
		AUTO_FREE char *before = draw_script(&seed);
		AUTO_FREE char *after = draw_script(&seed);
		AUTO(buf_free) struct buf patch = { 0 };
		struct err err;

		host_has(before);
		guest_does(after);
		assert_ok(try_patch(PATCH_READABLE, &patch, &err), err);
		assert_false(patch_text_acts(buf_span(&patch)));
		buf_clear(&patch);
		assert_ok(try_patch(PATCH_EXACT, &patch, &err), err);
		assert_false(patch_text_acts(buf_span(&patch)));
		assert_ok(file_write(AT_FDCWD, "patch", buf_span(&patch), 0600, &err), err);
		/* git knows nothing of empty directories, and will not replace nested ones. */
		shell("ws", "find . -mindepth 1 -type d -empty -delete; "
			    "test ! -s ../patch || git apply ../patch");

		AUTO_FREE char *expected = shell_output("guest", GIT_STATE);

		assert_prints("ws", GIT_STATE, expected);
	}
}

static void text_stays_text_and_output_stays_out(void **state)
{
	AUTO(buf_free) struct buf exact = { 0 };
	AUTO(buf_free) struct buf readable = { 0 };
	struct err err;

	host_has("echo '*.o' >.gitignore; seq 50 >old");
	guest_does("printf '\\tcaf\\303\\251\\r\\n' >dos; printf 'a\\033[8mb\\n' >hidden; "
		   "echo '* -diff' >.gitattributes; mv old new; echo object >a.o");
	assert_ok(try_patch(PATCH_EXACT, &exact, &err), err);
	assert_ok(try_patch(PATCH_READABLE, &readable, &err), err);
	assert_non_null(strstr(buf_text(&exact), "\n+\tcaf\xc3\xa9\r\n"));
	assert_non_null(strstr(buf_text(&exact), "\nrename to new\n"));
	assert_null(strstr(buf_text(&exact), "a.o"));
	assert_non_null(strstr(buf_text(&readable), "\n+a\\x1b[8mb\n"));
}

static void files_past_the_limit_are_refused(void **state)
{
	AUTO(buf_free) struct buf patch = { 0 };
	struct err err;

	host_has("touch large");
	guest_does("rm large");
	assert_ok(try_patch(PATCH_EXACT, &patch, &err), err);
	shell("ws", "truncate -s 129M large");
	assert_refused(try_patch(PATCH_EXACT, &patch, &err), err, "limit of 128M");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(git_applies_any_patch_and_no_terminal_obeys_one),
		scratch_test(text_stays_text_and_output_stays_out),
		scratch_test(files_past_the_limit_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
