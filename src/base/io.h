/* Descriptors, and whole reads and writes on them. Like system calls, these fail with -1 and errno.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

/* Closes *fd unless it is negative, and leaves -1 there. Keeps errno. */
void fd_close(int *fd);
#define AUTO_CLOSE AUTO(fd_close)

/* Yields the descriptor and clears the variable, so that its cleanup does nothing. */
static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* Closes all but the standard three and `kept`: for a fork that runs no program. */
void fds_close_others(const int *kept, size_t count);

/* Lets the process open as many as its hard limit allows. */
void fds_raise_limit(void);

MUST_USE int fd_set_nonblocking(int fd);

/* Connected, close-on-exec local sockets of `type`, such as SOCK_STREAM. */
MUST_USE int socket_pair(int type, int *one, int *other);
MUST_USE int pipe_pair(int *read_end, int *write_end);

/* These two wait, even where somebody else made the descriptor non-blocking. */
MUST_USE int write_all(int fd, const void *data, size_t len);
MUST_USE ssize_t read_some(int fd, void *data, size_t len);
/* Short only at the end of the input. */
MUST_USE ssize_t read_full(int fd, void *data, size_t len);
/* Appends everything up to the end; EFBIG past `limit` bytes. */
MUST_USE int read_to_end(int fd, size_t limit, struct buf *out);
/* Waits for poll() `events`; ETIMEDOUT once clock_now_ms() reaches `deadline_ms`. */
MUST_USE int fd_wait(int fd, short events, uint64_t deadline_ms);

#define FDS_MAX 8

/* Writes all of `bytes`, which may not be empty, to a local socket, with descriptors attached. */
MUST_USE int send_with_fds(int fd, struct span bytes, const int *fds, size_t fd_count);
/* One read from a local socket. Appends descriptors to `fds`; EBADMSG past FDS_MAX in all. */
MUST_USE ssize_t receive_with_fds(int fd, void *data, size_t len, int fds[FDS_MAX],
				  size_t *fd_count);

/* An unnamed file in memory that holds `bytes`, positioned at its start. */
MUST_USE int memory_file(struct span bytes);
