/* What passes is the start of what was sent, and does not depend on how that was split. */
#include "fuzz.h"
#include "gateway/screen.h"

static bool feed(uint16_t port, struct span in, size_t step, struct buf *out)
{
	struct destination to = { "a.org", .port = port };
	AUTO(screen_free)
	struct screen screen = { .policy = &(struct network_policy){ .proxy = NULL }, .to = &to };
	struct err err;

	for (size_t at = 0; at < in.len; at += step)
		if (screen_feed(&screen, span_of(in.data + at, MIN(step, in.len - at)), out, &err) <
		    0)
			return false;
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	for (uint16_t port = 80; port <= 81; port++) {
		AUTO(buf_free) struct buf whole = { 0 };
		AUTO(buf_free) struct buf pieces = { 0 };
		bool passed = feed(port, span_of(data, len), len, &whole);

		CHECK(feed(port, span_of(data, len), 3, &pieces) == passed);
		CHECK(pieces.len <= len &&
		      span_equal(buf_span(&pieces), span_of(data, pieces.len)));
		CHECK(!passed || span_equal(buf_span(&whole), buf_span(&pieces)));
	}
	return 0;
}
