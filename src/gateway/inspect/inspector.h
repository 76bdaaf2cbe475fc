/*
 * How the gateway and the monitor talk to cordon-inspector, which checks each HTTP request of an
 * inspected connection. It is jailed with no network and no user files, and it parses a guest's TLS
 * and HTTP, so whatever it says is untrusted. Nothing here needs OpenSSL.
 *
 *	gateway --link--> inspector     one packet for each connection, never answered
 *	gateway <-tether-> inspector    one socket for each connection: dialling, and its end
 *	monitor <-reports-> inspector   each request's decision, and word that it is on record
 *
 * The monitor starts the inspector (monitor/inspection.h) and passes the link on to the gateway.
 */
#pragma once

#include "base/codec.h"
#include "base/err.h"

/* A rule that matches a connection's host and port. An empty list matches anything. */
struct inspect_rule {
	bool deny;
	struct strv methods;
	struct strv paths;
	char *name; /* for refusals and the record, such as "api.example.org (policy.yaml:7)" */
};

struct inspect_target {
	uint64_t connection; /* the gateway's number for it, repeated in reports */
	char *host;          /* a name in lower case, or an address without brackets */
	uint16_t port;
	/* Every rule that matches, also those that would not inspect by themselves. */
	struct inspect_rule *rules;
	size_t rule_count;
};

void inspect_target_free(struct inspect_target *target);
void inspect_target_put(struct buf *out, const struct inspect_target *target);
/* Fills a zeroed `target`, which needs freeing even if the reader fails. */
void inspect_target_read(struct reader *reader, struct inspect_target *target);

/* The gateway's side. */

#define INSPECT_TARGET_MAX (128 * KIB)

/*
 * Hands over a connection, TLS or plain, of which no byte has been read. `guest_fd` is a stream
 * socket; close it afterwards. Yields the tether, which does not block: watch it for input, and
 * close it to cut the connection with all its upstream ones.
 */
MUST_USE int inspector_hand_over(int link_fd, const struct inspect_target *target, int guest_fd,
				 struct err *err);

enum tether_news {
	TETHER_QUIET,
	/*
	 * A request was allowed and recorded. Check and dial the target, and answer once with one
	 * of the two functions below. It may ask again after that, as when a server has hung up.
	 */
	TETHER_DIAL,
	TETHER_ENDED, /* close the tether */
};

/* Bytes to and from upstream servers. */
struct tether_totals {
	uint64_t sent, received;
};

/* Call when the tether is readable. Sets `totals` if the inspector has given new ones. */
enum tether_news tether_read(int tether_fd, struct tether_totals *totals);
/* `upstream_fd` leads to the target, past any proxy's CONNECT; close it afterwards. */
void tether_give(int tether_fd, int upstream_fd);
/* The client gets `why` in a 403 reply if policy `refused`, and otherwise in a 502. */
void tether_fail(int tether_fd, bool refused, const char *why);

/* The packets on a tether: a type byte, then its fields. */
enum tether_packet {
	TETHER_PACKET_DIAL,    /* le64 sent, le64 received */
	TETHER_PACKET_END,     /* the same */
	TETHER_PACKET_SOCKET,  /* an attached socket */
	TETHER_PACKET_REFUSED, /* text, to the end */
	TETHER_PACKET_FAILED,  /* the same */
};

#define TETHER_PACKET_MAX (2 * KIB)

/*
 * The monitor's side: a stream of reports. It answers each with one byte, in order: 1 if the report
 * is on record, else 0. An allowed request goes nowhere before its 1.
 */

enum inspect_verdict {
	INSPECT_ALLOWED,
	INSPECT_DENIED,   /* by a deny rule, so expected */
	INSPECT_REFUSED,  /* no rule allows it, or it is malformed or names another host */
	INSPECT_UPSTREAM, /* an allowed request failed, as when a certificate does not verify */
	INSPECT_VERDICT_COUNT,
};

struct inspect_report {
	uint64_t connection;
	enum inspect_verdict verdict;
	char *host;
	uint16_t port;
	char *method; /* this and the rest may be empty */
	char *path;   /* without its query, which may hold secrets */
	char *rule;
	char *reason;
};

#define INSPECT_FIELD_MAX KIB /* longer strings are cut */

void inspect_report_free(struct inspect_report *report);
void inspect_report_put(struct buf *out, const struct inspect_report *report);
/* Yields the size of the report that starts `in`, having filled `report`; 0 while incomplete. */
MUST_USE int inspect_report_parse(struct span in, struct inspect_report *report, struct err *err);

/* What the inspector is started with. */
enum {
	INSPECTOR_LINK_FD = 3,
	INSPECTOR_REPORTS_FD,
	INSPECTOR_BROKER_FD, /* broker/broker.h */
	INSPECTOR_ROOTS_FD,  /* a file of the PEM certificates that upstream servers may chain to */
};
