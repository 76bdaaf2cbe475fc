/*
 * The monitor: one for each sandbox, and the only process that decides. It reads the guest's frames
 * and its few messages; the contents of streams it only passes on. Its helpers die with it.
 */
#include <signal.h>
#include <sys/socket.h>

#include "base/say.h"
#include "monitor/link.h"
#include "monitor/sandbox.h"

static int receive_plan(struct sandbox *sandbox, struct err *err)
{
	AUTO(packet_close) struct packet packet = { 0 };
	AUTO(buf_free) struct buf bytes = { 0 };

	if (packet_receive(sandbox->client.fd, &packet, err) < 0)
		return err_result(err);
	if (packet.type != PACKET_CREATE)
		return err_set(err, EPROTO, "the client sent a request before the plan");
	if (packet_read_file(&packet, &bytes, err) < 0)
		return err_result(err);
	return sandbox_plan_parse(buf_span(&bytes), &sandbox->plan, err);
}

static bool has_link(void)
{
	int type;
	socklen_t size = sizeof(type);

	return getsockopt(MONITOR_LINK_FD, SOL_SOCKET, SO_TYPE, &type, &size) == 0 &&
	       type == SOCK_SEQPACKET;
}

int main(void)
{
	static struct sandbox sandbox;
	AUTO(buf_free) struct buf last_words = { 0 };
	struct err err;

	if (!has_link()) {
		say("this is the monitor of a sandbox; use `cordon run`");
		return EXIT_CORDON_FAILED;
	}
	signal(SIGPIPE, SIG_IGN);
	sandbox.client.fd = MONITOR_LINK_FD;
	sandbox.machine = MACHINE_NONE;
	sandbox.outcome.never_started = true;
	if (receive_plan(&sandbox, &err) < 0 || sandbox_start(&sandbox, &err) < 0)
		sandbox_fail(&sandbox, "%s", err.text);
	for (sandbox_advance(&sandbox); sandbox.phase != PHASE_ENDED; sandbox_advance(&sandbox))
		loop_turn(&sandbox.loop, -1);
	sandbox_release(&sandbox);
	outcome_put(&last_words, &sandbox.outcome);
	return packet_send(MONITOR_LINK_FD, PACKET_ENDED, buf_span(&last_words)) < 0;
}
