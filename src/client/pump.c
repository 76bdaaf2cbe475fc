#include "client/pump.h"

#include <signal.h>
#include <unistd.h>

#include "base/io.h"

#define CHUNK (128 * KIB)
#define ESCAPE_KEY 0x1d
#define ESCAPE_PRESSES 3
#define BACKGROUND_NAP_US 100000

static void count_escapes(const char *keys, ssize_t len, int *presses)
{
	for (ssize_t i = 0; i < len; i++) {
		*presses = keys[i] == ESCAPE_KEY ? *presses + 1 : 0;
		if (*presses == ESCAPE_PRESSES)
			kill(getppid(), SIGTERM);
	}
}

/* With SIGTTIN ignored, reading a terminal from the background fails rather than stop the job. */
static bool is_in_background(int fd)
{
	pid_t foreground = tcgetpgrp(fd);

	return foreground > 0 && foreground != getpgrp();
}

static int copy(int from_fd, int to_fd, uint64_t limit, bool escapes)
{
	static char chunk[CHUNK];
	int presses = 0;

	while (limit > 0) {
		ssize_t len = read_some(from_fd, chunk, MIN(limit, sizeof(chunk)));

		if (len < 0 && errno == EIO && is_in_background(from_fd)) {
			usleep(BACKGROUND_NAP_US);
			continue;
		}
		if (len <= 0)
			return 0;
		limit -= (uint64_t)len;
		if (escapes)
			count_escapes(chunk, len, &presses);
		/* The way out must work even once the guest has closed its input. */
		if (write_all(to_fd, chunk, (size_t)len) < 0 && !escapes)
			return errno == EPIPE || errno == ECONNRESET ? 0 : errno;
	}
	return 0;
}

static int start(int from_fd, int to_fd, uint64_t limit, bool escapes, struct child *pump,
		 struct err *err)
{
	int r = child_fork(pump, err);

	if (r != 0)
		return MIN(r, 0);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTTIN, SIG_IGN);
	fds_close_others((int[]){ from_fd, to_fd }, 2);
	_exit(copy(from_fd, to_fd, limit, escapes));
}

int pump_output(int *socket_fd, int to_fd, uint64_t limit, struct child *pump, struct err *err)
{
	AUTO_CLOSE int from_fd = fd_take(socket_fd);

	return start(from_fd, to_fd, limit, false, pump, err);
}

int pump_input(int from_fd, int *socket_fd, bool escapes, struct child *pump, struct err *err)
{
	AUTO_CLOSE int to_fd = fd_take(socket_fd);

	return start(from_fd, to_fd, UINT64_MAX, escapes, pump, err);
}
