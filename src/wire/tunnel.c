#include "wire/tunnel.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

/* With this much unsent no flow is read; with FULL_AT, the gateway does not read its guest. */
#define CONGESTED_AT (256 * KIB)
#define FULL_AT (4 * MIB)
#define LENT_MAX (32 * MIB)

static bool would_block(void)
{
	return errno == EAGAIN || errno == EINTR;
}

static void put_header(struct tunnel *tunnel, enum tunnel_frame_type type, uint16_t id, size_t len)
{
	put_u8(&tunnel->out, (uint8_t)type);
	put_le16(&tunnel->out, id);
	put_le32(&tunnel->out, (uint32_t)len);
}

static bool is_ours(const struct tunnel *tunnel, uint16_t id)
{
	return id % 2 == tunnel->is_gateway;
}

static void finish(struct flow *flow, int error)
{
	struct tunnel *tunnel = flow->tunnel;

	/* So that a transfer that was cut short does not look complete. */
	if (error && flow->watch.fd >= 0)
		setsockopt(flow->watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
			   sizeof(struct linger));
	loop_close(tunnel->loop, &flow->watch);
	buf_free(&flow->pending);
	if (flow->parked)
		LIST_REMOVE(flow, link);
	put_header(tunnel, TUNNEL_CLOSE, flow->id, 0);
	tunnel->flows[flow->id] = NULL;
	tunnel->closing[flow->id] = !flow->peer_closed;
	tunnel->lent -= flow->window - FLOW_WINDOW_FIRST;
	flow->ended(flow, error);
}

void flow_abort(struct flow *flow, int error)
{
	CHECK(error > 0);
	finish(flow, error);
}

static bool may_read(const struct flow *flow)
{
	return flow->open && flow->credit && !flow->read_ended && !flow->peer_closed &&
	       !flow->parked;
}

/* A flow that keeps up gets a wider window, while the tunnel has some to lend. */
static void give_credit(struct flow *flow)
{
	size_t passed_on = flow->owed - MIN(flow->owed, flow->pending.len);
	size_t growth = 0;

	if (passed_on < flow->window / 4 || flow->peer_ended || flow->peer_closed || flow->error)
		return;
	if (!flow->pending.len && flow->window < FLOW_WINDOW_MAX && flow->tunnel->lent < LENT_MAX)
		growth = flow->window;
	flow->window += growth;
	flow->tunnel->lent += growth;
	flow->owed -= passed_on;
	put_header(flow->tunnel, TUNNEL_CREDIT, flow->id, 4);
	put_le32(&flow->tunnel->out, (uint32_t)(passed_on + growth));
}

/* Does what follows from the flow's state. The flow may be gone afterwards. */
static void settle(struct flow *flow)
{
	bool attached = flow->watch.fd >= 0;

	if (attached && flow->peer_ended && !flow->pending.len && !flow->write_ended) {
		shutdown(flow->watch.fd, SHUT_WR);
		flow->write_ended = true;
	}
	if (flow->read_ended && (flow->write_ended || flow->error)) {
		finish(flow, flow->error);
	} else if (flow->peer_closed && (!attached || !flow->pending.len)) {
		finish(flow, ECONNRESET);
	} else if (attached) {
		give_credit(flow);
		loop_watch(flow->tunnel->loop, &flow->watch,
			   (may_read(flow) ? EPOLLIN : 0U) | (flow->pending.len ? EPOLLOUT : 0U));
	}
}

/* Yields how much of `data` is done with. */
static size_t write_some(struct flow *flow, struct span data)
{
	ssize_t written = flow->watch.fd < 0 || flow->error || !data.len
				  ? 0
				  : write(flow->watch.fd, data.data, data.len);

	if (written < 0 && !would_block())
		flow->error = errno;
	flow->bytes_written += (size_t)MAX(written, 0);
	return flow->error ? data.len : (size_t)MAX(written, 0);
}

static void write_pending(struct flow *flow)
{
	buf_drain(&flow->pending, write_some(flow, buf_span(&flow->pending)));
	if (!flow->pending.len)
		buf_free(&flow->pending);
}

/* Yields an errno that ends the flow, or 0. */
static int send_some(struct flow *flow)
{
	struct tunnel *tunnel = flow->tunnel;
	size_t most = MIN(flow->credit, TUNNEL_DATA_MAX);

	if (tunnel->out.len >= CONGESTED_AT) {
		flow->parked = true;
		LIST_INSERT_HEAD(&tunnel->parked, flow, link);
		return 0;
	}

	uint8_t *room = buf_reserve(&tunnel->out, TUNNEL_HEADER_SIZE + most);
	ssize_t got = read(flow->watch.fd, room + TUNNEL_HEADER_SIZE, most);

	if (got < 0)
		return would_block() ? 0 : errno;
	put_header(tunnel, got ? TUNNEL_DATA : TUNNEL_END, flow->id, (size_t)got);
	tunnel->out.len += (size_t)got;
	flow->credit -= (size_t)got;
	flow->bytes_read += (size_t)got;
	flow->read_ended = got == 0;
	return 0;
}

static void on_flow_ready(struct watch *watch, uint32_t events)
{
	struct flow *flow = CONTAINER_OF(watch, struct flow, watch);
	int error = 0;

	write_pending(flow);
	if ((events & ~(uint32_t)EPOLLOUT) && may_read(flow))
		error = send_some(flow);
	if (error)
		finish(flow, error);
	else
		settle(flow);
}

void flow_adopt(struct tunnel *tunnel, struct flow *flow, uint16_t id)
{
	flow->tunnel = tunnel;
	flow->id = id;
	flow->watch = (struct watch){ .fd = -1, .handle = on_flow_ready };
	flow->credit = flow->window = FLOW_WINDOW_FIRST;
	tunnel->flows[id] = flow;
}

bool flow_open(struct tunnel *tunnel, struct flow *flow, const char *host, uint16_t port)
{
	for (size_t tries = 0; tries < FLOW_IDS / 2; tries++) {
		uint16_t id = tunnel->next_id;

		tunnel->next_id = (uint16_t)((id + 2) % FLOW_IDS);
		if (tunnel->flows[id] || tunnel->closing[id])
			continue;
		flow_adopt(tunnel, flow, id);
		put_header(tunnel, TUNNEL_OPEN, id, 2 + strlen(host));
		put_le16(&tunnel->out, port);
		buf_add_text(&tunnel->out, host);
		return true;
	}
	return false;
}

/* It does not settle the flow, so that the flow outlives the call: the next turn does. */
void flow_attach(struct flow *flow, int fd)
{
	flow->watch.fd = fd;
	if (!is_ours(flow->tunnel, flow->id)) {
		put_header(flow->tunnel, TUNNEL_ACCEPT, flow->id, 0);
		flow->open = true;
	}
	loop_watch(flow->tunnel->loop, &flow->watch, EPOLLOUT);
}

void tunnel_refuse(struct tunnel *tunnel, uint16_t id)
{
	put_header(tunnel, TUNNEL_CLOSE, id, 0);
	tunnel->closing[id] = true;
}

void tunnel_send_note(struct tunnel *tunnel, struct span note)
{
	put_header(tunnel, TUNNEL_NOTE, 0, note.len);
	buf_add(&tunnel->out, note.data, note.len);
}

static bool take_data(struct flow *flow, struct span data)
{
	flow->owed += data.len;
	if (flow->screen) {
		if (!flow->screen(flow, data))
			return false;
		write_pending(flow);
		return true;
	}

	size_t done = flow->pending.len ? 0 : write_some(flow, data);

	buf_add(&flow->pending, data.data + done, data.len - done);
	return true;
}

static bool is_in_turn(const struct flow *flow, enum tunnel_frame_type type, struct span body)
{
	struct reader reader = reader_of(body);

	if (flow->peer_closed)
		return false;
	if (type == TUNNEL_CLOSE)
		return !body.len;
	if (type == TUNNEL_ACCEPT)
		return !body.len && !flow->open && is_ours(flow->tunnel, flow->id);
	if (type == TUNNEL_CREDIT)
		return flow->open && read_le32(&reader) <= FLOW_WINDOW_MAX - flow->credit &&
		       reader_done(&reader);
	return flow->open && !flow->peer_ended &&
	       body.len <= (type == TUNNEL_DATA ? flow->window - flow->owed : 0);
}

static void take_flow_frame(struct flow *flow, enum tunnel_frame_type type, struct span body)
{
	struct reader reader = reader_of(body);

	flow->open |= type == TUNNEL_ACCEPT;
	flow->peer_ended |= type == TUNNEL_END;
	flow->peer_closed |= type == TUNNEL_CLOSE;
	if (type == TUNNEL_CREDIT)
		flow->credit += read_le32(&reader);
	if ((type == TUNNEL_ACCEPT && flow->accepted && !flow->accepted(flow)) ||
	    (type == TUNNEL_DATA && !take_data(flow, body)))
		finish(flow, ECONNABORTED);
	else
		settle(flow);
}

static int take_open(struct tunnel *tunnel, uint16_t id, struct span body, struct err *err)
{
	struct reader reader = reader_of(body);
	uint16_t port = read_le16(&reader);

	if (reader.failed || is_ours(tunnel, id) || tunnel->flows[id] || tunnel->closing[id])
		return err_set(err, EPROTO, "a bad opening of flow %u", id);

	AUTO_FREE char *host = xstrndup((const char *)body.data + 2, reader.rest.len);

	return tunnel->on_open(tunnel, id, port, host, err);
}

static int take_frame(struct tunnel *tunnel, enum tunnel_frame_type type, uint16_t id,
		      struct span body, struct err *err)
{
	if (type == TUNNEL_NOTE) {
		struct reader note = reader_of(body);

		tunnel->on_note(tunnel, &note);
		return reader_done(&note) ? 0 : err_set(err, EPROTO, "a malformed note");
	}
	if (type == TUNNEL_OPEN)
		return take_open(tunnel, id, body, err);
	if (tunnel->closing[id])
		tunnel->closing[id] = type != TUNNEL_CLOSE;
	else if (tunnel->flows[id] && is_in_turn(tunnel->flows[id], type, body))
		take_flow_frame(tunnel->flows[id], type, body);
	else
		return err_set(err, EPROTO, "a frame of type %u out of turn on flow %u", type, id);
	return 0;
}

static int take_frames(struct tunnel *tunnel, struct err *err)
{
	while (tunnel->in.len >= TUNNEL_HEADER_SIZE) {
		struct reader reader = reader_of(buf_span(&tunnel->in));
		enum tunnel_frame_type type = read_enum(&reader, TUNNEL_FRAME_TYPE_COUNT);
		uint16_t id = read_le16(&reader);
		size_t len = read_le32(&reader);

		if (reader.failed || id >= FLOW_IDS ||
		    len > (type == TUNNEL_DATA ? TUNNEL_DATA_MAX : TUNNEL_NOTE_MAX))
			return err_set(err, EPROTO, "a malformed frame");
		if (len > reader.rest.len)
			break;
		if (take_frame(tunnel, type, id, read_span(&reader, len), err) < 0)
			return err_result(err);
		buf_drain(&tunnel->in, TUNNEL_HEADER_SIZE + len);
	}
	return 0;
}

static void on_channel_ready(struct watch *watch, uint32_t events)
{
	struct tunnel *tunnel = CONTAINER_OF(watch, struct tunnel, channel);
	struct err err;

	if (!(events & ~(uint32_t)EPOLLOUT))
		return;

	ssize_t got = read(watch->fd, buf_reserve(&tunnel->in, TUNNEL_DATA_MAX), TUNNEL_DATA_MAX);

	tunnel->in.len += (size_t)MAX(got, 0);
	if (got == 0 || (got < 0 && !would_block()))
		err_describe(&tunnel->failure, EPIPE, "the tunnel closed");
	else if (take_frames(tunnel, &err) < 0)
		tunnel->failure = err;
}

bool tunnel_is_full(const struct tunnel *tunnel)
{
	return tunnel->out.len >= FULL_AT;
}

void tunnel_flush(struct tunnel *tunnel)
{
	ssize_t written =
		tunnel->out.len ? write(tunnel->channel.fd, tunnel->out.data, tunnel->out.len) : 0;

	/* A peer that is gone is noticed by reading, after its last words. */
	if (written >= 0 || !would_block())
		buf_drain(&tunnel->out, written < 0 ? tunnel->out.len : (size_t)written);
	/* The last to be parked is watched first, so that none waits for ever. */
	for (struct flow *flow;
	     tunnel->out.len < CONGESTED_AT && (flow = LIST_FIRST(&tunnel->parked));) {
		LIST_REMOVE(flow, link);
		flow->parked = false;
		settle(flow);
	}
	/* The guest always reads, so the two never wait for each other. */
	loop_watch(tunnel->loop, &tunnel->channel,
		   (tunnel->is_gateway && tunnel_is_full(tunnel) ? 0U : EPOLLIN) |
			   (tunnel->out.len ? EPOLLOUT : 0U));
}

void tunnel_open(struct tunnel *tunnel, struct loop *loop, int fd)
{
	CHECK(fd_set_nonblocking(fd) == 0);
	tunnel->loop = loop;
	tunnel->channel = (struct watch){ .fd = fd, .handle = on_channel_ready };
	tunnel->next_id = tunnel->is_gateway;
	LIST_INIT(&tunnel->parked);
}

void tunnel_close(struct tunnel *tunnel)
{
	for (size_t id = 0; id < FLOW_IDS; id++)
		if (tunnel->flows[id])
			finish(tunnel->flows[id], ESHUTDOWN);
	loop_close(tunnel->loop, &tunnel->channel);
	buf_free(&tunnel->in);
	buf_free(&tunnel->out);
}
