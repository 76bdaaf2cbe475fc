#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "guest/net/state.h"

struct endpoint endpoint_of(const char *address, uint16_t port)
{
	struct endpoint endpoint = { .port = port };
	struct in_addr four;

	if (inet_pton(AF_INET, address, &four) == 1)
		endpoint.address = ipv4_mapped(&four);
	else
		CHECK(inet_pton(AF_INET6, address, &endpoint.address) == 1);
	return endpoint;
}

socklen_t endpoint_to_socket(const struct endpoint *endpoint, union socket_address *address)
{
	if (IN6_IS_ADDR_V4MAPPED(&endpoint->address)) {
		address->four = (struct sockaddr_in){ AF_INET,
						      htons(endpoint->port),
						      { endpoint->address.s6_addr32[3] } };
		return sizeof(address->four);
	}
	address->six = (struct sockaddr_in6){ AF_INET6, htons(endpoint->port),
					      .sin6_addr = endpoint->address };
	return sizeof(address->six);
}

int socket_set(int fd, int level, int option, int value)
{
	return setsockopt(fd, level, option, &value, sizeof(value));
}

int socket_for(const struct endpoint *endpoint, int type, int protocol)
{
	int fd = socket(IN6_IS_ADDR_V4MAPPED(&endpoint->address) ? AF_INET : AF_INET6,
			type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);

	if (fd >= 0 && type == SOCK_STREAM)
		socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return fd;
}

int socket_bind(int fd, const struct endpoint *endpoint)
{
	union socket_address address;
	socklen_t size = endpoint_to_socket(endpoint, &address);

	return bind(fd, &address.any, size);
}

int socket_connect(int fd, const struct endpoint *endpoint)
{
	union socket_address address;
	socklen_t size = endpoint_to_socket(endpoint, &address);

	return connect(fd, &address.any, size) < 0 && errno != EINPROGRESS ? -1 : 0;
}
