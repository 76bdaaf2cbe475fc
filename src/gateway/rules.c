/* The rules in force, as the monitor sends them. */
#include <poll.h>

#include "base/clock.h"
#include "base/io.h"
#include "gateway/gateway.h"

#define RULES_SIZE_MAX (64 * MIB)

/* Yields whether a packet came. After a bad one, or the end, nothing is allowed. */
static bool receive(struct gateway *gateway)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	int fds[FDS_MAX];
	size_t count = 0;
	uint8_t byte;

	if (receive_with_fds(GATEWAY_RULES_FD, &byte, 1, fds, &count) < 0 && errno == EAGAIN)
		return false;

	AUTO_CLOSE int file_fd = count ? fds[0] : -1;
	bool whole = count && read_to_end(file_fd, RULES_SIZE_MAX, &bytes) == 0;
	struct reader reader = reader_of(buf_span(&bytes));

	network_policy_free(&gateway->policy);
	network_policy_read(&reader, &gateway->policy);
	if (!whole || !reader_done(&reader))
		network_policy_free(&gateway->policy);
	gateway->rules_changed = true;
	return whole;
}

void rules_refresh(struct gateway *gateway)
{
	while (receive(gateway))
		;
}

static void on_rules(struct watch *watch, uint32_t events)
{
	struct gateway *gateway = CONTAINER_OF(watch, struct gateway, rules);

	rules_refresh(gateway);
	if (events & EPOLLHUP)
		loop_watch(&gateway->loop, watch, 0);
}

int rules_open(struct gateway *gateway, struct err *err)
{
	if (fd_set_nonblocking(GATEWAY_RULES_FD) < 0)
		return err_set(err, EINVAL, "this is the gateway of a sandbox; use `cordon run`");
	/* The monitor takes back rules that nobody has read, just before it sends newer ones. */
	while (!gateway->rules_changed && fd_wait(GATEWAY_RULES_FD, POLLIN, NEVER) == 0)
		rules_refresh(gateway);
	gateway->rules = (struct watch){ .fd = GATEWAY_RULES_FD, .handle = on_rules };
	loop_watch(&gateway->loop, &gateway->rules, EPOLLIN);
	return 0;
}
