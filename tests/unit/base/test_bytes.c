#include "base/alloc.h"
#include "base/codec.h"
#include "unit.h"

static void buffer_is_a_queue_of_bytes(void **state)
{
	AUTO(buf_free) struct buf buf = { 0 };
	uint64_t seed = 1;
	size_t added = 0, taken = 0, fullest = 0;

	for (int step = 0; step < 5000; step++) {
		for (uint64_t left = draw(&seed, 300); left > 0; left--)
			put_u8(&buf, (uint8_t)(added++ % 251));
		fullest = MAX(fullest, buf.len);

		size_t len = draw(&seed, buf.len + 1);

		for (size_t i = 0; i < len; i++)
			assert_int_equal(buf.data[i], taken++ % 251);
		buf_drain(&buf, len);
		assert_int_equal(buf.len, added - taken);
	}
	assert_true(buf.capacity <= 4 * fullest);
}

static void full_queue_is_not_moved_for_each_byte(void **state)
{
	AUTO(buf_free) struct buf buf = { 0 };
	int moves = 0;

	while (buf.len < 4096)
		put_u8(&buf, 0);
	for (int i = 0; i < 40960; i++) {
		buf_drain(&buf, 1);
		put_u8(&buf, 0);
		moves += buf.drained == 0;
	}
	assert_in_range(moves, 1, 11);
}

static void text_can_be_taken_from_a_drained_or_empty_buffer(void **state)
{
	struct buf buf = { 0 };
	AUTO_FREE char *empty = buf_take_text(&buf);

	buf_printf(&buf, "%s %0100d", "drop", 7);
	buf_drain(&buf, 103);

	AUTO_FREE char *rest = buf_take_text(&buf);

	assert_string_equal(empty, "");
	assert_string_equal(rest, "07");
	assert_null(buf.data);
}

static void fields_are_little_endian(void **state)
{
	static const char expected[] = "\1\3\2\7\6\5\4\10\0\0\0\0\0\0\377\2\0\0\0hi";
	AUTO(buf_free) struct buf buf = { 0 };

	put_u8(&buf, 1);
	put_le16(&buf, 0x0203);
	put_le32(&buf, 0x04050607);
	put_le64(&buf, 0xff00000000000008);
	put_string(&buf, "hi");
	assert_true(span_equal(buf_span(&buf), span_of(expected, sizeof(expected) - 1)));

	struct reader reader = reader_of(buf_span(&buf));

	assert_int_equal(read_u8(&reader), 1);
	assert_int_equal(read_le16(&reader), 0x0203);
	assert_int_equal(read_le32(&reader), 0x04050607);
	assert_int_equal(read_le64(&reader), 0xff00000000000008);
	assert_false(reader_done(&reader));
	assert_true(span_equal(read_blob(&reader), span_of_text("hi")));
	assert_true(reader_done(&reader));
}

static void reader_yields_nothing_after_an_overrun(void **state)
{
	struct reader reader = reader_of(span_of_text("abc"));
	char filled[2] = "xy";

	assert_int_equal(read_le32(&reader), 0);
	assert_int_equal(read_u8(&reader), 0);
	read_into(&reader, filled, sizeof(filled));
	assert_memory_equal(filled, "\0\0", 2);
	assert_null(read_optional_string(&reader));
	assert_false(reader_done(&reader));
}

static void enum_must_be_below_its_limit(void **state)
{
	struct reader reader = reader_of(span_of_text("\2\2"));

	assert_int_equal(read_enum(&reader, 3), 2);
	assert_false(reader.failed);
	assert_false(read_bool(&reader));
	assert_true(reader.failed);
}

static void string_may_not_hold_a_nul(void **state)
{
	struct reader reader = reader_of(span_of("\2\0\0\0ab\2\0\0\0a\0", 12));
	AUTO_FREE char *good = read_string(&reader);

	assert_string_equal(good, "ab");
	assert_false(reader.failed);

	AUTO_FREE char *bad = read_string(&reader);

	assert_string_equal(bad, "");
	assert_true(reader.failed);
}

static void claimed_count_allocates_nothing(void **state)
{
	struct reader reader = reader_of(span_of_text("\377\377\377\377"));
	AUTO(strv_free) struct strv list = { 0 };

	read_strv(&reader, &list);
	assert_true(reader.failed);
	assert_true(list.len <= 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(buffer_is_a_queue_of_bytes),
		cmocka_unit_test(full_queue_is_not_moved_for_each_byte),
		cmocka_unit_test(text_can_be_taken_from_a_drained_or_empty_buffer),
		cmocka_unit_test(fields_are_little_endian),
		cmocka_unit_test(reader_yields_nothing_after_an_overrun),
		cmocka_unit_test(enum_must_be_below_its_limit),
		cmocka_unit_test(string_may_not_hold_a_nul),
		cmocka_unit_test(claimed_count_allocates_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
