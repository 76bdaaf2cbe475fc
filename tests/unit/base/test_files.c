#include <poll.h>
#include <sys/socket.h>

#include "base/dirs.h"
#include "base/io.h"
#include "base/program.h"
#include "scratch.h"

static void open_beneath_neither_climbs_nor_follows(void **state)
{
	static const char *const refused[] = { "../outside", "link", "up/outside", "/etc/passwd" };

	scratch_write("top/dir/file", "");
	scratch_write("outside", "");
	assert_int_equal(symlink("dir/file", "top/link") | symlink("..", "top/up"), 0);

	AUTO_CLOSE int top = open("top", O_PATH | O_CLOEXEC);
	AUTO_CLOSE int file = open_beneath(top, "dir/file", O_RDONLY, 0);
	AUTO_CLOSE int link = open_beneath(top, "link", O_PATH | O_NOFOLLOW, 0);

	assert_true(file >= 0 && link >= 0);
	for (size_t i = 0; i < ARRAY_LEN(refused); i++)
		assert_int_equal(open_beneath(top, refused[i], O_RDONLY, 0), -1);
}

static void file_is_read_up_to_its_limit(void **state)
{
	AUTO(buf_free) struct buf out = { 0 };
	struct err err;

	scratch_write("file", "12345");
	assert_ok(file_read(AT_FDCWD, "file", 5, &out, &err), err);
	assert_string_equal(buf_text(&out), "12345");
	assert_refused(file_read(AT_FDCWD, "file", 4, &out, &err), err, "limit of 4B");
	assert_int_equal(mkfifo("fifo", 0600), 0);
	assert_refused(file_read(AT_FDCWD, "fifo", 5, &out, &err), err, "not a regular file");
	assert_int_equal(file_read(AT_FDCWD, "none", 5, &out, &err), -ENOENT);
}

static void replacing_follows_no_link_and_leaves_no_draft(void **state)
{
	AUTO(strv_free) struct strv names = { 0 };
	struct err err;

	scratch_write("dir/target", "old");
	assert_int_equal(symlink("dir/target", "link"), 0);
	assert_ok(file_replace(AT_FDCWD, "link", span_of_text("new"), 0600, &err), err);
	assert_file_holds("link", "new");
	assert_file_holds("dir/target", "old");
	assert_refused(file_replace(AT_FDCWD, "dir", span_of_text("new"), 0600, &err), err, "dir");
	assert_ok(dir_list(AT_FDCWD, ".", &names, &err), err);
	assert_int_equal(names.len, 2);
}

static void copy_keeps_holes(void **state)
{
	AUTO_CLOSE int from = open("from", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	AUTO_CLOSE int to = open("to", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	char text[5] = "";
	struct stat st;
	struct err err;

	assert_int_equal(pwrite(from, "data", 4, GIB), 4);
	assert_int_equal(ftruncate(from, 2 * GIB), 0);
	assert_ok(file_copy_sparse(from, to, &err), err);
	assert_int_equal(pread(to, text, 4, GIB), 4);
	assert_string_equal(text, "data");
	assert_int_equal(fstat(to, &st), 0);
	assert_int_equal(st.st_size, 2 * GIB);
	assert_true((uint64_t)st.st_blocks * 512 < 16 * MIB);
}

static void removing_a_tree_spares_what_its_links_name(void **state)
{
	struct err err;

	scratch_write("kept/file", "kept");
	scratch_write("tree/a/b/file", "");
	assert_int_equal(symlink("../../kept", "tree/a/link"), 0);
	assert_ok(tree_remove(AT_FDCWD, "tree", &err), err);
	assert_false(file_exists("tree"));
	assert_file_holds("kept/file", "kept");
	assert_ok(tree_remove(AT_FDCWD, "tree", &err), err);
	assert_refused(dir_make_all(AT_FDCWD, "kept/file/dir", 0700, &err), err, "kept/file/dir");
}

static void directories_follow_the_xdg_variables(void **state)
{
	AUTO_FREE char *fallback = NULL;
	AUTO_FREE char *made = NULL;
	struct stat st;
	struct err err;

	setenv("HOME", "/home/someone", 1);
	setenv("XDG_STATE_HOME", "relative", 1);
	assert_ok(cordon_dir(DIR_STATE, &fallback, &err), err);
	assert_string_equal(fallback, "/home/someone/.local/state/cordon");
	setenv("XDG_CACHE_HOME", *state, 1);
	assert_ok(cordon_subdir(DIR_CACHE, "kernels", &made, &err), err);
	assert_int_equal(stat("cordon/kernels", &st), 0);
	assert_int_equal(st.st_mode & 0777, 0700);
	scratch_write("cordon/file", "");
	assert_refused(cordon_subdir(DIR_CACHE, "file", &made, &err), err, "set XDG_CACHE_HOME");
}

static void tools_are_not_taken_from_path(void **state)
{
	scratch_write("planted-tool", "");
	assert_int_equal(chmod("planted-tool", 0755), 0);
	setenv("PATH", *state, 1);

	AUTO_FREE char *shell = program_find("sh");

	assert_non_null(shell);
	assert_null(program_find("planted-tool"));
}

static void descriptors_travel_up_to_the_limit(void **state)
{
	AUTO_CLOSE int file = memory_file(span_of_text("held"));
	AUTO_CLOSE int one = -1;
	AUTO_CLOSE int other = -1;
	int sent[FDS_MAX], received[FDS_MAX];
	size_t count = 0;
	char text[8] = "";

	for (size_t i = 0; i < FDS_MAX; i++)
		sent[i] = file;
	assert_int_equal(socket_pair(SOCK_STREAM, &one, &other), 0);
	assert_int_equal(fd_wait(other, POLLIN, 0), -1);
	assert_int_equal(errno, ETIMEDOUT);
	assert_int_equal(send_with_fds(one, span_of_text("a"), sent, FDS_MAX), 0);
	assert_int_equal(receive_with_fds(other, text, 1, received, &count), 1);
	assert_int_equal(count, FDS_MAX);
	assert_int_equal(fcntl(received[0], F_GETFD), FD_CLOEXEC);
	assert_int_equal(read_full(received[0], text, sizeof(text)), 4);
	assert_string_equal(text, "held");

	assert_int_equal(send_with_fds(one, span_of_text("b"), sent, 1), 0);
	assert_int_equal(receive_with_fds(other, text, 1, received, &count), -1);
	assert_int_equal(errno, EBADMSG);
	while (count)
		fd_close(&received[--count]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(open_beneath_neither_climbs_nor_follows),
		scratch_test(file_is_read_up_to_its_limit),
		scratch_test(replacing_follows_no_link_and_leaves_no_draft),
		scratch_test(copy_keeps_holes),
		scratch_test(removing_a_tree_spares_what_its_links_name),
		scratch_test(directories_follow_the_xdg_variables),
		scratch_test(tools_are_not_taken_from_path),
		scratch_test(descriptors_travel_up_to_the_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
