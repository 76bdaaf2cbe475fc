#include "gateway/inspect/peer.h"

#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"

#define RECORD_MAX (16 * KIB)

void peer_open(struct peer *peer, int fd, void (*handle)(struct watch *watch, uint32_t events))
{
	*peer = (struct peer){
		.watch = { .fd = fd, .handle = handle },
		.readable = true,
		.writable = true,
	};
	CHECK(fd_set_nonblocking(fd) == 0);
}

void peer_close(struct loop *loop, struct peer *peer)
{
	SSL_free(peer->ssl);
	loop_close(loop, &peer->watch);
	buf_free(&peer->in);
	buf_free(&peer->out);
}

void peer_note(struct peer *peer, uint32_t events)
{
	if (events & ~(uint32_t)EPOLLIN)
		peer->writable = true;
	if ((events & ~(uint32_t)EPOLLOUT) || peer->read_needs_room)
		peer->readable = true;
	peer->read_needs_room = false;
}

void peer_secure(struct peer *peer, SSL *ssl)
{
	/* A socket BIO would try to set up the kernel's TLS, which the filter does not allow. */
	BIO *bio = BIO_new_fd(peer->watch.fd, BIO_NOCLOSE);

	CHECK(bio);
	SSL_set_bio(ssl, bio, bio);
	peer->ssl = ssl;
}

/* For a read or a handshake that did not succeed: whether it only has to wait. */
static bool must_wait(struct peer *peer, int result)
{
	int error = SSL_get_error(peer->ssl, result);

	peer->readable = false;
	peer->read_needs_room = error == SSL_ERROR_WANT_WRITE;
	return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

int peer_handshake(struct peer *peer)
{
	int result;

	if (!peer->readable)
		return 0;
	ERR_clear_error();
	result = SSL_do_handshake(peer->ssl);
	if (result == 1)
		return 1;
	return must_wait(peer, result) ? 0 : -1;
}

static bool fill(struct peer *peer)
{
	size_t room = peer->ssl ? RECORD_MAX : BUFFER_FULL;
	uint8_t *into = buf_reserve(&peer->in, room);
	ssize_t got;

	if (peer->ssl) {
		got = SSL_read(peer->ssl, into, (int)room);
		if (got <= 0 && must_wait(peer, (int)got))
			return false;
		/* The loop tells of what is in the socket, but not of what TLS has read ahead. */
		peer->readable = SSL_has_pending(peer->ssl);
	} else {
		got = read(peer->watch.fd, into, room);
		peer->readable = false;
		if (got < 0 && errno == EAGAIN)
			return false;
	}
	if (got > 0) {
		peer->in.len += (size_t)got;
		peer->received += (size_t)got;
	} else {
		peer->ended = true;
		ERR_clear_error();
	}
	return true;
}

static bool flush(struct peer *peer)
{
	ssize_t sent;

	if (peer->ssl)
		sent = SSL_write(peer->ssl, peer->out.data, (int)peer->out.len);
	else
		sent = write(peer->watch.fd, peer->out.data, peer->out.len);
	if (sent > 0) {
		buf_drain(&peer->out, (size_t)sent);
		peer->sent += (size_t)sent;
		return true;
	}
	if (peer->ssl ? SSL_get_error(peer->ssl, (int)sent) == SSL_ERROR_WANT_WRITE
		      : errno == EAGAIN) {
		peer->writable = false;
		return false;
	}
	peer->broken = true;
	ERR_clear_error();
	return true;
}

static bool wants_input(const struct peer *peer)
{
	return !peer->ended && peer->in.len < BUFFER_FULL;
}

bool peer_move(struct peer *peer)
{
	bool moved = false;

	while (peer->out.len && peer->writable && !peer->broken && flush(peer))
		moved = true;
	if (peer->broken && peer->out.len) {
		buf_clear(&peer->out);
		moved = true;
	}
	while (peer->readable && wants_input(peer) && fill(peer))
		moved = true;
	return moved;
}

void peer_finish(struct peer *peer, bool clean)
{
	if (peer->broken)
		return;
	if (peer->ssl && clean && SSL_is_init_finished(peer->ssl) && SSL_shutdown(peer->ssl) < 0)
		ERR_clear_error();
	shutdown(peer->watch.fd, SHUT_WR);
	peer->broken = true;
}

void peer_wait(struct loop *loop, struct peer *peer)
{
	uint32_t events = wants_input(peer) && !peer->read_needs_room ? EPOLLIN : 0;

	if (peer->read_needs_room || (peer->out.len && !peer->writable))
		events |= EPOLLOUT;
	loop_watch(loop, &peer->watch, events);
	/* An idle connection holds no buffers. */
	if (!peer->in.len)
		buf_free(&peer->in);
	if (!peer->out.len)
		buf_free(&peer->out);
}
