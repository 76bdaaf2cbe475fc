#include "audit/forward.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"

#define PATIENCE_US 250000
/* Of a line. The head comes first, so a longer one is still pinned down. */
#define FORWARDED_MAX (64 * KIB)

static const struct sockaddr_un addresses[] = {
	[FORWARD_SYSLOG] = { AF_UNIX, "/dev/log" },
	[FORWARD_JOURNALD] = { AF_UNIX, "/run/systemd/journal/socket" },
};

int forwarder_open(struct forwarder *forwarder, enum record_forward to, struct err *err)
{
	const struct timeval patience = { .tv_usec = PATIENCE_US };

	if (to == FORWARD_NONE)
		return 0;

	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    connect(fd, (const struct sockaddr *)&addresses[to], sizeof(addresses[to])) < 0)
		return err_sys(err, "policy sets record.forward, but nothing listens at %s",
			       addresses[to].sun_path);
	*forwarder = (struct forwarder){ .to = to, .fd = fd_take(&fd) };
	return 0;
}

void forwarder_send(struct forwarder *forwarder, const char *id, struct span line,
		    const struct chain *chain)
{
	if (forwarder->to == FORWARD_NONE)
		return;

	AUTO_FREE char *head = text_hex(span_of(chain->head, sizeof(chain->head)));
	AUTO(buf_free) struct buf out = { 0 };

	/* A line is printable ASCII, so it can start neither a field nor a message. */
	if (forwarder->to == FORWARD_JOURNALD)
		buf_printf(
			&out,
			"SYSLOG_IDENTIFIER=cordon\nPRIORITY=%d\nCORDON_ID=%s\nCORDON_SEQ=%" PRIu64
			"\nCORDON_HEAD=%s\nMESSAGE=",
			LOG_INFO, id, chain->length, head);
	else
		buf_printf(&out, "<%d>cordon[%d]: id=%s seq=%" PRIu64 " head=%s ",
			   LOG_USER | LOG_INFO, getpid(), id, chain->length, head);
	buf_add(&out, line.data, MIN(line.len, FORWARDED_MAX));
	buf_add_text(&out, "\n");
	/* By address, which still leads to a service that has been restarted. */
	forwarder->behind = sendto(forwarder->fd, out.data, out.len,
				   MSG_NOSIGNAL | (forwarder->behind ? MSG_DONTWAIT : 0),
				   (const struct sockaddr *)&addresses[forwarder->to],
				   sizeof(addresses[0])) < 0;
	forwarder->dropped += forwarder->behind;
}

void forwarder_close(struct forwarder *forwarder)
{
	if (forwarder->to != FORWARD_NONE)
		fd_close(&forwarder->fd);
	forwarder->to = FORWARD_NONE;
}
