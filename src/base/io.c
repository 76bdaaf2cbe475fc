#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

void fd_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

void fds_close_others(const int *kept, size_t count)
{
	for (unsigned from = STDERR_FILENO + 1;;) {
		unsigned next = INT_MAX; /* gVisor takes no more */

		for (size_t i = 0; i < count; i++)
			if (kept[i] >= 0 && (unsigned)kept[i] >= from)
				next = MIN(next, (unsigned)kept[i]);
		CHECK(next == from || close_range(from, next - 1, 0) == 0);
		if (next == INT_MAX)
			return;
		from = next + 1;
	}
}

void fds_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int fd_set_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags < 0 ? -1 : fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}

int socket_pair(int type, int *one, int *other)
{
	int fds[2];

	if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, fds) < 0)
		return -1;
	*one = fds[0];
	*other = fds[1];
	return 0;
}

int pipe_pair(int *read_end, int *write_end)
{
	int fds[2];

	if (pipe2(fds, O_CLOEXEC) < 0)
		return -1;
	*read_end = fds[0];
	*write_end = fds[1];
	return 0;
}

int fd_wait(int fd, short events, uint64_t deadline_ms)
{
	struct pollfd watched = { .fd = fd, .events = events };

	for (;;) {
		uint64_t now_ms = clock_now_ms();
		uint64_t left_ms = deadline_ms > now_ms ? deadline_ms - now_ms : 0;
		int ready = poll(&watched, 1, (int)MIN(left_ms, INT_MAX));

		if (ready > 0)
			return 0;
		if (ready < 0 && errno != EINTR)
			return -1;
		if (ready == 0 && left_ms <= INT_MAX) {
			errno = ETIMEDOUT;
			return -1;
		}
	}
}

static bool worth_retrying(int fd, short events)
{
	return errno == EINTR || (errno == EAGAIN && fd_wait(fd, events, NEVER) == 0);
}

int write_all(int fd, const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t written = write(fd, (const char *)data + done, len - done);

		if (written >= 0)
			done += (size_t)written;
		else if (!worth_retrying(fd, POLLOUT))
			return -1;
	}
	return 0;
}

ssize_t read_some(int fd, void *data, size_t len)
{
	for (;;) {
		ssize_t got = read(fd, data, len);

		if (got >= 0 || !worth_retrying(fd, POLLIN))
			return got;
	}
}

ssize_t read_full(int fd, void *data, size_t len)
{
	size_t done = 0;

	while (done < len) {
		ssize_t got = read_some(fd, (char *)data + done, len - done);

		if (got < 0)
			return -1;
		if (got == 0)
			break;
		done += (size_t)got;
	}
	return (ssize_t)done;
}

int read_to_end(int fd, size_t limit, struct buf *out)
{
	for (size_t total = 0; total <= limit;) {
		size_t step = MIN(MAX(total, 4 * KIB), MIB);
		ssize_t got = read_some(fd, buf_reserve(out, step), step);

		if (got <= 0)
			return (int)got;
		out->len += (size_t)got;
		total += (size_t)got;
	}
	errno = EFBIG;
	return -1;
}

union fd_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(FDS_MAX * sizeof(int))];
};

int send_with_fds(int fd, struct span bytes, const int *fds, size_t fd_count)
{
	union fd_control control = { .bytes = { 0 } };
	struct iovec part = { (void *)bytes.data, bytes.len };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };

	CHECK(bytes.len > 0 && fd_count <= FDS_MAX);
	if (fd_count) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	while (part.iov_len) {
		ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);

		if (sent < 0) {
			if (worth_retrying(fd, POLLOUT))
				continue;
			return -1;
		}
		part = (struct iovec){ (char *)part.iov_base + sent, part.iov_len - (size_t)sent };
		message.msg_control = NULL;
		message.msg_controllen = 0;
	}
	return 0;
}

ssize_t receive_with_fds(int fd, void *data, size_t len, int fds[FDS_MAX], size_t *fd_count)
{
	union fd_control control;
	struct iovec part = { data, len };
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &control,
		/* The kernel closes whatever does not fit. */
		.msg_controllen = CMSG_LEN((FDS_MAX - *fd_count) * sizeof(int)),
	};
	ssize_t got = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);

	if (got < 0)
		return -1;

	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		size_t size = header->cmsg_len - CMSG_LEN(0);

		memcpy(fds + *fd_count, CMSG_DATA(header), size);
		*fd_count += size / sizeof(int);
	}
	if (message.msg_flags & MSG_CTRUNC) {
		errno = EBADMSG;
		return -1;
	}
	return got;
}

int memory_file(struct span bytes)
{
	AUTO_CLOSE int fd = memfd_create("cordon", MFD_CLOEXEC);

	if (fd < 0 || write_all(fd, bytes.data, bytes.len) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -1;
	return fd_take(&fd);
}
