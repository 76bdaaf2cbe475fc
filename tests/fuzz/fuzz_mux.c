/* Whatever a peer sends, the channel ends with a reason, and no stream exceeds its window. */
#include <signal.h>
#include <sys/socket.h>

#include "base/io.h"
#include "fuzz.h"
#include "wire/mux.h"

/* Not a divisor of any frame's size, so that frames arrive in pieces. */
#define PIECE 61

static int take_message(struct mux *mux, struct span message, struct err *err)
{
	CHECK(message.len > 0 && message.len <= mux->message_max);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	static const unsigned flags[] = { STREAM_SENDS, STREAM_RECEIVES,
					  STREAM_SENDS | STREAM_RECEIVES,
					  STREAM_SENDS | STREAM_RECEIVES | STREAM_PACKETS };
	struct mux mux = { .message_max = 64, .on_message = take_message };
	struct stream streams[ARRAY_LEN(flags)];
	int local[ARRAY_LEN(flags)], fd;
	AUTO_CLOSE int peer = -1;
	struct loop loop;
	struct err err;

	signal(SIGPIPE, SIG_IGN);
	CHECK(loop_init(&loop, &err) == 0 && socket_pair(SOCK_STREAM, &fd, &peer) == 0);
	mux_open(&mux, &loop, fd);
	for (uint32_t i = 0; i < ARRAY_LEN(flags); i++) {
		CHECK(socket_pair(SOCK_STREAM, &fd, &local[i]) == 0);
		CHECK(write_all(local[i], "output", 6) == 0);
		mux_attach(&mux, &streams[i], i + 1, fd, flags[i]);
	}
	loop_turn(&loop, 0);
	for (size_t at = 0; at < len && !mux.failure.code; at += PIECE) {
		CHECK(write_all(peer, data + at, MIN(PIECE, len - at)) == 0);
		loop_turn(&loop, 0);
		for (size_t i = 0; i < ARRAY_LEN(flags); i++)
			CHECK(streams[i].pending.len <= streams[i].owed &&
			      streams[i].owed <= STREAM_WINDOW &&
			      streams[i].credit <= STREAM_WINDOW);
	}
	fd_close(&peer);
	loop_turn(&loop, 0);
	CHECK(mux.failure.code && mux.failure.text[0]);
	mux_close(&mux);
	loop_free(&loop);
	for (size_t i = 0; i < ARRAY_LEN(flags); i++)
		fd_close(&local[i]);
	return 0;
}
