/* Random gitignore files, judged by us and by `git check-ignore` on a real tree. */
#include "base/child.h"
#include "base/io.h"
#include "base/program.h"
#include "policy/glob.h"
#include "scratch.h"

#define ROUNDS 600
#define PICK(seed, array) (array)[draw(seed, ARRAY_LEN(array))]

static const char *const dir_names[] = { "a", "b", "ab", "a.b" };
static const char *const file_names[] = { "aa", "ba", "b.a", "A",  "a ", " ",    "-",   "]",
					  "[",  "!a", "#",   "\\", "*",  "\xff", "a\v", "1" };

/* clang-format off */
static const char *const pieces[] = {
	"a", "a", "a", "b", "b", ".", "A", "/", "/", "/", "*", "*", "*", "?", "/**/", "/**", "[ab]",
	"[!a]", "[^b]", "[a-b]", "[b-a]", "[]a]", "[a-]", "[--a]", "[a/]", "[\\]]", "[+-\\]]",
	"[[:alpha:]]", "[[:space:]]", "[![:digit:]]", "[[:punct:]-a]", "[[:x:]]", "[[:a]", "[[:]",
	"[", "]", "-", "\\", "\\*", "\\/", "\\ ", " ", "!", "#", "\xff", "\r",
};
/* clang-format on */

/* Directories end with a slash. */
static void grow_tree(const char *dir, int depth, struct strv *paths)
{
	for (size_t i = 0; i < ARRAY_LEN(file_names); i++) {
		strv_addf(paths, "%s%s", dir, file_names[i]);
		scratch_write(paths->items[paths->len - 1], "");
	}
	for (size_t i = 0; depth > 0 && i < ARRAY_LEN(dir_names); i++) {
		strv_addf(paths, "%s%s/", dir, dir_names[i]);
		grow_tree(paths->items[paths->len - 1], i < 2 ? depth - 1 : 0, paths);
	}
}

/* Some releases of git take the stars of "a**" for a whole component, against gitignore(5). */
static bool git_is_unsure(const char *line)
{
	size_t literal = strcspn(line, "*?[\\");

	return literal > 0 && line[literal - 1] != '/' && strncmp(line + literal, "**", 2) == 0;
}

static void draw_file(uint64_t *seed, struct buf *file)
{
	static const char *const starts[] = { "", "", "", "", "!", "/", "**/", "!/" };

	for (uint64_t lines = 1 + draw(seed, 6); lines > 0; lines--) {
		AUTO(buf_free) struct buf line = { 0 };

		buf_add_text(&line, PICK(seed, starts));
		for (uint64_t count = 1 + draw(seed, 4); count > 0; count--)
			buf_add_text(&line, PICK(seed, pieces));
		if (!git_is_unsure(buf_text(&line)))
			buf_printf(file, "%s\n", buf_text(&line));
	}
}

static void git(const char *const *args, struct span input, struct capture *capture)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO_CLOSE int input_fd = memory_file(input);
	char *program = program_find("git");
	struct err err;

	assert_non_null(program);
	strv_take(&launch.argv, program);
	strv_add_array(&launch.argv, args);
	strv_add(&launch.env, "GIT_CONFIG_NOSYSTEM=1");
	launch_pass_fd(&launch, input_fd, STDIN_FILENO);
	assert_ok(child_run(&launch, NULL, capture, &err), err);
	assert_in_range(capture->status, 0, 1);
}

/* Yields how many paths were ignored. */
static size_t compare(struct buf *file, const struct strv *paths)
{
	AUTO(globs_free) struct globs globs = { 0 };
	AUTO(capture_free) struct capture theirs = { 0 };
	AUTO(buf_free) struct buf all = { 0 };
	AUTO(buf_free) struct buf ours = { 0 };
	size_t ignored = 0;

	globs_add_file(&globs, buf_span(file));
	for (size_t i = 0; i < paths->len; i++) {
		size_t len = strlen(paths->items[i]);
		bool is_dir = paths->items[i][len - 1] == '/';
		AUTO_FREE char *path = xstrndup(paths->items[i], len - is_dir);

		buf_add(&all, path, strlen(path) + 1);
		if (globs_cover(&globs, path, is_dir)) {
			buf_add(&ours, path, strlen(path) + 1);
			ignored++;
		}
	}
	scratch_write(".gitignore", buf_text(file));
	git((const char *[]){ "check-ignore", "--no-index", "--stdin", "-z", NULL }, buf_span(&all),
	    &theirs);
	if (!span_equal(buf_span(&ours), buf_span(&theirs.out)))
		fail_msg("git disagrees about:\n%s", buf_text(file));
	return ignored;
}

static void random_files_ignore_what_git_ignores(void **state)
{
	AUTO(capture_free) struct capture init = { 0 };
	AUTO(strv_free) struct strv paths = { 0 };
	uint64_t seed = 0x9e3779b97f4a7c15;
	size_t telling = 0;

	git((const char *[]){ "init", "-q", NULL }, span_of_text(""), &init);
	grow_tree("", 3, &paths);
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(buf_free) struct buf file = { 0 };

		draw_file(&seed, &file);

		size_t ignored = compare(&file, &paths);

		telling += ignored > 0 && ignored < paths.len;
	}
	assert_true(telling > ROUNDS / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = { scratch_test(random_files_ignore_what_git_ignores) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
