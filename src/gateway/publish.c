/* Connections from the host's loopback to a guest's published ports. */
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/io.h"
#include "gateway/gateway.h"

struct listener {
	struct watch watch;
	struct gateway *gateway;
	uint16_t guest_port;
};

struct inbound {
	struct flow flow;
	struct gateway *gateway;
	struct net_event event;
};

static struct listener listeners[PUBLISHED_MAX];

static void on_ended(struct flow *flow, int error)
{
	struct inbound *inbound = CONTAINER_OF(flow, struct inbound, flow);

	inbound->event.act = NET_CLOSE;
	inbound->event.sent = flow->bytes_written;
	inbound->event.received = flow->bytes_read;
	if (error && error != ESHUTDOWN)
		NET_EVENT_SET(inbound->event.detail, strerror(flow->open ? error : ECONNREFUSED));
	report(&inbound->event);
	inbound->gateway->connection_count--;
	free(inbound);
}

static void on_caller(struct watch *watch, uint32_t events)
{
	struct listener *listener = CONTAINER_OF(watch, struct listener, watch);
	struct gateway *gateway = listener->gateway;
	AUTO_CLOSE int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	AUTO_FREE struct inbound *inbound = xcalloc(1, sizeof(*inbound));

	if (fd < 0)
		return;
	*inbound = (struct inbound){
		.flow.ended = on_ended,
		.gateway = gateway,
		.event = { NET_INBOUND, NET_ALLOWED, listener->guest_port,
			   .connection = ++gateway->last_number, .host = "localhost" },
	};
	if (gateway->connection_count >= CONNECTIONS_MAX) {
		inbound->event.verdict = NET_REFUSED;
		NET_EVENT_SET(inbound->event.detail, "too many open connections");
	}
	if (!report(&inbound->event) || inbound->event.verdict != NET_ALLOWED ||
	    !flow_open(&gateway->tunnel, &inbound->flow, "", listener->guest_port))
		return;
	gateway->connection_count++;
	socket_tune(fd);
	flow_attach(&TAKE(inbound)->flow, fd_take(&fd));
}

int publish_open(struct gateway *gateway, struct err *err)
{
	for (size_t i = 0; i < MIN(gateway->policy.published_count, PUBLISHED_MAX); i++) {
		int fds[FDS_MAX];
		size_t count = 0;
		uint8_t byte;

		if (receive_with_fds(GATEWAY_EVENTS_FD, &byte, 1, fds, &count) < 0 || count != 1)
			return err_set(err, EPROTO, "a published port came without its socket");
		listeners[i] = (struct listener){ { .fd = fds[0], .handle = on_caller },
						  gateway,
						  gateway->policy.published[i].guest };
		loop_watch(&gateway->loop, &listeners[i].watch, EPOLLIN);
	}
	return 0;
}
