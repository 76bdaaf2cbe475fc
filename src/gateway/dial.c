#include "gateway/dial.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define STAGGER_MS 250 /* between the addresses of one name: RFC 8305 */
#define PATIENCE_MS 30000
#define UNSENT_MAX (128 * KIB)
#define PEEK_SIZE (16 * KIB)

struct dial {
	LIST_ENTRY(dial) link;
	struct dialler *dialler;
	struct dial **handle;
	struct dial_request request;
	struct proxy proxy; /* zeroed without one */
	struct lookup *lookup;
	struct answers answers;
	struct attempt {
		struct watch watch;
		struct dial *dial;
	} attempts[ANSWERS_MAX];
	size_t started, failed;
	int error; /* the most telling so far */
	uint64_t next_ms, give_up_ms;
	struct buf reply; /* of the proxy */
};

void socket_tune(int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	/* Or the kernel would hold megabytes for each peer that does not read. */
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ UNSENT_MAX }, sizeof(int));
}

static void detach(struct dial *dial)
{
	*dial->handle = NULL;
	LIST_REMOVE(dial, link);
	if (dial->lookup)
		lookup_cancel(dial->lookup);
	for (size_t i = 0; i < dial->started; i++)
		loop_close(dial->dialler->loop, &dial->attempts[i].watch);
}

static void dial_free(struct dial *dial)
{
	proxy_free(&dial->proxy);
	buf_free(&dial->reply);
	free(dial);
}

void dial_cancel(struct dial **handle)
{
	struct dial *dial = *handle;

	if (dial) {
		detach(dial);
		dial_free(dial);
	}
}

static void finish(struct dial *dial, const struct dial_outcome *outcome)
{
	detach(dial);
	dial->request.done(dial->request.context, outcome);
	dial_free(dial);
}

static void fail(struct dial *dial, const char *why)
{
	bool proxied = dial->proxy.fields;
	AUTO_FREE char *text =
		proxied ? xasprintf("through %s: %s", destination_text(&dial->proxy.at).text, why)
			: xstrdup(why);

	finish(dial, &(struct dial_outcome){ .fd = -1,
					     .failure = text,
					     .address = !proxied && dial->answers.len
								? dial->answers.items
								: NULL });
}

static bool sends_urls(const struct dial *dial)
{
	return dial->request.speaks_to_proxy && dial->request.to.port == 80;
}

static void succeed(struct attempt *attempt)
{
	struct dial *dial = attempt->dial;
	struct dial_outcome outcome = { 0 };

	loop_watch(dial->dialler->loop, &attempt->watch, 0);
	outcome.fd = fd_take(&attempt->watch.fd);
	if (!dial->proxy.fields)
		outcome.address = &dial->answers.items[attempt - dial->attempts];
	else if (sends_urls(dial))
		outcome.proxy_fields = dial->proxy.fields;
	finish(dial, &outcome);
}

/* It takes no byte past the reply's head: the server may have spoken already. */
static void on_proxy_reply(struct watch *watch, uint32_t events)
{
	struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
	struct buf *reply = &attempt->dial->reply;
	size_t before = reply->len;
	ssize_t got = recv(watch->fd, buf_reserve(reply, PEEK_SIZE), PEEK_SIZE, MSG_PEEK);
	struct err err;

	if (got <= 0) {
		if (got == 0 || errno != EAGAIN)
			fail(attempt->dial, "the proxy hung up");
		return;
	}
	reply->len += (size_t)got;

	int size = proxy_parse_reply(buf_span(reply), &err);

	if (size < 0)
		fail(attempt->dial, err.text);
	else if (read(watch->fd, reply->data + before, size ? (size_t)size - before : (size_t)got) <
		 0)
		fail(attempt->dial, "the proxy hung up");
	else if (size > 0)
		succeed(attempt);
}

static void greet_proxy(struct attempt *attempt)
{
	struct dial *dial = attempt->dial;
	AUTO(buf_free) struct buf request = { 0 };

	dial->next_ms = NEVER;
	for (struct attempt *other = dial->attempts; other < dial->attempts + dial->started;
	     other++)
		if (other != attempt)
			loop_close(dial->dialler->loop, &other->watch);
	proxy_put_connect(&request, &dial->proxy, &dial->request.to);
	attempt->watch.handle = on_proxy_reply;
	loop_watch(dial->dialler->loop, &attempt->watch, EPOLLIN);
	if (write(attempt->watch.fd, request.data, request.len) != (ssize_t)request.len)
		fail(dial, "the proxy hung up");
}

static int connect_to(const struct address *address, uint16_t port)
{
	struct sockaddr_in four = { AF_INET, htons(port) };
	struct sockaddr_in6 six = { AF_INET6, htons(port) };
	bool ipv4 = address_is_ipv4(address);
	AUTO_CLOSE int fd =
		socket(ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	socket_tune(fd);
	memcpy(&four.sin_addr, address->bytes + IPV4_OFFSET, sizeof(four.sin_addr));
	memcpy(&six.sin6_addr, address->bytes, sizeof(six.sin6_addr));
	if (connect(fd, ipv4 ? (void *)&four : (void *)&six, ipv4 ? sizeof(four) : sizeof(six)) <
		    0 &&
	    errno != EINPROGRESS)
		return -1;
	return fd_take(&fd);
}

static void note_failure(struct dial *dial, int error)
{
	dial->failed++;
	if (dial->error != ECONNREFUSED)
		dial->error = error;
}

static void on_connected(struct watch *watch, uint32_t events);

static void try_next(struct dial *dial)
{
	uint16_t port = dial->proxy.fields ? dial->proxy.at.port : dial->request.to.port;

	dial->next_ms = clock_now_ms() + STAGGER_MS;
	while (dial->started < dial->answers.len) {
		struct attempt *attempt = &dial->attempts[dial->started];
		int fd = connect_to(&dial->answers.items[dial->started++], port);

		*attempt = (struct attempt){ { .fd = fd, .handle = on_connected }, dial };
		if (fd >= 0) {
			loop_watch(dial->dialler->loop, &attempt->watch, EPOLLOUT);
			return;
		}
		note_failure(dial, errno);
	}
	if (dial->failed == dial->answers.len)
		fail(dial, strerror(dial->error));
}

static void on_connected(struct watch *watch, uint32_t events)
{
	struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
	struct dial *dial = attempt->dial;
	int error = EIO;

	getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (error) {
		loop_close(dial->dialler->loop, watch);
		note_failure(dial, error);
		try_next(dial);
	} else if (dial->proxy.fields && !sends_urls(dial)) {
		greet_proxy(attempt);
	} else {
		succeed(attempt);
	}
}

/* A proxy's own address is the user's choice, and is not checked. */
static void on_answers(void *context, const struct answers *answers)
{
	struct dial *dial = context;
	struct dial_outcome refusal = { .fd = -1, .failure = "its address is not allowed" };

	dial->lookup = NULL;
	for (const struct address *it = answers->items; it < answers->items + answers->len; it++) {
		struct network_decision decision =
			network_decide_address(dial->dialler->policy, &dial->request.to, it);

		if (dial->proxy.fields || decision.verdict == NETWORK_ALLOWED) {
			dial->answers.items[dial->answers.len++] = *it;
		} else if (!refusal.address) {
			refusal.decision = decision;
			refusal.address = it;
		}
	}
	if (dial->answers.len)
		try_next(dial);
	else if (refusal.address)
		finish(dial, &refusal);
	else
		fail(dial, answers->failure);
}

static void on_timer(struct watch *timer, uint32_t events)
{
	struct dialler *dialler = CONTAINER_OF(timer, struct dialler, timer);
	uint64_t now_ms = clock_now_ms();

	for (struct dial *dial = LIST_FIRST(&dialler->dials), *next; dial; dial = next) {
		next = LIST_NEXT(dial, link);
		if (now_ms >= dial->give_up_ms)
			fail(dial, strerror(ETIMEDOUT));
		else if (now_ms >= dial->next_ms)
			try_next(dial);
	}
	timer_set(timer, LIST_EMPTY(&dialler->dials) ? NEVER : now_ms + STAGGER_MS / 2);
}

int dialler_open(struct dialler *dialler, struct loop *loop, const struct network_policy *policy,
		 struct err *err)
{
	*dialler = (struct dialler){ .loop = loop, .policy = policy };
	if (resolver_open(&dialler->resolver, loop, err) < 0)
		return err_result(err);
	return timer_open(loop, &dialler->timer, on_timer, err);
}

void dial_start(struct dialler *dialler, const struct dial_request *request, struct dial **handle)
{
	static const struct answers loopback = {
		{ { { [10] = 0xff, 0xff, 127, 0, 0, 1 } }, { { [15] = 1 } } }, 2
	};
	const char *url = proxy_choose(dialler->policy, &request->to);
	struct dial *dial = *handle = xcalloc(1, sizeof(*dial));
	const struct destination *first = url ? &dial->proxy.at : &request->to;
	struct err err;

	*dial = (struct dial){ .dialler = dialler,
			       .handle = handle,
			       .request = *request,
			       .next_ms = NEVER,
			       .give_up_ms = clock_now_ms() + PATIENCE_MS };
	if (LIST_EMPTY(&dialler->dials))
		timer_set(&dialler->timer, clock_now_ms() + STAGGER_MS);
	LIST_INSERT_HEAD(&dialler->dials, dial, link);
	if (url && proxy_parse(url, &dial->proxy, &err) < 0)
		fail(dial, err.text);
	else if (text_equal(first->name, HOST_SERVICES_NAME))
		on_answers(dial, &loopback);
	else if (!first->name[0])
		on_answers(dial, &(struct answers){ { first->address }, 1 });
	else
		dial->lookup = lookup_start(&dialler->resolver, first->name, on_answers, dial);
}
