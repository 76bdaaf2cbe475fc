#include "monitor/socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"

#define TYPE (SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)

/* An address holds 107 bytes, and a home directory may be longer. */
static struct sockaddr_un address_in(int dir_fd, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", dir_fd, name);
	return address;
}

int socket_listen(const char *runtime_dir, const char *id, struct err *err)
{
	AUTO_CLOSE int dir_fd = open(runtime_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int fd = socket(AF_UNIX, TYPE, 0);
	AUTO_FREE char *draft = xasprintf(".%s", id);
	struct sockaddr_un address = address_in(dir_fd, draft);
	struct stat st;

	if (dir_fd < 0 || fd < 0 || fstat(dir_fd, &st) < 0)
		return err_sys(err, "cannot make a socket in %s", runtime_dir);
	if (st.st_uid != getuid() || (st.st_mode & 077))
		return err_set(err, EPERM, "%s must be yours and have the mode 700; remove it",
			       runtime_dir);
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0 || renameat(dir_fd, draft, dir_fd, id) < 0)
		return err_sys(err,
			       "cannot make a socket in %s (XDG_RUNTIME_DIR names another place)",
			       runtime_dir);
	return fd_take(&fd);
}

int socket_connect(const char *runtime_dir, const char *id)
{
	AUTO_CLOSE int dir_fd = open(runtime_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int fd = dir_fd < 0 ? -1 : socket(AF_UNIX, TYPE, 0);
	struct sockaddr_un address = address_in(dir_fd, id);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fcntl(fd, F_SETFL, 0) < 0)
		return -1;
	return fd_take(&fd);
}

void socket_remove(const char *runtime_dir, const char *id)
{
	AUTO_FREE char *path = path_join(runtime_dir, id);

	unlink(path);
}

bool socket_peer_is_ours(int fd, pid_t *pid)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return false;
	*pid = peer.pid;
	return peer.uid == getuid();
}
