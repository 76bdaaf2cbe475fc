/*
 * HTTP/1.1 (RFC 9112), strictly: whatever two servers might read differently is refused. Pure.
 * The text of a failure completes "the request has ...", and never quotes the input.
 */
#pragma once

#include "base/err.h"
#include "gateway/inspect/head.h"

/*
 * Each yields the size of the head at the start of `in`, or 0 while it is incomplete. `*scanned`
 * starts at 0 and carries the progress between calls. `head` is zeroed, and needs freeing even on
 * failure.
 */
MUST_USE int http1_parse_request(struct span in, size_t *scanned, struct head *head,
				 struct err *err);
MUST_USE int http1_parse_response(struct span in, size_t *scanned, struct head *head,
				  struct err *err);

enum framing {
	FRAMING_LENGTH,
	FRAMING_CHUNKED,
	FRAMING_CLOSE, /* all that follows on the connection */
};

struct body_reader {
	enum framing framing;
	enum {
		CHUNK_SIZE,
		CHUNK_DATA,
		CHUNK_DATA_END,
		CHUNK_TRAILERS,
	} next;
	uint64_t left; /* of the body, or of the chunk */
	size_t scanned;
	bool done;
};

/* For the body, if any, that follows a request, or a response that has one. */
struct body_reader body_reader_for(const struct head *head);
/* Appends what it can of the body in `in`, and yields how many bytes of `in` that used. */
MUST_USE int http1_read_body(struct body_reader *reader, struct span in, struct buf *body,
			     struct fields *trailers, struct err *err);

/* `connection` is the value of that field, or NULL. */
void http1_put_request(struct buf *out, const struct head *head, const char *connection);
void http1_put_response(struct buf *out, const struct head *head, bool chunked,
			const char *connection);
void http1_put_body(struct buf *out, bool chunked, struct span bytes);
void http1_put_last_chunk(struct buf *out, const struct fields *trailers);
