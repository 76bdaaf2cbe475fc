/* What becomes of a packet for another host. A connect() inside ends as the real one did. */
#include "base/alloc.h"
#include "base/text.h"
#include "guest/net/state.h"

static struct map waiting; /* attempts without a socket */

static char *key_of(const struct endpoint *to, uint16_t from_port)
{
	AUTO_FREE char *address = text_hex(span_of(&to->address, sizeof(to->address)));

	return xasprintf("%u %u %s", from_port, to->port, address);
}

struct attempt *capture_find(const struct endpoint *to, uint16_t from_port)
{
	AUTO_FREE char *key = key_of(to, from_port);

	return map_get(&waiting, key);
}

static bool stop_waiting(struct attempt *attempt)
{
	AUTO_FREE char *key = key_of(&attempt->syn.to, attempt->syn.from.port);

	return map_get(&waiting, key) == attempt && map_remove(&waiting, key);
}

static void refuse(const struct packet *packet)
{
	AUTO(buf_free) struct buf refusal = { 0 };

	packet_put_refusal(&refusal, packet);
	net.trap->inject(buf_span(&refusal), &packet->from.address);
}

void capture_connected(struct attempt *attempt, int fd)
{
	stop_waiting(attempt);
	flow_attach(&attempt->flow, fd);
}

static bool on_accepted(struct flow *flow)
{
	return net.trap->admit(CONTAINER_OF(flow, struct attempt, flow));
}

static void on_ended(struct flow *flow, int error)
{
	struct attempt *attempt = CONTAINER_OF(flow, struct attempt, flow);

	if (stop_waiting(attempt))
		refuse(&attempt->syn);
	free(attempt);
}

/* A SYN that cannot be taken now is dropped: it will be sent again. */
static void begin(const struct packet *syn, const char *host)
{
	AUTO_FREE char *key = key_of(&syn->to, syn->from.port);
	struct attempt *attempt = map_get(&waiting, key);
	bool known = attempt;

	if (syn->bytes.len > sizeof(attempt->bytes))
		return;
	/* The latest SYN counts: it may be that of a new caller on the same port. */
	attempt = attempt ?: xcalloc(1, sizeof(*attempt));
	attempt->syn = *syn;
	attempt->syn.bytes.data = memcpy(attempt->bytes, syn->bytes.data, syn->bytes.len);
	if (known) {
		if (attempt->flow.open && !net.trap->admit(attempt))
			flow_abort(&attempt->flow, ECONNABORTED);
		return;
	}
	attempt->flow = (struct flow){ .ended = on_ended, .accepted = on_accepted };
	if (flow_open(&net.tunnel, &attempt->flow, host, syn->to.port))
		map_put(&waiting, key, attempt);
	else
		free(attempt);
}

void capture_packet(const struct packet *packet)
{
	AUTO_FREE char *host = names_host_at(&packet->to.address);
	AUTO(buf_free) struct buf note = { 0 };

	if (tunnel_is_full(&net.tunnel))
		return;
	if (packet->protocol == IPPROTO_TCP) {
		begin(packet, host);
		return;
	}
	put_u8(&note, NOTE_DATAGRAM);
	put_u8(&note, packet->protocol != IPPROTO_UDP);
	put_string(&note, host);
	put_le16(&note, packet->to.port);
	tunnel_send_note(&net.tunnel, buf_span(&note));
	/* The note first: the sender may end the sandbox as soon as it hears. */
	tunnel_flush(&net.tunnel);
	refuse(packet);
}
