/* Changing files in a live workspace. Offsets, sizes and modes come from a hostile guest. */
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "files/server.h"

int server_grow(struct server *server, int64_t bytes)
{
	if (bytes > 0 && bytes > (int64_t)server->view->byte_limit - server->nodes.grown)
		return -ENOSPC;
	/* Removing the host's own files, or a sparse one, earns no room. */
	server->nodes.grown = MAX(server->nodes.grown + bytes, 0);
	return 0;
}

static int check_writable(const struct server *server, const struct node *node)
{
	AUTO_FREE char *path = node_path(node);

	if (!node_is_live(server, node))
		return -EROFS;
	if (!path)
		return node->held_fd >= 0 ? 0 : -ESTALE;
	return node->scrubbed || node_is_hidden(server, node) ||
			       live_why_guarded(&server->rules, path, node->mode)
		       ? -EPERM
		       : 0;
}

/* Such a file can be removed or replaced, but not changed in place. */
static bool is_shared(const struct server *server, const struct node *node, const struct stat *st)
{
	return inodes_is_shared(&server->nodes.inodes, st, node->held_fd < 0 ? 1U : 0U);
}

/* Yields a descriptor that is the server's, on a file that has been allowed to reach `end`. */
static int open_for_writing(struct server *server, struct node *node, uint64_t end, bool shrinks)
{
	int fd = check_writable(server, node) ?: server_open_file(server, node, O_RDWR);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fd < 0 ? fd : -errno;
	if (end > INT64_MAX / 2)
		return -EFBIG;
	if (is_shared(server, node, &st))
		return -EPERM;

	int64_t growth = (int64_t)end - st.st_size;

	return server_grow(server, shrinks ? growth : MAX(growth, 0)) ?: fd;
}

int op_write(struct server *server, struct node *node, const struct request *request)
{
	uint64_t offset = MIN(request->write.offset, (uint64_t)INT64_MAX);
	int fd = open_for_writing(server, node, offset + request->data.len, false);

	if (fd < 0)
		return fd;

	ssize_t written = pwrite(fd, request->data.data, request->data.len, (off_t)offset);

	if (written < 0)
		return -errno;
	buf_add(&server->out, &(struct fuse_write_out){ (uint32_t)written },
		sizeof(struct fuse_write_out));
	return 0;
}

int op_fsync(struct server *server, struct node *node, const struct request *request)
{
	if (!node_is_live(server, node) || node->scrubbed)
		return 0;

	int fd = server_open_file(server, node, O_RDONLY);

	return fd < 0 ? fd : fdatasync(fd) < 0 ? -errno : 0;
}

static struct timespec time_of(uint32_t valid, uint32_t given, uint32_t now, uint64_t seconds,
			       uint32_t nanoseconds)
{
	if (valid & now)
		return (struct timespec){ .tv_nsec = UTIME_NOW };
	return (struct timespec){ (time_t)seconds, valid & given ? nanoseconds : UTIME_OMIT };
}

static int set_mode_and_times(struct server *server, struct node *node,
			      const struct fuse_setattr_in *in)
{
	const struct timespec times[] = {
		time_of(in->valid, FATTR_ATIME, FATTR_ATIME_NOW, in->atime, in->atimensec),
		time_of(in->valid, FATTR_MTIME, FATTR_MTIME_NOW, in->mtime, in->mtimensec),
	};
	/* On the host, a setuid file would run as the user. */
	mode_t mode = in->mode & (S_ISDIR(node->mode) ? 03777 : 0777);
	bool sets_mode = in->valid & FATTR_MODE;
	AUTO_CLOSE int fd = node_open(server, node, O_PATH);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return fd < 0 ? fd : -errno;
	if (sets_mode && mode != (st.st_mode & ALLPERMS) && is_shared(server, node, &st))
		return -EPERM;
	if (node->held_fd >= 0)
		return (sets_mode && fchmod(node->held_fd, mode) < 0) ||
				       futimens(node->held_fd, times) < 0
			       ? -errno
			       : 0;

	AUTO_CLOSE int dir_fd = node_open(server, node->parent, O_PATH | O_DIRECTORY);

	if (dir_fd < 0)
		return dir_fd;
	if (((st.st_mode ^ node->mode) & S_IFMT) || (sets_mode && S_ISLNK(st.st_mode)))
		return -ESTALE;
	if ((sets_mode && fchmodat(dir_fd, node->name, mode, 0) < 0) ||
	    utimensat(dir_fd, node->name, times, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	return 0;
}

/* A change of owner is passed over: everything is the user's inside, and the caller's outside. */
int op_setattr(struct server *server, struct node *node, const struct request *request)
{
	const struct fuse_setattr_in *in = &request->setattr;
	int r = check_writable(server, node);

	if (r == 0 && (in->valid & FATTR_SIZE)) {
		int fd = open_for_writing(server, node, in->size, true);

		r = fd < 0 ? fd : ftruncate(fd, (off_t)in->size) < 0 ? -errno : 0;
	}
	if (r == 0 && (in->valid & (FATTR_MODE | FATTR_ATIME | FATTR_MTIME)))
		r = set_mode_and_times(server, node, in);
	return r ?: op_getattr(server, node, request);
}
