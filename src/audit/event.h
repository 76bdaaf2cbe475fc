/*
 * A network decision, as the gateway and the inspector report it to the monitor. Both have parsed a
 * guest's bytes, so every field is bounded and any text may be hostile.
 */
#pragma once

#include "base/codec.h"
#include "base/err.h"

/* No encoded event is longer. */
#define NET_EVENT_MAX (2 * KIB)

enum net_act {
	NET_LOOKUP,   /* a name */
	NET_CONNECT,  /* a TCP connection; an allowed one is reported before it is dialled */
	NET_REQUEST,  /* an inspected request; an allowed one is reported before it is sent */
	NET_DATAGRAM, /* UDP or ICMP, which `detail` names */
	NET_INBOUND,  /* a connection to the published guest port `port` */
	NET_CLOSE,    /* how an allowed connection turned out: `detail`, `address`, the bytes */
	NET_RESPONSE, /* how an allowed request turned out: `status` or `detail`, the bytes */
	NET_ACT_COUNT,
};

/* Every refusal but NET_DENIED opens an incident. */
enum net_verdict {
	NET_ALLOWED,
	NET_DENIED,       /* a `deny` rule explains it */
	NET_UNLISTED,     /* no rule names the host and port, so `--allow` would permit it */
	NET_PRIVATE,      /* the address is private, and the rule does not say `private` */
	NET_HOST_PORT,    /* the host's loopback, so `--allow-host-port` would permit it */
	NET_OUT_OF_SCOPE, /* the rule's methods or paths leave the request out */
	NET_REFUSED,      /* for the cause in `detail`: a mismatched name, bad framing, a limit */
	NET_VERDICT_COUNT,
};

/* Zero and the empty string mean "does not apply". Fill text with NET_EVENT_SET(). */
struct net_event {
	enum net_act act;
	enum net_verdict verdict;
	uint16_t port;
	uint16_t status;         /* of an HTTP response */
	uint32_t repeats;        /* further, like events that the sender folded into this one */
	uint64_t connection;     /* the sender's number for it, which ties its events together */
	uint64_t sent, received; /* bytes from the guest, and to it */
	char host[256];   /* the name or the address (no brackets) that the guest asked for */
	char address[48]; /* what it resolved to */
	char method[24];
	char path[512];   /* without the query, which may hold a secret */
	char rule[288];   /* that decided, as written */
	char origin[384]; /* of the rule: "FILE:LINE", "--allow" */
	char detail[192]; /* why it was refused, or what went wrong: "Connection refused" */
};

/* Copies a string, or NULL, into a text field, and cuts what does not fit. */
#define NET_EVENT_SET(field, text) net_event_set(field, sizeof(field), text)
void net_event_set(char *field, size_t size, const char *text);

/* As in the record. */
const char *net_act_name(enum net_act act);
const char *net_verdict_name(enum net_verdict verdict);

void net_event_put(struct buf *out, const struct net_event *event);
/* Takes one event from a longer message; a bad one fails the reader. */
void net_event_read(struct reader *reader, struct net_event *event);
/* For a message that is one event and nothing else. */
MUST_USE int net_event_parse(struct span in, struct net_event *event, struct err *err);
