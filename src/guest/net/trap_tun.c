/*
 * Under gVisor, which has a TUN device of its own but cannot bind a foreign address. Every address
 * is routed to the device, and an admitted connection's packets are turned around:
 *
 *	us:P -> there:PORT      becomes      there:P -> us:L
 *
 * L is a listener that stands for PORT, so the way back needs no table of connections.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "guest/net/state.h"

#define DEVICE_NAME "cordon0"
#define MTU 65000
#define BACKLOG 4096

struct listener {
	struct watch watch;
	uint16_t stands_for;
};

static struct watch device;
static uint16_t listener_for[UINT16_MAX + 1], port_behind[UINT16_MAX + 1];

static int prepare(struct err *err)
{
	struct ifreq request = { .ifr_name = DEVICE_NAME, .ifr_flags = IFF_TUN | IFF_NO_PI };
	int index;

	device.fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);
	if (device.fd < 0 || ioctl(device.fd, TUNSETIFF, &request) < 0 ||
	    !(index = (int)if_nametoindex(DEVICE_NAME)) || route_raise_link(index, MTU) < 0 ||
	    route_add_address(index, OWN_IPV4) < 0 || route_add_all(index, AF_INET) < 0 ||
	    route_add_address(index, OWN_IPV6) < 0 || route_add_all(index, AF_INET6) < 0)
		return err_sys(err, "cannot capture connections");
	return 0;
}

static void inject(struct span packet, const struct in6_addr *to)
{
	(void)!write(device.fd, packet.data, packet.len);
}

static void turn_around(const struct packet *packet, uint8_t *bytes, uint16_t from_port,
			uint16_t to_port)
{
	packet_turn_around(packet, bytes, from_port, to_port);
	inject(span_of(bytes, packet->bytes.len), NULL);
}

static void route(const struct packet *packet, uint8_t *bytes)
{
	bool tcp = packet->protocol == IPPROTO_TCP;
	struct attempt *given_up;

	if (!tcp || (packet->flags & (TCP_SYN | TCP_ACK)) == TCP_SYN) {
		capture_packet(packet);
	} else if (port_behind[packet->from.port]) {
		turn_around(packet, bytes, port_behind[packet->from.port], packet->to.port);
	} else if (listener_for[packet->to.port]) {
		turn_around(packet, bytes, packet->from.port, listener_for[packet->to.port]);
		if (packet->flags & TCP_RST &&
		    (given_up = capture_find(&packet->to, packet->from.port)))
			flow_abort(&given_up->flow, ECONNRESET);
	}
}

static void on_packets(struct watch *watch, uint32_t events)
{
	static uint8_t bytes[MTU];
	struct packet packet;
	ssize_t len;

	for (int i = 0; i < 64 && (len = read(watch->fd, bytes, sizeof(bytes))) > 0; i++)
		if (packet_parse(span_of(bytes, (size_t)len), &packet) &&
		    !IN6_IS_ADDR_MULTICAST(&packet.to.address))
			route(&packet, bytes);
}

static void start(void)
{
	device.handle = on_packets;
	loop_watch(&net.loop, &device, EPOLLIN);
}

static void on_connection(struct watch *watch, uint32_t events)
{
	struct sockaddr_in6 peer = { 0 };
	socklen_t size = sizeof(peer);
	AUTO_CLOSE int fd =
		accept4(watch->fd, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct endpoint to = { peer.sin6_addr,
			       CONTAINER_OF(watch, struct listener, watch)->stands_for };
	struct attempt *attempt = fd < 0 ? NULL : capture_find(&to, ntohs(peer.sin6_port));

	if (attempt && socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0)
		capture_connected(attempt, fd_take(&fd));
}

static bool listen_for(uint16_t port)
{
	struct sockaddr_in6 bound = { 0 };
	socklen_t size = sizeof(bound);
	struct endpoint anywhere = { 0 };
	AUTO_CLOSE int fd = socket_for(&anywhere, SOCK_STREAM, 0);

	if (fd < 0 || socket_bind(fd, &anywhere) < 0 || listen(fd, BACKLOG) < 0 ||
	    getsockname(fd, (struct sockaddr *)&bound, &size) < 0)
		return false;

	struct listener *listener = xcalloc(1, sizeof(*listener));

	*listener = (struct listener){ { .fd = fd_take(&fd), .handle = on_connection }, port };
	loop_watch(&net.loop, &listener->watch, EPOLLIN);
	listener_for[port] = ntohs(bound.sin6_port);
	port_behind[listener_for[port]] = port;
	return true;
}

static bool admit(struct attempt *attempt)
{
	const struct packet *syn = &attempt->syn;
	uint8_t copy[sizeof(attempt->bytes)];

	if (!listener_for[syn->to.port] && !listen_for(syn->to.port))
		return false;
	memcpy(copy, attempt->bytes, sizeof(copy));
	turn_around(syn, copy, syn->from.port, listener_for[syn->to.port]);
	return true;
}

const struct trap trap_tun = { prepare, start, admit, inject };
