#include "base/loop.h"

#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/io.h"

int loop_init(struct loop *loop, struct err *err)
{
	*loop = (struct loop){ .epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	return loop->epoll_fd < 0 ? err_sys(err, "cannot make an event loop") : 0;
}

void loop_free(struct loop *loop)
{
	fd_close(&loop->epoll_fd);
}

void loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };
	int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events == watch->events)
		return;
	CHECK(epoll_ctl(loop->epoll_fd, operation, watch->fd, &event) == 0);
	watch->events = events;
	for (int i = 0; !events && i < loop->ready_count; i++)
		if (loop->ready[i].data.ptr == watch)
			loop->ready[i].data.ptr = NULL;
}

void loop_close(struct loop *loop, struct watch *watch)
{
	loop_watch(loop, watch, 0);
	fd_close(&watch->fd);
}

void loop_turn(struct loop *loop, int timeout_ms)
{
	loop->ready_count =
		epoll_wait(loop->epoll_fd, loop->ready, ARRAY_LEN(loop->ready), timeout_ms);
	CHECK(loop->ready_count >= 0 || errno == EINTR);
	for (int i = 0; i < loop->ready_count; i++) {
		struct watch *watch = loop->ready[i].data.ptr;

		if (watch)
			watch->handle(watch, loop->ready[i].events);
	}
	loop->ready_count = 0;
}

int timer_open(struct loop *loop, struct watch *timer,
	       void (*handle)(struct watch *timer, uint32_t events), struct err *err)
{
	*timer = (struct watch){
		.fd = timerfd_create(DEADLINE_CLOCK, TFD_CLOEXEC | TFD_NONBLOCK),
		.handle = handle,
	};
	if (timer->fd < 0)
		return err_sys(err, "cannot make a timer");
	loop_watch(loop, timer, EPOLLIN);
	return 0;
}

void timer_set(struct watch *timer, uint64_t at_ms)
{
	struct itimerspec when = { 0 };

	/* The odd nanosecond keeps a time of 0 from meaning "never". */
	if (at_ms != NEVER)
		when.it_value = (struct timespec){ (time_t)(at_ms / 1000),
						   (long)(at_ms % 1000) * 1000000 + 1 };
	CHECK(timerfd_settime(timer->fd, TFD_TIMER_ABSTIME, &when, NULL) == 0);
}
