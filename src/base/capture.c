/* Running a program to its end and keeping what it wrote, within bounds. */
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#define DEFAULT_LIMIT (16 * MIB)
#define ERRORS_KEPT (4 * KIB)
#define STEP (64 * KIB)

void capture_free(struct capture *capture)
{
	buf_free(&capture->out);
	buf_free(&capture->errors);
}

static void collect(struct pollfd *source, struct buf *into)
{
	if (!source->revents)
		return;

	ssize_t got = read_some(source->fd, buf_reserve(into, STEP), STEP);

	if (got > 0)
		into->len += (size_t)got;
	else
		source->fd = -1;
}

static int collect_all(const struct child *child, int out_fd, int errors_fd,
		       struct capture *capture, struct err *err)
{
	struct pollfd sources[] = { { out_fd, POLLIN, 0 },
				    { errors_fd, POLLIN, 0 },
				    { child->pidfd, POLLIN, 0 } };
	size_t limit = capture->limit ?: DEFAULT_LIMIT;
	uint64_t deadline_ms = capture->deadline_ms ?: NEVER;

	while (sources[0].fd >= 0 || sources[1].fd >= 0 || sources[2].fd >= 0) {
		uint64_t now_ms = clock_now_ms();

		if (now_ms >= deadline_ms)
			return err_set(err, ETIMEDOUT, "it took too long");
		if (poll(sources, ARRAY_LEN(sources), (int)MIN(deadline_ms - now_ms, INT_MAX)) <= 0)
			continue;
		collect(&sources[0], &capture->out);
		collect(&sources[1], &capture->errors);
		if (sources[2].revents)
			sources[2].fd = -1;
		if (capture->errors.len > ERRORS_KEPT)
			buf_drain(&capture->errors, capture->errors.len - ERRORS_KEPT);
		if (capture->out.len > limit)
			return err_set(err, EFBIG, "it wrote more than the limit of %s",
				       format_size(limit).text);
	}
	return 0;
}

int child_run(const struct launch *launch, const struct child_hooks *hooks, struct capture *capture,
	      struct err *err)
{
	AUTO(child_kill) struct child child = { 0 };
	AUTO_CLOSE int out_read = -1;
	AUTO_CLOSE int out_write = -1;
	AUTO_CLOSE int errors_read = -1;
	AUTO_CLOSE int errors_write = -1;
	struct launch piped = *launch;

	if (pipe_pair(&out_read, &out_write) < 0 || pipe_pair(&errors_read, &errors_write) < 0)
		return err_sys(err, "cannot start %s", launch->argv.items[0]);
	if (!piped.fds[STDOUT_FILENO].set)
		launch_pass_fd(&piped, out_write, STDOUT_FILENO);
	if (!piped.fds[STDERR_FILENO].set)
		launch_pass_fd(&piped, errors_write, STDERR_FILENO);
	if (child_start(&piped, hooks, &child, err) < 0)
		return err_result(err);
	fd_close(&out_write);
	fd_close(&errors_write);
	if (collect_all(&child, out_read, errors_read, capture, err) < 0)
		return err_wrap(err, "%s was stopped", path_name(launch->argv.items[0]));
	capture->status = child_wait(&child);
	return 0;
}

char *capture_errors(struct capture *capture)
{
	AUTO(strv_free) struct strv lines = { 0 };

	strv_split(&lines, buf_text(&capture->errors), "\r\n");
	return strv_join(&lines, "; ");
}

int capture_check(struct capture *capture, const char *program, struct err *err)
{
	if (capture->status == 0)
		return 0;

	AUTO_FREE char *ending = child_status_text(capture->status);
	AUTO_FREE char *words = capture_errors(capture);

	return err_set(err, EIO, "%s %s%s%s", program, ending, *words ? ": " : "", words);
}
