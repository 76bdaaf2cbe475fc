/* The packets between the monitor and its client. */
#include <poll.h>
#include <signal.h>

#include "base/alloc.h"
#include "monitor/link.h"
#include "monitor/sandbox.h"

#define NOTICE_MAX (2 * KIB)

static int on_exec(struct sandbox *sandbox, struct packet *packet, struct err *err)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	struct exec *exec = &sandbox->exec;

	if (exec->requested || packet->fd_count != 1 + ARRAY_LEN(exec->fds))
		return err_set(err, EPROTO, "the client sent a command out of turn");
	if (packet_read_file(packet, &bytes, err) < 0)
		return err_result(err);

	struct reader reader = reader_of(buf_span(&bytes));

	command_read(&reader, &exec->command);
	if (!reader_done(&reader) || exec->command.argv.len == 0)
		return err_set(err, EBADMSG, "the client sent a malformed command");
	for (size_t i = 0; i < ARRAY_LEN(exec->fds); i++)
		exec->fds[i] = fd_take(&packet->fds[1 + i]);
	exec->requested = true;
	return 0;
}

static void stop_for(struct sandbox *sandbox, int signal)
{
	AUTO_FREE char *message = xasprintf("stopped by SIG%s", sigabbrev_np(signal) ?: "?");

	sandbox_stop(sandbox, REASON_STOPPED, EXIT_SIGNAL_BASE + signal, signal, message);
}

static int on_stop(struct sandbox *sandbox, struct packet *packet, struct err *err)
{
	stop_for(sandbox, read_u8(&packet->fields));
	return 0;
}

static int on_signal(struct sandbox *sandbox, struct packet *packet, struct err *err)
{
	int number = read_u8(&packet->fields);

	if (sandbox->exec.live)
		guest_send_signal(sandbox, number);
	else if (number != SIGUSR1 && number != SIGUSR2)
		stop_for(sandbox, number);
	return 0;
}

static int on_resize(struct sandbox *sandbox, struct packet *packet, struct err *err)
{
	uint16_t rows = read_le16(&packet->fields);
	uint16_t columns = read_le16(&packet->fields);

	guest_send_resize(sandbox, rows, columns);
	return 0;
}

static int take_packet(struct sandbox *sandbox, struct err *err)
{
	static int (*const handlers[PACKET_TYPE_COUNT])(struct sandbox *, struct packet *,
							struct err *) = {
		[PACKET_EXEC] = on_exec,
		[PACKET_SIGNAL] = on_signal,
		[PACKET_RESIZE] = on_resize,
		[PACKET_STOP] = on_stop,
	};
	AUTO(packet_close) struct packet packet = { 0 };

	if (packet_receive(sandbox->client.fd, &packet, err) < 0)
		return err_result(err);
	if (!handlers[packet.type])
		return err_set(err, EPROTO, "the client sent a request out of turn");
	return handlers[packet.type](sandbox, &packet, err);
}

void client_on_packet(struct watch *watch, uint32_t events)
{
	struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, client);
	struct err err;
	int r = take_packet(sandbox, &err);

	if (r == -EPIPE) {
		/* The command dies with its launcher, and what it has done so far is staged. */
		loop_watch(&sandbox->loop, watch, 0);
		stop_for(sandbox, SIGKILL);
	} else if (r < 0) {
		sandbox_fail(sandbox, "%s", err.text);
	}
}

/* A client that is suspended must not hold up the deadline, so what does not fit is dropped. */
static void send_if_room(struct sandbox *sandbox, enum packet_type type, struct span fields)
{
	if (fd_wait(sandbox->client.fd, POLLOUT, 0) == 0)
		(void)!packet_send(sandbox->client.fd, type, fields);
}

void client_notify(struct sandbox *sandbox, const char *format, ...)
{
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(buf_free) struct buf fields = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	put_blob(&fields, span_of(text.data, MIN(text.len, NOTICE_MAX)));
	send_if_room(sandbox, PACKET_NOTICE, buf_span(&fields));
}

void client_send_started(struct sandbox *sandbox)
{
	send_if_room(sandbox, PACKET_STARTED, (struct span){ 0 });
}
