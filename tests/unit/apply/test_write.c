/* Files reach the workspace whole, or not at all. */
#include <sys/resource.h>

#include "apply/intent.h"
#include "rehearsal.h"

#define ALL (HOLD_IGNORED | HOLD_SENSITIVE)

static void any_change_to_any_tree_arrives(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 25; round++) {
		AUTO_FREE char *before = draw_script(&seed);
		AUTO_FREE char *after = draw_script(&seed);

		host_has(before);
		guest_does(after);
		apply(ALL);
		assert_all_applied();
	}
}

static void read_only_directories_are_filled_and_stay_so(void **state)
{
	host_has("mkdir old; echo 1 >old/f; chmod 555 old");
	guest_does("chmod u+w old; echo 2 >old/g; mkdir new; echo 3 >new/f; chmod 555 old new");
	apply(0);
	assert_all_applied();
	host_has("");
}

static void nothing_becomes_writable_by_all(void **state)
{
	host_has("");
	guest_does("mkdir -m 777 dir; touch file; chmod 666 file");
	apply(0);
	assert_prints("ws", "stat -c %a dir file", "755\n644\n");
}

static void a_conflict_changes_nothing(void **state)
{
	static const char *const edits[] = {
		"echo host >edited",
		"rm edited",
		"chmod +x edited",
		"echo host >removed",
		"echo host >dir/added",
		"rmdir dir",
		"touch swapped/host",
		"rm edited; ln -s ../outside/f edited",
		"rmdir dir; ln -s ../outside dir",
	};

	scratch_write("outside/f", "1\n");
	for (size_t i = 0; i < ARRAY_LEN(edits); i++) {
		struct err err;

		host_has("echo 1 | tee edited removed; mkdir dir swapped");
		guest_does(
			"echo 2 | tee edited dir/added other; rm -r removed swapped; touch swapped");
		shell("ws", edits[i]);

		AUTO_FREE char *before = tree_state("ws");

		assert_int_equal(try_apply(ALL, &err), 1);
		assert_state("ws", before);
		assert_prints("outside", "ls; cat f", "f\n1\n");
	}
}

static void other_host_edits_are_kept(void **state)
{
	host_has("echo 1 | tee same touched mine; mkdir gone; touch gone/f");
	guest_does("echo 2 | tee same touched; rm -r gone");
	shell("ws", "echo 2 >same; touch touched gone/new; echo host >mine");
	apply(0);
	assert_prints("ws", "cat same touched mine; ls gone", "2\n2\nhost\nnew\n");
}

static void a_link_is_replaced_and_not_followed(void **state)
{
	scratch_write("outside/f", "mine");
	host_has("ln -s ../outside dir; ln -s ../outside/f file");
	guest_does("rm dir file; mkdir dir; echo guest | tee dir/f file");
	apply(0);
	assert_all_applied();
	assert_file_holds("outside/f", "mine");
}

static void a_failed_write_changes_nothing_and_can_be_tried_again(void **state)
{
	struct rlimit limit;
	struct err err;

	host_has("echo 1 | tee a z");
	guest_does("echo 2 >a; mkdir dir; seq 100000 >dir/large; rm z");

	AUTO_FREE char *before = tree_state("ws");

	getrlimit(RLIMIT_FSIZE, &limit);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 64 * KIB, limit.rlim_max });

	int r = try_apply(0, &err);

	setrlimit(RLIMIT_FSIZE, &limit);
	assert_refused(r, err, "nothing was changed");
	assert_state("ws", before);
	apply(0);
	assert_all_applied();
}

/* What a kill leaves: drafts, some files in place, and a directory gone before its file came. */
static void an_interrupted_apply_is_finished(void **state)
{
	AUTO(set_close) struct change_set set = { 0 };
	struct intent intent = { DRAFT_PREFIX "x-", &(struct intent_dir){ "" }, 1 };
	struct err err;

	host_has("echo 1 | tee done waiting; mkdir swapped");
	guest_does("echo 2 | tee done waiting; rmdir swapped; touch swapped");
	shell("ws", "cp -p ../guest/done .; rmdir swapped; mkdir -p " DRAFT_PREFIX "x-1/sub");
	assert_int_equal(try_apply(0, &err), 1);
	assert_ok(set_open(SETS, ID, SET_HEADER, &set, &err), err);
	assert_ok(intent_save(&set, &intent, &err), err);
	apply(0);
	assert_all_applied();
}

static void what_was_applied_is_never_replayed(void **state)
{
	host_has("");
	guest_does("echo guest | tee file .envrc");
	apply(0);
	shell("ws", "echo host >file");
	apply(HOLD_SENSITIVE);
	assert_prints("ws", "cat file .envrc", "host\nguest\n");
}

static void a_workspace_that_became_a_link_is_refused(void **state)
{
	struct err err;

	host_has("");
	guest_does("touch file");
	shell(".", "mv ws other; ln -s other ws");
	assert_refused(try_apply(0, &err), err, "cannot open the workspace");
	shell(".", "rm ws; mv other ws");
	apply(0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(any_change_to_any_tree_arrives),
		scratch_test(read_only_directories_are_filled_and_stay_so),
		scratch_test(nothing_becomes_writable_by_all),
		scratch_test(a_conflict_changes_nothing),
		scratch_test(other_host_edits_are_kept),
		scratch_test(a_link_is_replaced_and_not_followed),
		scratch_test(a_failed_write_changes_nothing_and_can_be_tried_again),
		scratch_test(an_interrupted_apply_is_finished),
		scratch_test(what_was_applied_is_never_replayed),
		scratch_test(a_workspace_that_became_a_link_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
