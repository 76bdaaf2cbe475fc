#include "monitor/helper.h"

#include <poll.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"

#define WORDS_KEPT KIB
#define READ_STEP (64 * KIB) /* all that a pipe holds */
#define MOMENT_MS 2000

static void on_errors(struct watch *watch, uint32_t events)
{
	struct helper *helper = CONTAINER_OF(watch, struct helper, errors);
	struct buf *words = &helper->ending.errors;
	ssize_t got = read(watch->fd, buf_reserve(words, READ_STEP), READ_STEP);

	if (got > 0)
		words->len += (size_t)got;
	else
		loop_close(helper->loop, watch);
	buf_drain(words, words->len - MIN(words->len, WORDS_KEPT));
}

static void on_ended(struct watch *watch, uint32_t events)
{
	struct helper *helper = CONTAINER_OF(watch, struct helper, exit);

	loop_watch(helper->loop, watch, 0);
	helper->ending.status = child_wait(helper->child);
	helper->ended = true;
	if (helper->errors.fd >= 0)
		on_errors(&helper->errors, EPOLLIN);
}

void helper_watch(struct helper *helper, const char *name, struct loop *loop, struct child *child,
		  int errors_fd)
{
	*helper = (struct helper){
		.name = name,
		.loop = loop,
		.child = child,
		.exit = { .fd = child->pidfd, .handle = on_ended },
		.errors = { .fd = errors_fd, .handle = on_errors },
	};
	CHECK(fd_set_nonblocking(errors_fd) == 0);
	loop_watch(loop, &helper->exit, EPOLLIN);
	loop_watch(loop, &helper->errors, EPOLLIN);
}

bool helper_await(struct helper *helper)
{
	if (!helper->ended && fd_wait(helper->exit.fd, POLLIN, clock_now_ms() + MOMENT_MS) == 0)
		on_ended(&helper->exit, EPOLLIN);
	return helper->ended;
}

char *helper_describe(struct helper *helper)
{
	AUTO_FREE char *status = child_status_text(helper->ending.status);
	AUTO_FREE char *words = capture_errors(&helper->ending);

	return xasprintf("%s %s%s%s", helper->name, status, *words ? ": " : "", words);
}

void helper_stop(struct helper *helper)
{
	if (!helper->loop)
		return;
	loop_watch(helper->loop, &helper->exit, 0);
	loop_close(helper->loop, &helper->errors);
	child_kill(helper->child);
	capture_free(&helper->ending);
	helper->loop = NULL;
}
