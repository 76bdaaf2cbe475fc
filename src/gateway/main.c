/* cordon-gateway: the only process of a sandbox that has the host's network. See link.h. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/say.h"
#include "gateway/filter.h"
#include "gateway/gateway.h"
#include "jail/confine.h"

static int run(struct gateway *gateway, struct err *err)
{
	/* The jail holds only the system's libraries and the resolver's files. */
	static const struct path_rule everything = { "/", PATH_READ };
	struct tunnel *tunnel = &gateway->tunnel;

	gateway->has_inspector = fcntl(GATEWAY_INSPECTOR_FD, F_GETFD) >= 0;
	if (fcntl(GATEWAY_RULES_FD, F_GETFD) < 0)
		return err_set(err, EINVAL, "this is the gateway of a sandbox; use `cordon run`");
	if (loop_init(&gateway->loop, err) < 0 || rules_open(gateway, err) < 0 ||
	    dialler_open(&gateway->dialler, &gateway->loop, &gateway->policy, err) < 0 ||
	    publish_open(gateway, err) < 0 || confine(&filter_gateway, &everything, 1, err) < 0)
		return err_result(err);
	tunnel_open(tunnel, &gateway->loop, STDIN_FILENO);
	while (!tunnel->failure.code) {
		if (gateway->rules_changed)
			connections_review(gateway);
		gateway->rules_changed = false;
		tunnel_flush(tunnel);
		loop_turn(&gateway->loop, -1);
	}
	tunnel_close(tunnel);
	connections_close(gateway);
	if (tunnel->failure.code == EPIPE)
		return 0;
	return err_set(err, EPROTO, "the guest sent %s", tunnel->failure.text);
}

int main(void)
{
	static struct gateway gateway = { .tunnel = { .is_gateway = true,
						      .on_open = connection_on_open,
						      .on_note = notes_on_note } };
	struct err err;

	signal(SIGPIPE, SIG_IGN);
	if (run(&gateway, &err) == 0)
		return 0;
	/* The monitor quotes this. */
	fprintf(stderr, "%s\n", err.text);
	return EXIT_CORDON_FAILED;
}
