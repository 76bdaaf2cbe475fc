/* Three requests of rtnetlink(7). */
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <unistd.h>

#include "base/io.h"
#include "guest/net/state.h"

static void put_attribute(struct buf *out, uint16_t type, const void *value, size_t len)
{
	buf_add(out, &(struct rtattr){ (uint16_t)RTA_LENGTH(len), type }, sizeof(struct rtattr));
	buf_add(out, value, len);
}

static int ask(uint16_t type, uint16_t flags, const struct buf *body)
{
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	AUTO(buf_free) struct buf request = { 0 };
	struct nlmsghdr header = { (uint32_t)NLMSG_LENGTH(body->len), type,
				   NLM_F_REQUEST | NLM_F_ACK | flags };
	struct {
		struct nlmsghdr header;
		struct nlmsgerr outcome;
	} reply;

	buf_add(&request, &header, sizeof(header));
	buf_add(&request, body->data, body->len);
	if (fd < 0 || send(fd, request.data, request.len, 0) < 0 ||
	    recv(fd, &reply, sizeof(reply), 0) < 0)
		return -1;
	errno = -reply.outcome.error;
	return errno ? -1 : 0;
}

int route_raise_link(int index, uint32_t mtu)
{
	AUTO(buf_free) struct buf body = { 0 };
	struct ifinfomsg link = { .ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };

	buf_add(&body, &link, sizeof(link));
	put_attribute(&body, IFLA_MTU, &mtu, sizeof(mtu));
	return ask(RTM_NEWLINK, 0, &body);
}

int route_add_address(int index, const char *address)
{
	AUTO(buf_free) struct buf body = { 0 };
	struct endpoint own = endpoint_of(address, 0);
	size_t size = IN6_IS_ADDR_V4MAPPED(&own.address) ? 4 : 16;
	struct ifaddrmsg message = { size == 4 ? AF_INET : AF_INET6, (uint8_t)(size * 8),
				     IFA_F_NODAD, RT_SCOPE_UNIVERSE, (uint32_t)index };

	buf_add(&body, &message, sizeof(message));
	put_attribute(&body, IFA_LOCAL, own.address.s6_addr + 16 - size, size);
	return ask(RTM_NEWADDR, NLM_F_CREATE, &body);
}

/* gVisor takes a default route of either family for one of IPv6. */
int route_add_all(int index, int family)
{
	struct rtmsg route = { .rtm_family = (uint8_t)family,
			       .rtm_dst_len = 1,
			       .rtm_table = RT_TABLE_MAIN,
			       .rtm_protocol = RTPROT_BOOT,
			       .rtm_scope = RT_SCOPE_LINK,
			       .rtm_type = RTN_UNICAST };

	for (unsigned half = 0; half < 2; half++) {
		AUTO(buf_free) struct buf body = { 0 };
		uint8_t start[16] = { (uint8_t)(half << 7) };

		buf_add(&body, &route, sizeof(route));
		put_attribute(&body, RTA_DST, start, family == AF_INET ? 4 : 16);
		put_attribute(&body, RTA_OIF, &index, sizeof(index));
		if (ask(RTM_NEWROUTE, NLM_F_CREATE, &body) < 0)
			return -1;
	}
	return 0;
}
