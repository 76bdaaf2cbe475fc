#include <fcntl.h>

#include "scratch.h"
#include "view/workspace.h"

static void make_git_dir(const char *dir)
{
	AUTO_FREE char *head = path_join(dir, "HEAD");
	AUTO_FREE char *pack = path_join(dir, "objects/pack/none");

	scratch_write(head, "");
	scratch_write(pack, "");
}

static void the_workspace_is_the_enclosing_work_tree(void **state)
{
	AUTO(workspace_free) struct workspace workspace = { 0 };
	AUTO_FREE char *top = path_join(*state, "project");
	struct err err;

	make_git_dir("project/.git");
	scratch_write("project/a/b/file", "");
	assert_int_equal(chdir("project/a/b"), 0);
	assert_ok(workspace_find(NULL, &workspace, NULL, &err), err);
	assert_string_equal(workspace.path, top);
	assert_string_equal(workspace.git_dir, workspace.common_dir);
}

/* Or an archive could borrow any repository of the user's. */
static void a_git_file_is_followed_only_to_a_repository_that_points_back(void **state)
{
	AUTO(workspace_free) struct workspace workspace = { 0 };
	AUTO(strv_free) struct strv notices = { 0 };
	struct err err;

	make_git_dir("other.git");
	scratch_write("other.git/worktrees/w/HEAD", "");
	scratch_write("other.git/worktrees/w/commondir", "../..\n");
	scratch_write("w/.git", "gitdir: ../other.git/worktrees/w\r\n");
	assert_ok(workspace_find("w", &workspace, &notices, &err), err);
	assert_null(workspace.git_dir);
	assert_non_null(strstr(notices.items[0], "does not point back"));
	workspace_free(&workspace);

	scratch_write("other.git/worktrees/w/gitdir", "../../../w/.git\n");
	assert_ok(workspace_find("w", &workspace, NULL, &err), err);
	assert_string_equal(path_name(workspace.common_dir), "other.git");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(the_workspace_is_the_enclosing_work_tree),
		scratch_test(a_git_file_is_followed_only_to_a_repository_that_points_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
