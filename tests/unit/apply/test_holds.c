/* Which changes are held back as ignored output or as sensitive, and for how long. */
#include "apply/confined.h"
#include "rehearsal.h"

/* Each path that has exactly the hold `hold`, with a space after it. */
static void assert_held(unsigned hold, const char *expected)
{
	AUTO(application_free) struct application application = { .skips_commits = true };
	AUTO(buf_free) struct buf held = { 0 };
	const struct review *review = &application.review;
	struct err err;

	assert_ok(application_check(&application, SETS, ID, SET_READ, &err), err);
	for (size_t i = 0; i < review->set.change_count; i++)
		if (review->items[i].holds == hold && !review->items[i].implied)
			buf_printf(&held, "%s ", review->items[i].change->path);
	assert_string_equal(buf_text(&held), expected);
}

static void assert_summary(const char *expected)
{
	struct set_summary summary;
	struct err err;

	assert_ok(set_summarize(SETS, ID, &summary, &err), err);

	AUTO_FREE char *text = set_summary_text(&summary);

	assert_string_equal(text, expected);
}

static void output_is_ignored_by_either_sides_rules(void **state)
{
	scratch_write("home/.config/git/ignore", "*.global\n");
	host_has("printf '*.o\\n!keep.o\\n' >.gitignore; " GIT_INIT
		 "echo local >.git/info/exclude");
	guest_does("echo out/ >.gitignore; mkdir out cache; echo '*' >cache/.gitignore; "
		   "touch a.o keep.o out/x local b.global");
	assert_held(HOLD_IGNORED, "a.o b.global cache/.gitignore local out/x ");
	assert_summary("2 changed paths, 5 ignored paths");
	apply(0);
	assert_prints("ws", "ls", "keep.o\n");
	/* The applied .gitignore no longer names a.o. */
	apply(0);
	assert_held(HOLD_IGNORED, "a.o b.global cache/.gitignore local out/x ");
	apply(HOLD_IGNORED);
	assert_all_applied();
}

static void a_guests_rule_cannot_hide_an_edit_of_a_tracked_file(void **state)
{
	static const char *const hosts[] = { "touch main.c; " GIT_INIT, "touch main.c" };

	for (size_t i = 0; i < ARRAY_LEN(hosts); i++) {
		host_has(hosts[i]);
		guest_does("echo '*.c' >.gitignore; echo 2 | tee main.c new.c");
		assert_held(0, ".gitignore main.c ");
		assert_held(HOLD_IGNORED, "new.c ");
	}
}

static void sensitive_names_are_held_at_any_depth_and_in_any_case(void **state)
{
	host_has("touch cordon.yaml");
	guest_does(
		"mkdir -p a/.VSCode .claude; rm cordon.yaml; touch a/.VSCode/tasks.json a/.envrc "
		".claude/settings.json .mcp.json a/envrc a/tasks.json");
	assert_held(HOLD_SENSITIVE,
		    ".claude/settings.json .mcp.json a/.VSCode/tasks.json a/.envrc cordon.yaml ");
	assert_summary("7 changed paths (5 sensitive)");
	apply(0);
	assert_prints("ws", "find . | sort", ".\n./a\n./a/envrc\n./a/tasks.json\n./cordon.yaml\n");
	apply(HOLD_SENSITIVE);
	assert_all_applied();
}

static void sensitive_output_needs_both_options(void **state)
{
	host_has("echo .envrc >.gitignore");
	guest_does("touch .envrc");
	apply(HOLD_IGNORED);
	apply(HOLD_SENSITIVE);
	assert_false(file_exists("ws/.envrc"));
	apply(HOLD_IGNORED | HOLD_SENSITIVE);
	assert_all_applied();
}

static void links_that_leave_the_tree_are_held(void **state)
{
	host_has("mkdir dir; ln -s /etc hosts");
	guest_does(
		"ln -s /etc absolute; ln -s ../.. dir/up; ln -s .. dir/top; ln -s dir/top/.. twice; "
		"ln -s hosts/passwd through; ln -s .git/config git; ln -s loop loop; "
		"ln -s missing dangling; ln -s ../dir dir/self");
	assert_held(HOLD_SENSITIVE, "absolute dir/up git loop through twice ");
	assert_held(0, "dangling dir/self dir/top ");
}

static void what_git_would_run_is_held(void **state)
{
	host_has("mkdir -p sub tools; " GIT_INIT "git config core.hooksPath tools/hooks; "
		 "git config include.path ../shared.ini; ln -s tools/env .envrc; "
		 "git init -q sub; ln -s ../../check.sh sub/.git/hooks/pre-commit");
	guest_does(
		"mkdir -p tools/hooks bare/objects bare/refs; touch tools/hooks/pre-push tools/env "
		"tools/build shared.ini sub/check.sh bare/HEAD bare/config config");
	assert_held(HOLD_SENSITIVE, "bare/HEAD bare/config bare/objects bare/refs shared.ini "
				    "sub/check.sh tools/env tools/hooks/pre-push ");
	assert_held(0, "config tools/build ");
}

static void only_ignored_output_expires_and_only_after_a_week(void **state)
{
	static const struct {
		const char *guest, *later;
		bool kept;
	} cases[] = {
		{ "touch a.o", "touch -d '6 days ago' sets/*/expiring", true },
		{ "touch a.o", "touch -d '8 days ago' sets/*/expiring", false },
		{ "touch a.o", "touch -d '8 days ago' sets/*/expiring; rm ws/.gitignore", true },
		{ "touch a.o a.c", "touch -d '1 year ago' sets/* sets/*/*", true },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct set_summary summary;
		struct err err;

		host_has("echo '*.o' >.gitignore");
		guest_does(cases[i].guest);
		assert_ok(set_summarize(SETS, ID, &summary, &err), err);
		assert_int_equal(set_is_expiring(SETS, ID), !summary.pending);
		shell(".", cases[i].later);
		sets_expire(SETS);
		assert_int_equal(file_exists(SETS "/" ID), cases[i].kept);
	}
}

static int make_file(const void *path, struct err *err)
{
	return file_write(AT_FDCWD, path, span_of_text(""), 0600, err);
}

static void the_writing_process_is_kept_beneath_the_workspace(void **state)
{
	struct err err;

	host_has("ln -s .. up");
	assert_ok(confined_run("ws", make_file, "ws/file", &err), err);
	assert_refused(confined_run("ws", make_file, "ws/up/file", &err), err, "denied");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(output_is_ignored_by_either_sides_rules),
		scratch_test(a_guests_rule_cannot_hide_an_edit_of_a_tracked_file),
		scratch_test(sensitive_names_are_held_at_any_depth_and_in_any_case),
		scratch_test(sensitive_output_needs_both_options),
		scratch_test(links_that_leave_the_tree_are_held),
		scratch_test(what_git_would_run_is_held),
		scratch_test(only_ignored_output_expires_and_only_after_a_week),
		scratch_test(the_writing_process_is_kept_beneath_the_workspace),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
