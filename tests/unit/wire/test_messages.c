#include "base/alloc.h"
#include "unit.h"
#include "wire/command.h"
#include "wire/frame.h"
#include "wire/message.h"
#include "wire/setup.h"

static void frame_is_incomplete_until_its_last_byte(void **state)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	struct frame frame;
	struct err err;

	frame_put(&bytes, &(struct frame){ FRAME_DATA, 7, span_of_text("body") });
	for (size_t len = 0; len < bytes.len; len++)
		assert_int_equal(frame_parse(span_of(bytes.data, len), 0, &frame, &err), 0);
	buf_add_text(&bytes, "next");
	assert_int_equal(frame_parse(buf_span(&bytes), 0, &frame, &err), FRAME_HEADER_SIZE + 4);
	assert_int_equal(frame.type, FRAME_DATA);
	assert_int_equal(frame.stream, 7);
	assert_true(span_equal(frame.body, span_of_text("body")));
}

static void bad_header_is_refused_before_its_body(void **state)
{
	static const struct {
		enum frame_type type;
		uint32_t stream;
		size_t len;
		bool good;
	} cases[] = {
		{ FRAME_MESSAGE, 0, 100, true },
		{ FRAME_MESSAGE, 0, 101 },
		{ FRAME_MESSAGE, 0, 0 },
		{ FRAME_MESSAGE, 1, 1 },
		{ FRAME_DATA, 1, FRAME_DATA_MAX, true },
		{ FRAME_DATA, 1, FRAME_DATA_MAX + 1 },
		{ FRAME_DATA, 1, UINT32_MAX },
		{ FRAME_DATA, 1, 0 },
		{ FRAME_DATA, 0, 1 },
		{ FRAME_END, 1, 0, true },
		{ FRAME_END, 1, 1 },
		{ FRAME_CREDIT, 1, 4, true },
		{ FRAME_CREDIT, 1, 3 },
		{ FRAME_CLOSE, 1, 0, true },
		{ FRAME_CLOSE, 1, 1 },
		{ FRAME_TYPE_COUNT, 1, 0 },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(buf_free) struct buf header = { 0 };
		struct frame frame;
		struct err err;

		frame_put_header(&header, cases[i].type, cases[i].stream, cases[i].len);
		if (cases[i].good)
			assert_ok(frame_parse(buf_span(&header), 100, &frame, &err), err);
		else
			assert_refused(frame_parse(buf_span(&header), 100, &frame, &err), err,
				       "a frame");
	}
}

static void guest_message_must_be_exact(void **state)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	struct guest_message read;
	struct err err;

	guest_message_put(&bytes, &(struct guest_message){ .type = GUEST_EXITED,
							   .command = 3,
							   .number = 255,
							   .out_of_memory = true });
	assert_ok(guest_message_parse(buf_span(&bytes), &read, &err), err);
	assert_true(read.command == 3 && read.number == 255 && read.out_of_memory);
	for (size_t len = 0; len < bytes.len; len++)
		assert_refused(guest_message_parse(span_of(bytes.data, len), &read, &err), err,
			       "malformed");
	put_u8(&bytes, 0);
	assert_refused(guest_message_parse(buf_span(&bytes), &read, &err), err, "malformed");
	bytes.data[0] = GUEST_MESSAGE_TYPE_COUNT;
	assert_refused(guest_message_parse(buf_span(&bytes), &read, &err), err, "unknown type");
}

static void death_by_signal_cannot_pass_for_success(void **state)
{
	for (int number = 0; number < 256; number++) {
		AUTO(buf_free) struct buf bytes = { 0 };
		struct guest_message message = { .type = GUEST_EXITED,
						 .ending = ENDING_SIGNALLED,
						 .number = (uint8_t)number };
		struct err err;

		guest_message_put(&bytes, &message);
		assert_int_equal(guest_message_parse(buf_span(&bytes), &message, &err),
				 number >= 1 && number <= 64 ? 0 : -EBADMSG);
	}
}

static void command_survives_the_trip_and_no_part_of_it_does(void **state)
{
	AUTO(command_free)
	struct command sent = { .cwd = xstrdup("/w"),
				.umask = 027,
				.stack_size = UINT64_MAX,
				.terminal = true,
				.modes.c_cc[VEOF] = 4,
				.size = { 24, 80 } };
	AUTO(buf_free) struct buf bytes = { 0 };

	strv_add_all(&sent.argv, "printf", "", "\xff\n");
	strv_add(&sent.env, "A=b");
	command_put(&bytes, &sent);
	for (size_t len = 0; len <= bytes.len; len++) {
		AUTO(command_free) struct command read = { 0 };
		struct reader reader = reader_of(span_of(bytes.data, len));

		command_read(&reader, &read);
		assert_int_equal(reader_done(&reader), len == bytes.len);
		if (len < bytes.len)
			continue;
		assert_int_equal(read.argv.len, 3);
		assert_string_equal(read.argv.items[2], "\xff\n");
		assert_string_equal(env_get(&read.env, "A"), "b");
		assert_string_equal(read.cwd, "/w");
		assert_true(read.umask == 027 && read.stack_size == UINT64_MAX && read.terminal);
		assert_true(read.modes.c_cc[VEOF] == 4 && read.size.ws_col == 80);
	}
}

static void setup_survives_the_trip_and_no_part_of_it_does(void **state)
{
	AUTO(guest_setup_free)
	struct guest_setup sent = { .hostname = xstrdup("box"),
				    .uid = 1,
				    .gid = 2,
				    .home = xstrdup("/home/a"),
				    .stage = true };
	AUTO(buf_free) struct buf bytes = { 0 };

	guest_setup_add_mount(&sent, GUEST_WORKSPACE, "/w");
	guest_setup_add_file(&sent, "/etc/hosts", "::1 localhost\n");
	guest_setup_put(&bytes, &sent);
	for (size_t len = 0; len <= bytes.len; len++) {
		AUTO(guest_setup_free) struct guest_setup read = { 0 };
		struct reader reader = reader_of(span_of(bytes.data, len));

		guest_setup_read(&reader, &read);
		assert_int_equal(reader_done(&reader), len == bytes.len);
		if (len < bytes.len)
			continue;
		assert_true(read.uid == 1 && read.gid == 2 && read.stage);
		assert_string_equal(read.home, "/home/a");
		assert_int_equal(read.mounts[0].kind, GUEST_WORKSPACE);
		assert_string_equal(read.files[0].text, "::1 localhost\n");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frame_is_incomplete_until_its_last_byte),
		cmocka_unit_test(bad_header_is_refused_before_its_body),
		cmocka_unit_test(guest_message_must_be_exact),
		cmocka_unit_test(death_by_signal_cannot_pass_for_success),
		cmocka_unit_test(command_survives_the_trip_and_no_part_of_it_does),
		cmocka_unit_test(setup_survives_the_trip_and_no_part_of_it_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
