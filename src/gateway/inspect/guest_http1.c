/* Serves a guest in HTTP/1.1. Pipelined requests wait their turn in the input. */
#include "gateway/inspect/connection.h"

/* Only the response shows whether a stream follows, or the next request. */
static bool awaits_upgrade(const struct exchange *exchange)
{
	return exchange->request.head.websocket && !exchange->answered;
}

static bool read_head(struct connection *connection)
{
	struct side *guest = &connection->guest;
	struct head head = { 0 };
	struct err err;
	int size = http1_parse_request(buf_span(&guest->peer.in), &guest->scanned, &head, &err);

	if (size == 0) {
		if (guest->peer.ended)
			guest->protocol = PROTOCOL_CLOSING;
		return guest->peer.ended;
	}

	struct exchange *exchange = exchange_begin(connection);

	exchange->request.head = head;
	guest->last = size < 0 || head.close;
	if (size < 0) {
		judgement_refuse(&exchange->judgement, err.code == EMSGSIZE ? 431 : 400,
				 "the request has %s", err.text);
		guest->reader = (struct body_reader){ .done = true };
	} else {
		buf_drain(&guest->peer.in, (size_t)size);
		guest->reader = body_reader_for(&head);
	}
	exchange->request.ended = guest->reader.done && !head.websocket;
	exchange_judge(exchange);
	return true;
}

static void refuse_body(struct side *guest, struct exchange *exchange, const char *fault)
{
	guest->last = true;
	exchange->request.ended = true;
	if (exchange->judgement.verdict != NET_ALLOWED)
		return;
	record_refusal(guest->connection, "the request has %s", fault);
	if (exchange->upstream)
		upstream_abandon(exchange);
	exchange_fail(exchange, 400, "the request has %s", fault);
}

static bool read_body(struct side *guest, struct exchange *exchange)
{
	struct message *request = &exchange->request;
	struct err err;

	if (exchange->state == EXCHANGE_SETTLED)
		buf_clear(&request->body);
	if (request->ended || request->body.len >= BUFFER_FULL || awaits_upgrade(exchange))
		return false;

	int used = http1_read_body(&guest->reader, buf_span(&guest->peer.in), &request->body,
				   &request->trailers, &err);

	if (used < 0) {
		refuse_body(guest, exchange, err.text);
		return true;
	}
	buf_drain(&guest->peer.in, (size_t)used);
	request->ended = guest->reader.done;
	if (used || request->ended || !guest->peer.ended)
		return used || request->ended;
	if (guest->reader.framing == FRAMING_CLOSE)
		request->ended = true;
	else if (exchange->answered && exchange->response.ended)
		request->ended = guest->last = true;
	else
		guest->connection->ended = true;
	return true;
}

static void write_head(struct side *guest, struct exchange *exchange)
{
	const struct head *request = &exchange->request.head;
	const struct head *response = &exchange->response.head;
	bool open_ended =
		response->length == LENGTH_UNKNOWN && response_has_body(request, response);
	bool unsent = !guest->reader.done;

	guest->chunked = open_ended && !request->old;
	/* A client that is told no may or may not send the rest, so nothing can follow. */
	if (response->websocket || (open_ended && request->old) ||
	    (unsent && (response->status >= 300 || fields_get(&request->fields, "Expect"))))
		guest->last = true;
	if (response->websocket)
		guest->reader = (struct body_reader){ .framing = FRAMING_CLOSE };
	http1_put_response(&guest->peer.out, response, guest->chunked,
			   guest->last    ? "close"
			   : request->old ? "keep-alive"
					  : NULL);
	exchange->answered = true;
}

static bool write_response(struct side *guest, struct exchange *exchange)
{
	struct message *response = &exchange->response;
	struct buf *out = &guest->peer.out;
	size_t before = out->len;

	if (out->len >= BUFFER_FULL)
		return false;
	if (exchange->interim.status && !exchange->request.head.old)
		http1_put_response(out, &exchange->interim, false, NULL);
	head_free(&exchange->interim);
	if (response->has_head && !exchange->answered)
		write_head(guest, exchange);
	http1_put_body(out, guest->chunked, buf_span(&response->body));
	message_pass(response, response->body.len);
	if (response->ended && guest->chunked) {
		http1_put_last_chunk(out, &response->trailers);
		guest->chunked = false;
	}
	if (exchange->cut) {
		guest->protocol = PROTOCOL_CLOSING;
	} else if (response->ended && (guest->last || exchange->request.ended)) {
		exchange_end(exchange);
		guest->protocol = guest->last ? PROTOCOL_CLOSING : PROTOCOL_HTTP1;
	} else {
		return out->len != before;
	}
	return true;
}

bool guest_http1_step(struct connection *connection)
{
	struct side *guest = &connection->guest;
	struct exchange *exchange = connection->exchanges;

	if (!exchange)
		return read_head(connection);

	bool moved = read_body(guest, exchange);

	return write_response(guest, exchange) || moved;
}
