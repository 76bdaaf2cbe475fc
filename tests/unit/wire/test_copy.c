#include <fcntl.h>

#include "base/codec.h"
#include "base/io.h"
#include "scratch.h"
#include "wire/copy.h"

enum {
	FILE_ITEM,
	DIR_ITEM,
	LINK_ITEM,
	END_ITEM
};

static void put_item(struct buf *out, uint8_t type, const char *name, const char *bytes)
{
	put_u8(out, type);
	put_le16(out, 0755);
	put_time(out, (struct timespec){ 0 });
	put_le64(out, strlen(bytes));
	put_le16(out, (uint16_t)strlen(name));
	buf_printf(out, "%s%s", name, bytes);
}

static int receive(struct span stream, uint64_t limit, struct err *err)
{
	AUTO(copy_target_free) struct copy_target target = { 0 };
	AUTO_CLOSE int fd = memory_file(stream);

	assert_ok(copy_target_open("out", "unused", &target, err), *err);
	return copy_receive(fd, target.draft_fd, limit, err)
		       ?: copy_target_commit(&target, false, err);
}

static void a_stream_cut_anywhere_leaves_nothing_and_a_whole_one_the_tree(void **state)
{
	AUTO(buf_free) struct buf stream = { 0 };
	AUTO(strv_free) struct strv names = { 0 };
	AUTO_CLOSE int fd = memory_file((struct span){ 0 });
	struct err err;

	scratch_write("in/d/f", "text");
	assert_int_equal(symlink("d/f", "in/l"), 0);
	assert_ok(copy_send("in", fd, &err), err);
	assert_true(lseek(fd, 0, SEEK_SET) == 0 && read_to_end(fd, MIB, &stream) == 0);
	for (size_t len = 0; len < stream.len; len++)
		assert_refused(receive(span_of(stream.data, len), MIB, &err), err, "ended early");
	assert_refused(receive(buf_span(&stream), KIB, &err), err, "larger than");
	assert_ok(dir_list(AT_FDCWD, ".", &names, &err), err);
	assert_int_equal(names.len, 1);
	assert_ok(receive(buf_span(&stream), MIB, &err), err);
	assert_file_holds("out/l", "text");
}

static void no_item_lands_outside_the_copy(void **state)
{
	static const char *const names[] = { "..", "../x", "/x", "a/b", "", "l" };
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		AUTO(buf_free) struct buf stream = { 0 };

		put_item(&stream, DIR_ITEM, "", "");
		put_item(&stream, LINK_ITEM, "l", "../../x");
		put_item(&stream, FILE_ITEM, names[i], "text");
		put_item(&stream, END_ITEM, "", "");
		assert_refused(receive(buf_span(&stream), MIB, &err), err,
			       i + 1 < ARRAY_LEN(names) ? "holds the name" : "File exists");
		assert_false(file_exists("x"));
	}
}

static void endless_depth_is_refused(void **state)
{
	AUTO(buf_free) struct buf stream = { 0 };
	struct err err;

	for (int i = 0; i <= COPY_DEPTH_MAX; i++)
		put_item(&stream, DIR_ITEM, "d", "");
	assert_refused(receive(buf_span(&stream), MIB, &err), err, "directories deep");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_stream_cut_anywhere_leaves_nothing_and_a_whole_one_the_tree),
		scratch_test(no_item_lands_outside_the_copy),
		scratch_test(endless_depth_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
