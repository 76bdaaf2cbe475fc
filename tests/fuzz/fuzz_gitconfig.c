/* A scrubbed configuration parses, and scrubbing it again finds nothing more. */
#include "fuzz.h"
#include "view/gitconfig.h"
#include "view/secrets.h"

static void ignore(const struct gitconfig_item *item, void *context)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO(buf_free) struct buf once = { 0 };
	AUTO(buf_free) struct buf twice = { 0 };

	if (!secrets_scrub(span_of(data, len), &once)) {
		CHECK(gitconfig_parse(span_of(data, len), ignore, NULL));
		return 0;
	}
	CHECK(gitconfig_parse(buf_span(&once), ignore, NULL));
	CHECK(!secrets_scrub(buf_span(&once), &twice));
	return 0;
}
