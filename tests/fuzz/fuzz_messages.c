/* Whatever a reader of the channel accepts has one encoding: the bytes that it was read from. */
#include "fuzz.h"
#include "wire/command.h"
#include "wire/frame.h"
#include "wire/message.h"
#include "wire/setup.h"

static void check_encoding(struct buf *encoded, struct span in)
{
	CHECK(span_equal(buf_span(encoded), in));
	buf_clear(encoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO(buf_free) struct buf out = { 0 };
	AUTO(command_free) struct command command = { 0 };
	AUTO(guest_setup_free) struct guest_setup setup = { 0 };
	struct span in = span_of(data, len);
	struct reader as_command = reader_of(in), as_setup = reader_of(in);
	struct guest_message message;
	struct frame frame;
	struct err err;
	int size = frame_parse(in, GUEST_MESSAGE_MAX, &frame, &err);

	if (size > 0) {
		frame_put(&out, &frame);
		check_encoding(&out, span_of(data, (size_t)size));
	}
	if (guest_message_parse(in, &message, &err) == 0) {
		guest_message_put(&out, &message);
		check_encoding(&out, in);
	}
	command_read(&as_command, &command);
	if (reader_done(&as_command)) {
		command_put(&out, &command);
		check_encoding(&out, in);
	}
	guest_setup_read(&as_setup, &setup);
	if (reader_done(&as_setup)) {
		guest_setup_put(&out, &setup);
		check_encoding(&out, in);
	}
	return 0;
}
