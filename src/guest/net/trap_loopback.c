/*
 * On Linux. Every address is routed to the loopback interface but is not local, so a SYN draws no
 * answer there, and a raw socket sees it. To admit it, a socket takes the address that was called
 * and connects to the caller: a simultaneous open (RFC 9293 section 3.5). No listener is involved,
 * so any port works, and the data never passes through here as packets.
 */
#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <net/route.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "base/io.h"
#include "guest/net/state.h"

#define LOOPBACK_INDEX 1
#define ROUTE_ANYCAST 0x00100000 /* RTF_ANYCAST, whose header clashes with the C library's */
#define BACKLOG_SIZE (4 * MIB)
#define NET_AT(offset) ((uint32_t)(SKF_NET_OFF + (offset)))

static struct sniffer {
	bool ipv6;
	uint8_t protocol;
	struct watch watch;
} sniffers[] = {
	{ false, IPPROTO_TCP }, { false, IPPROTO_UDP }, { false, IPPROTO_ICMP },
	{ true, IPPROTO_TCP },  { true, IPPROTO_UDP },  { true, IPPROTO_ICMPV6 },
};
static int injectors[2] = { -1, -1 }; /* for IPv4 and IPv6 */

/* Keeps the start of packets that are not for 127.0.0.0/8 or ::1; of TCP, only a first SYN. */
static int attach_filter(const struct sniffer *sniffer)
{
	bool tcp = sniffer->protocol == IPPROTO_TCP;
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, NET_AT(sniffer->ipv6 ? 24 : 16)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, sniffer->ipv6 ? 0 : 127, 5, 0),
		/* Only for IPv4 does a raw socket's data begin with the IP header. */
		sniffer->ipv6 ? (struct sock_filter)BPF_STMT(BPF_LDX | BPF_IMM, 0)
			      : (struct sock_filter)BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
		BPF_STMT(BPF_LD | BPF_B | BPF_IND, tcp ? 13 : 0),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, tcp ? TCP_SYN | TCP_ACK : 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, tcp ? TCP_SYN : 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog program = { ARRAY_LEN(code), code };

	return setsockopt(sniffer->watch.fd, SOL_SOCKET, SO_ATTACH_FILTER, &program,
			  sizeof(program));
}

static int open_sockets(bool ipv6)
{
	struct endpoint own = endpoint_of(ipv6 ? OWN_IPV6 : OWN_IPV4, 0);

	for (struct sniffer *sniffer = sniffers; sniffer < sniffers + ARRAY_LEN(sniffers);
	     sniffer++) {
		if (sniffer->ipv6 != ipv6)
			continue;

		int fd = sniffer->watch.fd = socket_for(&own, SOCK_RAW, sniffer->protocol);

		if (fd < 0 || attach_filter(sniffer) < 0 ||
		    (ipv6 && socket_set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1) < 0))
			return -1;
		if (socket_set(fd, SOL_SOCKET, SO_RCVBUFFORCE, BACKLOG_SIZE) < 0)
			socket_set(fd, SOL_SOCKET, SO_RCVBUF, BACKLOG_SIZE);
	}
	return injectors[ipv6] = socket_for(&own, SOCK_RAW, IPPROTO_RAW);
}

/* Through netlink, an IPv6 route to the loopback interface is either local or a refusal. */
static int route_ipv6(void)
{
	struct in6_rtmsg route = { .rtmsg_type = RTN_ANYCAST,
				   .rtmsg_flags = RTF_UP | ROUTE_ANYCAST,
				   .rtmsg_ifindex = LOOPBACK_INDEX };

	return ioctl(injectors[true], SIOCADDRT, &route);
}

static int prepare(struct err *err)
{
	if (route_add_address(LOOPBACK_INDEX, OWN_IPV4) < 0 ||
	    route_add_all(LOOPBACK_INDEX, AF_INET) < 0 || open_sockets(false) < 0)
		return err_sys(err, "cannot capture connections");
	/* A kernel may have no IPv6. */
	if (route_add_address(LOOPBACK_INDEX, OWN_IPV6) == 0 &&
	    (open_sockets(true) < 0 || route_ipv6() < 0))
		return err_sys(err, "cannot capture connections over IPv6");
	return 0;
}

/* Appends the start of the next packet, with an IP header. */
static bool receive(const struct sniffer *sniffer, struct buf *out)
{
	uint8_t bytes[80];
	struct sockaddr_in6 from;
	union {
		struct cmsghdr header;
		uint8_t room[CMSG_SPACE(sizeof(struct in6_pktinfo))];
	} control = { 0 };
	struct msghdr message = { &from, sizeof(from), &(struct iovec){ bytes, sizeof(bytes) },
				  1,     &control,     sizeof(control) };
	ssize_t len = recvmsg(sniffer->watch.fd, &message, 0);
	struct in6_addr to;

	if (len < 0)
		return false;
	memcpy(&to, CMSG_DATA(&control.header), sizeof(to));
	if (sniffer->ipv6)
		packet_put_header(out, &from.sin6_addr, &to, sniffer->protocol, (size_t)len);
	buf_add(out, bytes, (size_t)len);
	return true;
}

/* It may be one that a program in the guest has added. */
static bool is_local(const struct in6_addr *address)
{
	struct endpoint place = { *address };
	AUTO_CLOSE int fd = socket_for(&place, SOCK_DGRAM, 0);

	return fd >= 0 && socket_bind(fd, &place) == 0;
}

static void on_packet(struct watch *watch, uint32_t events)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	struct packet packet;

	/* In batches, so that a burst of SYNs is not lost while data flows. */
	for (int i = 0; i < 64 && receive(CONTAINER_OF(watch, struct sniffer, watch), &bytes);
	     i++) {
		if (packet_parse(buf_span(&bytes), &packet) && !is_local(&packet.to.address))
			capture_packet(&packet);
		buf_clear(&bytes);
	}
}

static void start(void)
{
	for (size_t i = 0; i < ARRAY_LEN(sniffers); i++) {
		sniffers[i].watch.handle = on_packet;
		if (injectors[sniffers[i].ipv6] >= 0)
			loop_watch(&net.loop, &sniffers[i].watch, EPOLLIN);
	}
}

static bool admit(struct attempt *attempt)
{
	AUTO_CLOSE int fd = socket_for(&attempt->syn.to, SOCK_STREAM, 0);

	/* In repair mode, it can share the port with a server of the guest's own. */
	if (fd < 0 || socket_set(fd, IPPROTO_IP, IP_TRANSPARENT, 1) < 0 ||
	    socket_set(fd, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON) < 0 ||
	    socket_bind(fd, &attempt->syn.to) < 0 ||
	    socket_set(fd, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_OFF) < 0 ||
	    socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    socket_connect(fd, &attempt->syn.from) < 0)
		return false;
	capture_connected(attempt, fd_take(&fd));
	return true;
}

static void inject(struct span packet, const struct in6_addr *to)
{
	union socket_address address;
	socklen_t size = endpoint_to_socket(&(struct endpoint){ *to }, &address);

	sendto(injectors[!IN6_IS_ADDR_V4MAPPED(to)], packet.data, packet.len, 0, &address.any,
	       size);
}

const struct trap trap_loopback = { prepare, start, admit, inject };
