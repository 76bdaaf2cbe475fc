/*
 * The guest's TCP connections, as flows inside STREAM_NETWORK. Unlike the streams of wire/mux.h,
 * either end opens flows, there can be thousands, and each starts with a small window.
 *
 *	u8 type, le16 flow, le32 length, body
 *
 * In the gateway the peer is a hostile guest: any frame out of turn fails the tunnel, and what it
 * can make us hold is bounded. The process must ignore SIGPIPE.
 */
#pragma once

#include <sys/queue.h>

#include "base/codec.h"
#include "base/loop.h"

#define TUNNEL_HEADER_SIZE 7
#define TUNNEL_DATA_MAX (256 * KIB)
#define TUNNEL_NOTE_MAX (2 * KIB)
#define FLOW_IDS 8192 /* the guest opens the even ones, the gateway the odd */
#define FLOW_WINDOW_FIRST (32 * KIB)
#define FLOW_WINDOW_MAX MIB

enum tunnel_frame_type {
	TUNNEL_NOTE,   /* about no flow: an enum tunnel_note, then its fields */
	TUNNEL_OPEN,   /* le16 port, then the host as text; from the gateway, no host */
	TUNNEL_ACCEPT, /* the far side is connected. A refusal is TUNNEL_CLOSE */
	TUNNEL_DATA,   /* within the sender's credit */
	TUNNEL_CREDIT, /* le32 */
	TUNNEL_END,    /* no more data this way */
	TUNNEL_CLOSE,  /* each end's last frame; the number is free once both have sent theirs */
	TUNNEL_FRAME_TYPE_COUNT,
};

enum tunnel_note {
	NOTE_LOOKUP,   /* u8 repeats the last, string name, blob to give back */
	NOTE_ANSWER,   /* from the gateway: u8 allowed, that blob */
	NOTE_DATAGRAM, /* was dropped: u8 is ICMP rather than UDP, string host, le16 port */
	NOTE_COUNT,
};

/* Lives inside its owner, from flow_open() or flow_adopt() until `ended` is called. */
struct flow {
	/* The only hook that is required. It frees the flow. `error` is 0 after a clean end. */
	void (*ended)(struct flow *flow, int error);
	/* Of a flow that we opened. False ends it. */
	bool (*accepted)(struct flow *flow);
	/* Adds to `pending` what may pass of the peer's data. False ends the flow. */
	bool (*screen)(struct flow *flow, struct span data);

	struct tunnel *tunnel;
	struct watch watch;
	LIST_ENTRY(flow) link; /* while parked */
	struct buf pending;
	uint64_t bytes_read, bytes_written; /* at the descriptor */
	size_t credit;                      /* what we may still send */
	size_t window, owed;                /* owed: received, and not yet given back as credit */
	uint16_t id;
	int error; /* of a write; what can still be read is passed on first */
	bool open, parked, read_ended, write_ended, peer_ended, peer_closed;
};

struct tunnel {
	bool is_gateway;
	/* Must call flow_adopt() or tunnel_refuse(), unless it fails the tunnel. */
	int (*on_open)(struct tunnel *tunnel, uint16_t id, uint16_t port, const char *host,
		       struct err *err);
	/* What it leaves unread, or cannot read, fails the tunnel. */
	void (*on_note)(struct tunnel *tunnel, struct reader *note);

	struct err failure; /* EPIPE if the peer went away. Zero while all is well */

	struct loop *loop;
	struct watch channel;
	struct buf in, out;
	struct flow *flows[FLOW_IDS];
	bool closing[FLOW_IDS]; /* we have sent CLOSE, and the peer has not */
	LIST_HEAD(, flow) parked;
	size_t lent; /* by how much windows have grown, in all */
	uint16_t next_id;
};

/* Takes over `fd`. The caller has set the first three members. */
void tunnel_open(struct tunnel *tunnel, struct loop *loop, int fd);
/* Ends every flow. */
void tunnel_close(struct tunnel *tunnel);
/* Sends what is waiting. Call before each turn of the loop. */
void tunnel_flush(struct tunnel *tunnel);
/* True if so much is unsent that no more notes should be made. */
bool tunnel_is_full(const struct tunnel *tunnel);
void tunnel_send_note(struct tunnel *tunnel, struct span note);
void tunnel_refuse(struct tunnel *tunnel, uint16_t id);

/* These two take a zeroed flow with its hooks set. False if no number is free. */
MUST_USE bool flow_open(struct tunnel *tunnel, struct flow *flow, const char *host, uint16_t port);
void flow_adopt(struct tunnel *tunnel, struct flow *flow, uint16_t id);
/* Takes over a socket that does not block, and accepts a flow that the peer opened. */
void flow_attach(struct flow *flow, int fd);
/* Resets the connection at both ends, and calls `ended`. */
void flow_abort(struct flow *flow, int error);
