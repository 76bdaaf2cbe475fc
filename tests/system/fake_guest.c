/*
 * A guest that misbehaves on cue, for test_hostile_guest.py. It boots and wakes as the real one
 * does. Then it writes the bytes of the variable SAY, in hexadecimal, to the channel, and those of
 * REPEAT for as long as it can. It reads the channel only if there is nothing to repeat.
 */
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "guest/ground.h"
#include "wire/frame.h"
#include "wire/message.h"
#include "wire/setup.h"

static struct reader next_message(int fd, struct buf *in)
{
	struct frame frame;
	struct err err;
	int size;

	while ((size = frame_parse(buf_span(in), HOST_MESSAGE_MAX, &frame, &err)) == 0) {
		ssize_t got = read_some(fd, buf_reserve(in, 64 * KIB), 64 * KIB);

		CHECK(got > 0);
		in->len += (size_t)got;
	}
	CHECK(size > 0);
	buf_drain(in, (size_t)size);
	return reader_of(frame.body);
}

static struct buf from_hex(const char *hex)
{
	struct buf bytes = { 0 };

	for (; hex && hex[0] && hex[1]; hex += 2)
		put_u8(&bytes, (uint8_t)strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16));
	return bytes;
}

static void listen_for_ever(int fd)
{
	static char ignored[64 * KIB];

	while (read_some(fd, ignored, sizeof(ignored)) > 0)
		;
}

int main(int argc, char **argv)
{
	static struct guest_setup setup;
	static struct buf in, awake, out, repeat;
	struct vm vm;
	struct err err;

	ground_choose(argc, argv);
	CHECK(ground->boot(&vm, &err) == 0);
	guest_message_put(&awake, &(struct guest_message){ .type = GUEST_AWAKE,
							   .version = PROTOCOL_VERSION });
	frame_put(&out, &(struct frame){ FRAME_MESSAGE, 0, buf_span(&awake) });
	for (;;) {
		struct reader reader = next_message(vm.channel_fd, &in);
		uint8_t type = read_u8(&reader);

		if (type == HOST_WAKE)
			CHECK(write_all(vm.channel_fd, out.data, out.len) == 0);
		if (type == HOST_SETUP) {
			guest_setup_read(&reader, &setup);
			break;
		}
	}
	buf_free(&out);
	out = from_hex(env_get(&setup.env, "SAY"));
	CHECK(write_all(vm.channel_fd, out.data, out.len) == 0);
	if (!env_get(&setup.env, "REPEAT"))
		listen_for_ever(vm.channel_fd);
	repeat = from_hex(env_get(&setup.env, "REPEAT"));
	while (repeat.len && write_all(vm.channel_fd, repeat.data, repeat.len) == 0)
		;
	pause();
}
