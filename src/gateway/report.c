/* Decisions on their way to the record. */
#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "gateway/gateway.h"

struct net_event event_about_text(enum net_act act, const char *host, uint16_t port)
{
	struct net_event event = { .act = act, .verdict = NET_REFUSED, .port = port };

	NET_EVENT_SET(event.host, host);
	NET_EVENT_SET(event.detail, "not a host name");
	return event;
}

struct net_event event_about(enum net_act act, const struct destination *to,
			     const struct network_decision *decision)
{
	static const enum net_verdict verdicts[] = {
		[NETWORK_ALLOWED] = NET_ALLOWED,   [NETWORK_UNLISTED] = NET_UNLISTED,
		[NETWORK_DENIED] = NET_DENIED,     [NETWORK_NEEDS_PRIVATE] = NET_PRIVATE,
		[NETWORK_FORBIDDEN] = NET_REFUSED,
	};
	struct net_event event = { act, verdicts[decision->verdict], to->port };
	AUTO_FREE char *rule = decision->rule ? network_rule_host(decision->rule) : NULL;

	NET_EVENT_SET(event.host, to->name[0] ? to->name : address_text(&to->address).text);
	NET_EVENT_SET(event.rule, rule);
	NET_EVENT_SET(event.origin, decision->rule ? decision->rule->origin : NULL);
	if (decision->verdict == NETWORK_FORBIDDEN)
		NET_EVENT_SET(event.detail, "no rule can allow this address");
	if (decision->verdict == NETWORK_UNLISTED && text_equal(to->name, HOST_SERVICES_NAME))
		event.verdict = NET_HOST_PORT;
	return event;
}

bool report(const struct net_event *event)
{
	AUTO(buf_free) struct buf packet = { 0 };
	uint8_t recorded = 0;

	net_event_put(&packet, event);
	return write_all(GATEWAY_EVENTS_FD, packet.data, packet.len) == 0 &&
	       read_some(GATEWAY_EVENTS_FD, &recorded, 1) == 1 && recorded;
}
