/* Escaped text is inert, and escaping it again changes nothing. A duration reads back as shown. */
#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO(buf_free) struct buf once = { 0 };
	AUTO(buf_free) struct buf twice = { 0 };
	AUTO_FREE char *text = xstrndup((const char *)data, len);
	AUTO_FREE char *framed = xasprintf("/%s/", text);
	uint64_t value, again;
	struct err err;

	text_escape_into(&once, span_of(data, len));
	text_escape_into(&twice, buf_span(&once));
	CHECK(span_equal(buf_span(&once), buf_span(&twice)) && text_is_utf8(buf_span(&once)));
	for (size_t i = 0; i < once.len; i++)
		CHECK(once.data[i] >= ' ' && once.data[i] != 0x7f);

	if (parse_duration(text, &value, &err) == 0)
		CHECK(parse_duration(format_duration(value).text, &again, &err) == 0 &&
		      again == value);
	CHECK(parse_size(text, &value, &err) < 0 || parse_count(text, &value, &err) < 0);
	CHECK(path_is_plain(text) ==
	      !(strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../")));
	return 0;
}
