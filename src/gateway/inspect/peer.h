/* One end of an inspected connection: a socket, perhaps TLS on it, and a buffer each way. */
#pragma once

#include <openssl/ssl.h>

#include "base/buf.h"
#include "base/loop.h"

/* Whoever fills a buffer or a body stops once it holds this much. */
#define BUFFER_FULL (64 * KIB)

struct peer {
	struct watch watch;
	SSL *ssl; /* NULL for plain HTTP */
	struct buf in, out;
	uint64_t sent, received;
	bool readable, writable; /* worth trying */
	bool read_needs_room;    /* TLS must write before it can read on */
	bool ended;              /* nothing more will arrive */
	bool broken;             /* nothing more can be sent, so `out` is dropped */
};

/* Takes over `fd`. The handler must call peer_note(). */
void peer_open(struct peer *peer, int fd, void (*handle)(struct watch *watch, uint32_t events));
void peer_close(struct loop *loop, struct peer *peer);
void peer_note(struct peer *peer, uint32_t events);
/* Takes over `ssl`. */
void peer_secure(struct peer *peer, SSL *ssl);
/* 1 once done, 0 for not yet, -1 with the cause in OpenSSL's error queue. */
int peer_handshake(struct peer *peer);
/* Reads and writes what it can, and yields whether anything changed. */
bool peer_move(struct peer *peer);
/* Says that nothing more will be sent. Unless it is `clean`, TLS shows the stream as cut short. */
void peer_finish(struct peer *peer, bool clean);
/* Waits for what would let it move again. */
void peer_wait(struct loop *loop, struct peer *peer);
