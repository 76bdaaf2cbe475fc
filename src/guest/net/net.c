#include "guest/net.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "base/io.h"
#include "base/say.h"
#include "guest/ground.h"
#include "guest/net/state.h"

struct net net;

int net_prepare(struct err *err)
{
	net.trap = ground->captures_by_tun ? &trap_tun : &trap_loopback;
	return net.trap->prepare(err) < 0 ? err_result(err) : names_prepare(err);
}

static void on_note(struct tunnel *tunnel, struct reader *note)
{
	if (read_u8(note) == NOTE_ANSWER)
		names_on_answer(note);
}

/* Returns only on failure. */
static int serve(int tunnel_fd, struct err *err)
{
	prctl(PR_SET_NAME, "cordon-net");
	fds_raise_limit();
	if ((ground->confine_first && ground->confine_first(err) < 0) ||
	    loop_init(&net.loop, err) < 0)
		return err_result(err);
	net.tunnel.on_open = ports_on_open;
	net.tunnel.on_note = on_note;
	tunnel_open(&net.tunnel, &net.loop, tunnel_fd);
	net.trap->start();
	names_start();
	ports_start();
	while (!net.tunnel.failure.code) {
		tunnel_flush(&net.tunnel);
		loop_turn(&net.loop, -1);
	}
	*err = net.tunnel.failure;
	return err_result(err);
}

int net_start(const struct guest_setup *setup, const int *private_fds, size_t private_count,
	      struct err *err)
{
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;
	pid_t pid;

	for (size_t i = 0; i < setup->host_port_count; i++)
		if (ports_listen(setup->host_ports[i], err) < 0)
			return err_result(err);
	if (socket_pair(SOCK_STREAM, &ours, &theirs) < 0 || (pid = fork()) < 0)
		return err_sys(err, "cannot start the network process");
	if (pid > 0)
		return fd_take(&ours);
	fd_close(&ours);
	for (size_t i = 0; i < private_count; i++)
		close(private_fds[i]);
	serve(theirs, err);
	_exit(err->code == EPIPE ? 0 : say_failure(err));
}
