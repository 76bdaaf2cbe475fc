/* One request at a time to a server in HTTP/1.1. Reads the server's bytes. */
#include "base/text.h"
#include "gateway/inspect/connection.h"

static bool only_reads(const struct head *request)
{
	return text_equal(request->method, "GET") || text_equal(request->method, "HEAD") ||
	       text_equal(request->method, "OPTIONS");
}

void upstream_http1_send(struct upstream *upstream, struct exchange *exchange)
{
	const struct head *request = &exchange->request.head;
	struct side *side = &upstream->side;

	upstream->exchange = exchange;
	upstream->heard = upstream->request_sent = false;
	side->chunked = request->chunked;
	/* A server that expects no body here might read one as a further, unchecked request. */
	side->last = only_reads(request) && !body_reader_for(request).done;
	http1_put_request(&side->peer.out, request, side->last ? "close" : NULL);
}

static bool write_body(struct upstream *upstream, struct exchange *exchange)
{
	struct message *request = &exchange->request;
	struct side *side = &upstream->side;
	bool moved = request->body.len > 0;

	if (upstream->request_sent || side->peer.out.len >= BUFFER_FULL)
		return false;
	http1_put_body(&side->peer.out, side->chunked, buf_span(&request->body));
	message_pass(request, request->body.len);
	if (!request->ended || (exchange->response.head.websocket && side->peer.out.len))
		return moved;
	if (side->chunked)
		http1_put_last_chunk(&side->peer.out, &request->trailers);
	if (exchange->response.head.websocket)
		peer_finish(&side->peer, true);
	upstream->request_sent = true;
	return true;
}

static int read_head(struct side *side, struct exchange *exchange, struct err *err)
{
	AUTO(head_free) struct head head = { 0 };
	int size = http1_parse_response(buf_span(&side->peer.in), &side->scanned, &head, err);
	bool interim = head.status < 200 && head.status != 101;

	if (size <= 0)
		return size;
	head.websocket &= head.status == 101;
	if (head.status == 101 && !(head.websocket && exchange->request.head.websocket))
		return err_set(err, EBADMSG, "an upgrade that was not asked for");
	if (head.status < 200)
		head.length = LENGTH_UNKNOWN;
	if (head.websocket)
		side->reader = (struct body_reader){ .framing = FRAMING_CLOSE };
	else if (response_has_body(&exchange->request.head, &head))
		side->reader = body_reader_for(&head);
	else
		side->reader = (struct body_reader){ .done = true };
	side->last |= head.close || side->reader.framing == FRAMING_CLOSE;
	*(interim ? &exchange->interim : &exchange->response.head) = head;
	exchange->response.has_head = !interim;
	head = (struct head){ 0 };
	return size;
}

static void finish(struct upstream *upstream, struct exchange *exchange)
{
	/* An upgrade that was turned down has no body. */
	bool whole = upstream->request_sent || exchange->request.head.websocket;

	upstream->dead = upstream->side.last || !whole || upstream->side.peer.broken;
	upstream->exchange = NULL;
	exchange->response.ended = true;
	exchange_settle(exchange);
}

static void on_hang_up(struct upstream *upstream, struct exchange *exchange)
{
	if (exchange->response.has_head && upstream->side.reader.framing == FRAMING_CLOSE)
		finish(upstream, exchange);
	/* A server may close an idle connection just as a request sets out. */
	else if (upstream->uses > 1 && !upstream->heard && only_reads(&exchange->request.head) &&
		 exchange_retry(exchange))
		upstream->dead = true;
	else
		upstream_fail(upstream, "the server closed the connection early");
}

static bool read_response(struct upstream *upstream, struct exchange *exchange)
{
	struct message *response = &exchange->response;
	struct side *side = &upstream->side;
	struct err err;
	int used;

	if (exchange->interim.status || response->body.len >= BUFFER_FULL)
		return false;
	upstream->heard |= side->peer.in.len > 0;
	if (response->has_head)
		used = http1_read_body(&side->reader, buf_span(&side->peer.in), &response->body,
				       &response->trailers, &err);
	else
		used = read_head(side, exchange, &err);
	if (used < 0) {
		upstream_fail(upstream, "the server's response has %s", err.text);
		return true;
	}
	buf_drain(&side->peer.in, (size_t)used);
	if (response->has_head && side->reader.done)
		finish(upstream, exchange);
	else if (!used && side->peer.ended)
		on_hang_up(upstream, exchange);
	else
		return used > 0;
	return true;
}

bool upstream_http1_step(struct upstream *upstream)
{
	struct peer *peer = &upstream->side.peer;
	bool moved = false;

	if (upstream->exchange) {
		moved = write_body(upstream, upstream->exchange);
		/* To the end of what is here, so that a short response leaves in one piece. */
		while (!upstream->dead && upstream->exchange &&
		       read_response(upstream, upstream->exchange))
			moved = true;
	}
	/* Bytes that answer nothing must not become the next request's response. */
	if (!upstream->dead && !upstream->exchange && (peer->ended || peer->in.len)) {
		upstream_fail(upstream, "the server %s before the request",
			      peer->in.len ? "spoke" : "closed the connection");
		return true;
	}
	return moved;
}
