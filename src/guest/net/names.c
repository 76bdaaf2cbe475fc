/* The guest's name server. A name that the gateway allows gets an address that stands for it. */
#include <arpa/inet.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/text.h"
#include "guest/net/dns.h"
#include "guest/net/state.h"
#include "wire/setup.h"

#define DNS_PORT 53

static struct watch server;
static char *names[NAMES_MAX];
static struct map places; /* each name, to its place in `names` */
static uint16_t last_place;

int names_prepare(struct err *err)
{
	struct endpoint address = endpoint_of(GUEST_NAME_SERVER, DNS_PORT);

	server.fd = socket_for(&address, SOCK_DGRAM, 0);
	if (server.fd < 0 || socket_set(server.fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    socket_bind(server.fd, &address) < 0)
		return err_sys(err, "cannot start the name server");
	return 0;
}

/* Once all are taken, the oldest name gives up its address. */
static uint32_t address_for(const char *name)
{
	char **place = map_get(&places, name);

	if (!place) {
		place = &names[++last_place];
		if (*place)
			map_remove(&places, *place);
		free(*place);
		*place = xstrdup(name);
		map_put(&places, name, place);
	}
	return htonl(NAMES_NETWORK + (uint32_t)(place - names));
}

char *names_host_at(const struct in6_addr *address)
{
	bool ipv4 = IN6_IS_ADDR_V4MAPPED(address);
	uint32_t place = ntohl(address->s6_addr32[3]) - NAMES_NETWORK;
	char text[INET6_ADDRSTRLEN];

	if (ipv4 && place < NAMES_MAX && names[place])
		return xstrdup(names[place]);
	return xstrdup(inet_ntop(ipv4 ? AF_INET : AF_INET6, address->s6_addr + (ipv4 ? 12 : 0),
				 text, sizeof(text)));
}

static void reply(const struct sockaddr_in *client, const struct dns_query *query, const void *ipv4)
{
	AUTO(buf_free) struct buf bytes = { 0 };

	dns_put_reply(&bytes, query, ipv4);
	sendto(server.fd, bytes.data, bytes.len, 0, (const struct sockaddr *)client,
	       sizeof(*client));
}

/* The gateway gives the client's address and its question back, so nothing waits here. */
static void ask_gateway(const struct sockaddr_in *client, const struct dns_query *query)
{
	static struct dns_query last;
	AUTO(buf_free) struct buf note = { 0 };
	/* Clients ask for A and for AAAA, which is one lookup to a person. */
	bool repeats = query->type != last.type && text_equal(query->name, last.name);

	put_u8(&note, NOTE_LOOKUP);
	put_u8(&note, repeats);
	put_string(&note, query->name);
	put_le32(&note, (uint32_t)(sizeof(*client) + query->question.len));
	buf_add(&note, client, sizeof(*client));
	buf_add(&note, query->question.data, query->question.len);
	tunnel_send_note(&net.tunnel, buf_span(&note));
	last = repeats ? (struct dns_query){ 0 } : *query;
}

void names_on_answer(struct reader *note)
{
	bool allowed = read_bool(note);
	struct reader given_back = reader_of(read_blob(note));
	struct sockaddr_in client;
	struct dns_query query;

	read_into(&given_back, &client, sizeof(client));
	if (dns_query_parse(given_back.rest, &query))
		reply(&client, &query, allowed ? &(uint32_t){ address_for(query.name) } : NULL);
}

/* /etc/hosts has only its IPv4 address, so a client that wants IPv6 asks here. */
static bool is_own_name(const char *name)
{
	struct utsname own;

	return uname(&own) == 0 && text_equal(name, own.nodename);
}

static void on_query(struct watch *watch, uint32_t events)
{
	uint8_t bytes[512];
	struct sockaddr_in client;
	socklen_t size = sizeof(client);
	ssize_t len =
		recvfrom(watch->fd, bytes, sizeof(bytes), 0, (struct sockaddr *)&client, &size);
	struct dns_query query;

	if (len < 0 || !dns_query_parse(span_of(bytes, (size_t)len), &query))
		return;
	/* Many servers look up their own address or their clients'. That is no attempt to leave. */
	if (text_ends_with(query.name, ".in-addr.arpa") ||
	    text_ends_with(query.name, ".ip6.arpa") || is_own_name(query.name))
		reply(&client, &query, NULL);
	else if (text_equal(query.name, "localhost") || text_ends_with(query.name, ".localhost"))
		reply(&client, &query, &(uint32_t){ htonl(INADDR_LOOPBACK) });
	else if (!tunnel_is_full(&net.tunnel))
		ask_gateway(&client, &query);
}

void names_start(void)
{
	server.handle = on_query;
	loop_watch(&net.loop, &server, EPOLLIN);
}
