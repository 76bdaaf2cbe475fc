#include "rehearsal.h"

#define WHERE "git symbolic-ref -q HEAD || :; git rev-parse HEAD"
#define STORED "refs/cordon/" ID "/HEAD"
#define HOST "echo 1 | tee a b; " GIT_INIT
#define EDIT "echo 2 >a; " COMMIT_ALL "second; "

static void assert_as_inside(void)
{
	static const char script[] = WHERE "; git status --porcelain; git fsck --no-dangling";
	AUTO_FREE char *expected = shell_output("guest", script);

	assert_prints("ws", script, expected);
	assert_all_applied();
}

static void the_host_ends_up_as_the_guest_did(void **state)
{
	static const char *const cases[][2] = {
		{ HOST, EDIT "git rm -q b; " COMMIT_ALL "third; echo 3 | tee a untracked" },
		{ HOST "echo 2 >a; git add a; echo 3 >a", COMMIT_ALL "dirty" },
		{ HOST "echo 2 >b; git add b", "echo 2 >a; git commit -qm one a" },
		{ HOST, "git checkout -qb fix/it; " EDIT },
		{ HOST, "rm a; mkdir a; touch a/f; ln -s a link; chmod +x b; " COMMIT_ALL "types" },
		{ HOST "git checkout -q --detach", EDIT },
		{ HOST "git branch old; " EDIT, "git checkout -q old" },
		{ "echo '*.o' >.gitignore; " GIT_INIT,
		  "touch a.o; git add -f a.o; " COMMIT_ALL "o" },
		{ "git init -qb main", EDIT },
		{ "git init -qb main ../deep; cd ../deep; " HOST EDIT
		  "git clone -q --depth 1 file://$PWD ../ws",
		  "echo 3 >a; " COMMIT_ALL "shallow" },
		{ "git clone -q --shared ../deep .", "echo 3 >a; " COMMIT_ALL "borrowed" },
		{ HOST "git config core.sharedRepository group; git update-index --split-index",
		  EDIT },
		{ "git init -qb main --object-format=sha256; " COMMIT_ALL "first", EDIT },
		{ "touch a", "git init -qb trunk; " EDIT },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		host_has(cases[i][0]);
		guest_does(cases[i][1]);
		apply(0);
		assert_as_inside();
	}
}

static void head_stays_where_moving_it_could_lose_something(void **state)
{
	static const char *const cases[][3] = {
		{ HOST, EDIT, COMMIT_ALL "meanwhile" },
		{ HOST, EDIT, "git checkout -qb mine; touch -d tomorrow .git/HEAD" },
		{ HOST, EDIT, "git rev-parse HEAD >.git/MERGE_HEAD" },
		{ HOST, "git commit -q --amend -m rewritten", "" },
		{ HOST, "git checkout -qb 'a;b'; " EDIT, "" },
		{ HOST, "git checkout -qb fix; " EDIT, "git worktree add -q -b fix ../other" },
		{ HOST "git checkout -q --detach; " EDIT, "git checkout -q main", "" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		host_has(cases[i][0]);
		guest_does(cases[i][1]);
		shell("ws", cases[i][2]);

		AUTO_FREE char *before = shell_output("ws", WHERE "; git ls-files -s; git branch");
		AUTO_FREE char *head = shell_output("guest", "git rev-parse HEAD");

		apply(0);
		assert_prints("ws", WHERE "; git ls-files -s; git branch", before);
		assert_prints("ws", "git rev-parse " STORED, head);
		assert_all_applied();
	}
}

static void a_sensitive_path_in_a_commit_holds_the_branch_back(void **state)
{
	static const char *const scripts[] = {
		"touch .envrc; " EDIT,
		"touch .envrc; " EDIT "rm .envrc",
		"ln -s a fine; ln -s /etc leaves; " EDIT "rm leaves",
	};

	for (size_t i = 0; i < ARRAY_LEN(scripts); i++) {
		host_has(HOST);
		guest_does(scripts[i]);
		apply(0);
		assert_prints("ws", "cat a; git log --format=%s", "2\nfirst\n");
		apply(HOLD_SENSITIVE);
		assert_as_inside();
	}
}

static void objects_that_git_refuses_stop_everything(void **state)
{
	static const char *const scripts[] = {
		EDIT "echo rubbish >../pack",
		EDIT "git rev-parse HEAD | git pack-objects -q --stdout >../pack",
		EDIT ": >../pack",
		EDIT
		"tree=$(printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:a) | git mktree); "
		"git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)",
	};

	for (size_t i = 0; i < ARRAY_LEN(scripts); i++) {
		struct err err;

		host_has(HOST);
		guest_does(scripts[i]);

		AUTO_FREE char *before = shell_output("ws", "cat a; find .git | sort");

		assert_refused(try_apply(0, &err), err, "are refused");
		assert_prints("ws", "cat a; find .git | sort", before);
	}
}

static void no_hook_runs_and_a_locked_index_only_delays(void **state)
{
	struct err err;

	host_has(HOST);
	guest_does(EDIT);
	shell("ws/.git", "printf '#!/bin/sh\\nexit 1\\n' >hooks/reference-transaction; "
			 "chmod +x hooks/reference-transaction; touch index.lock");
	assert_refused(try_apply(0, &err), err, "index.lock");
	shell("ws", "rm .git/index.lock");
	apply(0);
	assert_as_inside();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(the_host_ends_up_as_the_guest_did),
		scratch_test(head_stays_where_moving_it_could_lose_something),
		scratch_test(a_sensitive_path_in_a_commit_holds_the_branch_back),
		scratch_test(objects_that_git_refuses_stop_everything),
		scratch_test(no_hook_runs_and_a_locked_index_only_delays),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
