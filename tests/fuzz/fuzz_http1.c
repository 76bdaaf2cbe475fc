/* The input is a request or a response. What we send for it must read back as the same. */
#include "fuzz.h"
#include "gateway/inspect/http1.h"

/* Yields how much of `in` a whole message took, or 0, and appends that as we would send it. */
static size_t rewrite(struct span in, bool request, struct buf *out)
{
	AUTO(head_free) struct head head = { 0 };
	AUTO(buf_free) struct buf body = { 0 };
	AUTO(fields_free) struct fields trailers = { 0 };
	size_t scanned = 0;
	struct err err;
	int size =
		(request ? http1_parse_request : http1_parse_response)(in, &scanned, &head, &err);

	if (size <= 0)
		return 0;

	struct body_reader reader = body_reader_for(&head);
	int used = http1_read_body(&reader, span_of(in.data + size, in.len - (size_t)size), &body,
				   &trailers, &err);

	/* What we add might take a message at the limits past them. */
	if (used < 0 || (!reader.done && reader.framing != FRAMING_CLOSE) ||
	    head.fields.len > FIELD_COUNT_MAX - 4)
		return 0;
	if (request)
		http1_put_request(out, &head, NULL);
	else
		http1_put_response(out, &head, head.chunked, NULL);
	http1_put_body(out, head.chunked, buf_span(&body));
	if (head.chunked)
		http1_put_last_chunk(out, &trailers);
	return (size_t)size + (size_t)used;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	for (int request = 0; request < 2; request++) {
		AUTO(buf_free) struct buf once = { 0 };
		AUTO(buf_free) struct buf twice = { 0 };

		if (!rewrite(span_of(data, len), request, &once) || once.len > HEAD_MAX)
			continue;
		CHECK(rewrite(buf_span(&once), request, &twice) == once.len);
		CHECK(span_equal(buf_span(&once), buf_span(&twice)));
	}
	return 0;
}
