#include "gateway/start.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/say.h"
#include "gateway/filter.h"
#include "gateway/link.h"
#include "jail/jail.h"

#define MEMORY_MAX GIB
#define BACKLOG 1024

/* What the C library's resolver reads. */
static const char *const resolver_files[] = { "/etc/gai.conf", "/etc/host.conf", "/etc/hosts",
					      "/etc/nsswitch.conf", "/etc/resolv.conf" };

static int jail_gateway(const struct gateway_ends *ends, int inspector_fd, struct err *err)
{
	AUTO(jail_free)
	struct jail jail = { .filter = &filter_gateway, .memory_limit = MEMORY_MAX };
	struct child gateway = { 0 };

	if (jail_add_helper(&jail, "cordon-gateway", err) < 0)
		return err_result(err);
	for (size_t i = 0; i < ARRAY_LEN(resolver_files); i++)
		if (file_exists(resolver_files[i]))
			jail_mount(&jail, JAIL_READ, resolver_files[i], resolver_files[i]);
	launch_pass_fd(&jail.launch, ends->stream_fd, STDIN_FILENO);
	launch_pass_fd(&jail.launch, ends->errors_fd, STDERR_FILENO);
	launch_pass_fd(&jail.launch, ends->events_fd, GATEWAY_EVENTS_FD);
	launch_pass_fd(&jail.launch, ends->rules_fd, GATEWAY_RULES_FD);
	if (inspector_fd >= 0)
		launch_pass_fd(&jail.launch, inspector_fd, GATEWAY_INSPECTOR_FD);
	if (jail_start(&jail, &gateway, err) < 0)
		return err_result(err);
	fds_close_others(&gateway.pidfd, 1);
	return child_wait(&gateway);
}

/* Yields the starter's exit status. */
static int start_when_needed(const struct gateway_ends *ends, int inspector_fd, bool at_once)
{
	const int kept[] = { ends->stream_fd, ends->events_fd, ends->rules_fd, ends->errors_fd,
			     inspector_fd };
	struct err err;
	int waiting;

	prctl(PR_SET_NAME, "cordon-starter");
	fds_close_others(kept, ARRAY_LEN(kept));
	if (!at_once && (fd_wait(ends->stream_fd, POLLIN, NEVER) < 0 ||
			 ioctl(ends->stream_fd, FIONREAD, &waiting) < 0 || !waiting))
		return 0;

	int status = jail_gateway(ends, inspector_fd, &err);

	if (status >= 0)
		return status;
	dprintf(ends->errors_fd, "%s\n", err.text);
	return EXIT_CORDON_FAILED;
}

static int publish(uint16_t port, int events_fd, struct err *err)
{
	struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0 ||
	    send_with_fds(events_fd, span_of("", 1), &fd, 1) < 0)
		return err_sys(err, "cannot publish on the host's port %u", port);
	return 0;
}

static void ends_close(struct gateway_ends *ends)
{
	fd_close(&ends->stream_fd);
	fd_close(&ends->events_fd);
	fd_close(&ends->rules_fd);
	fd_close(&ends->errors_fd);
}

int gateway_start(const struct network_policy *policy, int inspector_fd, struct child *starter,
		  struct gateway_ends *ends, struct err *err)
{
	AUTO(ends_close) struct gateway_ends ours = { -1, -1, -1, -1 };
	AUTO(ends_close) struct gateway_ends theirs = { -1, -1, -1, -1 };
	int r;

	if (socket_pair(SOCK_STREAM, &ours.stream_fd, &theirs.stream_fd) < 0 ||
	    socket_pair(SOCK_SEQPACKET, &ours.events_fd, &theirs.events_fd) < 0 ||
	    socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &ours.rules_fd, &theirs.rules_fd) < 0 ||
	    pipe_pair(&ours.errors_fd, &theirs.errors_fd) < 0)
		return err_sys(err, "cannot make the gateway's sockets");
	for (size_t i = 0; i < policy->published_count; i++)
		if (publish(policy->published[i].host, ours.events_fd, err) < 0)
			return err_result(err);
	if ((r = child_fork(starter, err)) < 0)
		return r;
	if (r == 0)
		_exit(start_when_needed(&theirs, inspector_fd, policy->published_count > 0));
	*ends = (struct gateway_ends){ fd_take(&ours.stream_fd), fd_take(&ours.events_fd),
				       fd_take(&ours.rules_fd), fd_take(&ours.errors_fd),
				       fd_take(&theirs.rules_fd) };
	return 0;
}
