/* Making, removing and moving names in a live workspace. Names come from a hostile guest. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "files/server.h"
#include "view/walk.h"

#define NAME_COST 4096 /* against the limit on growth */

/* A name in a directory that the guest may change. */
struct place {
	struct node *dir;
	int dir_fd;
	const char *name;
	char *path;
	struct stat st; /* zeroed if nothing is there */
	char *link;     /* its text, if a symlink is there */
};

#define PLACE_NONE                                                                                 \
	{                                                                                          \
		.dir_fd = -1                                                                       \
	}

static void place_close(struct place *place)
{
	fd_close(&place->dir_fd);
	free(place->path);
	free(place->link);
}

static bool is_secret(const struct server *server, const char *path, mode_t mode)
{
	return secrets_judge(&server->secrets, path, S_ISDIR(mode)) != SECRECY_NONE;
}

static int place_open(struct server *server, struct node *dir, const char *name,
		      struct place *place)
{
	AUTO_FREE char *dir_path = dir ? node_path(dir) : NULL;
	char link[PATH_MAX] = "";

	if (!dir_path)
		return -ESTALE;
	place->dir = dir;
	place->name = name;
	place->path = path_join(dir_path, name);
	if (!node_is_live(server, dir) || !live_is_writable(server->view, place->path))
		return -EROFS;
	/* Whoever checks the tree later must be able to name all that is in it. */
	if (strlen(place->path) >= PATH_MAX)
		return -ENAMETOOLONG;
	if ((place->dir_fd = node_open(server, dir, O_PATH | O_DIRECTORY)) < 0)
		return place->dir_fd;
	if (fstatat(place->dir_fd, name, &place->st, AT_SYMLINK_NOFOLLOW) < 0) {
		place->st = (struct stat){ 0 };
		return errno == ENOENT ? 0 : -errno;
	}
	if (readlinkat(place->dir_fd, name, link, sizeof(link) - 1) > 0)
		place->link = xstrdup(link);
	return is_secret(server, place->path, place->st.st_mode) ||
			       live_why_guarded(&server->rules, place->path, place->st.st_mode)
		       ? -EPERM
		       : 0;
}

static bool may_appear(const struct server *server, const char *path, mode_t mode, const char *link)
{
	return !is_secret(server, path, mode) &&
	       !live_why_forbidden(&server->rules, path, mode, link) &&
	       !live_completes_repository(&server->rules, path);
}

static int place_open_new(struct server *server, struct node *dir, const char *name, mode_t mode,
			  const char *link, struct place *place)
{
	int r = place_open(server, dir, name, place);

	if (r < 0)
		return r;
	if (place->st.st_mode)
		return -EEXIST;
	return may_appear(server, place->path, mode, link) ? server_grow(server, NAME_COST)
							   : -EPERM;
}

/* `made` is the result of the call that made it. */
static int reply_with_entry(struct server *server, const struct place *place, int made)
{
	struct fuse_entry_out entry;
	int r = made < 0 ? -errno : 0;

	if (r < 0)
		return server_grow(server, -NAME_COST) ?: r;
	/* The guest may still know a file of that name that the host has removed. */
	nodes_detach(&server->nodes, nodes_find(&server->nodes, place->dir, place->name), -1);
	if ((r = entry_describe(server, place->dir, place->dir_fd, place->name, &entry)) == 0)
		buf_add(&server->out, &entry, sizeof(entry));
	return r;
}

/* Only regular files: a FIFO in a file's place would hang the host's tools. */
int op_mknod(struct server *server, struct node *node, const struct request *request)
{
	AUTO(place_close) struct place place = PLACE_NONE;
	mode_t mode = request->mknod.mode;
	int r = S_ISREG(mode) ? place_open_new(server, node, request->name, mode, NULL, &place)
			      : -EPERM;

	if (r < 0)
		return r;

	AUTO_CLOSE int fd = openat(place.dir_fd, place.name,
				   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0777);

	return reply_with_entry(server, &place, fd);
}

int op_mkdir(struct server *server, struct node *node, const struct request *request)
{
	AUTO(place_close) struct place place = PLACE_NONE;
	int r = place_open_new(server, node, request->name, S_IFDIR, NULL, &place);

	return r
		       ?: reply_with_entry(
				  server, &place,
				  mkdirat(place.dir_fd, place.name, request->mkdir.mode & 01777));
}

int op_symlink(struct server *server, struct node *node, const struct request *request)
{
	AUTO(place_close) struct place place = PLACE_NONE;
	int r = place_open_new(server, node, request->name, S_IFLNK, request->text, &place);

	return r
		       ?: reply_with_entry(server, &place,
					   symlinkat(request->text, place.dir_fd, place.name));
}

int op_link(struct server *server, struct node *node, const struct request *request)
{
	AUTO(place_close) struct place from = PLACE_NONE;
	AUTO(place_close) struct place to = PLACE_NONE;
	struct node *old = nodes_get(&server->nodes, request->link.oldnodeid);
	int r = old && !old->detached ? place_open(server, old->parent, old->name, &from) : -ENOENT;

	if (r == 0)
		r = place_open_new(server, node, request->name, from.st.st_mode, from.link, &to);
	if (r == 0)
		inodes_note_link(&server->nodes.inodes, &from.st);
	return r
		       ?: reply_with_entry(server, &to,
					   linkat(from.dir_fd, from.name, to.dir_fd, to.name, 0));
}

/* The guest may have it open still, and tells us only by forgetting it. */
static int hold(struct server *server, const struct place *place)
{
	struct node *node = nodes_find(&server->nodes, place->dir, place->name);

	return node && S_ISREG(place->st.st_mode) ? node_open_file(server, node, O_RDWR) : -1;
}

static void note_removal(struct server *server, const struct place *place, int *held_fd)
{
	struct node *node = nodes_find(&server->nodes, place->dir, place->name);

	nodes_detach(&server->nodes, node, fd_take(held_fd));
	(void)!server_grow(server, -NAME_COST);
	if (S_ISREG(place->st.st_mode) && place->st.st_nlink == 1)
		(void)!server_grow(server, -inodes_bury(&server->nodes.inodes, &place->st));
}

int op_remove(struct server *server, struct node *node, const struct request *request)
{
	AUTO(place_close) struct place place = PLACE_NONE;
	int r = place_open(server, node, request->name, &place);
	AUTO_CLOSE int held_fd = r < 0 ? -1 : hold(server, &place);

	if (r < 0)
		return r;
	if (unlinkat(place.dir_fd, place.name, request->opcode == FUSE_RMDIR ? AT_REMOVEDIR : 0) <
	    0)
		return -errno;
	note_removal(server, &place, &held_fd);
	return 0;
}

struct move {
	const struct server *server;
	const char *from, *to;
};

static int check_member(const struct live_entry *entry, void *context, struct err *err)
{
	const struct move *move = context;
	const struct server *server = move->server;
	AUTO_FREE char *moved = path_join(move->to, path_within(entry->path, move->from));

	if (!entry->mode || strlen(moved) >= PATH_MAX ||
	    !live_is_writable(server->view, entry->path) ||
	    (is_secret(server, entry->path, entry->mode) &&
	     !is_secret(server, moved, entry->mode)) ||
	    live_why_guarded(&server->rules, entry->path, entry->mode) ||
	    live_why_forbidden(&server->rules, moved, entry->mode, entry->link))
		return err_set(err, EPERM, "%s cannot move", entry->path);
	return 1;
}

/* Under another name, all that is in a directory means something else. */
static bool may_move(const struct server *server, const struct place *from, const struct place *to)
{
	struct move move = { server, from->path, to->path };
	struct err ignored;

	return may_appear(server, to->path, from->st.st_mode, from->link) &&
	       (!S_ISDIR(from->st.st_mode) ||
		(live_is_in_git_dir(&server->rules, from->path) ==
			 live_is_in_git_dir(&server->rules, to->path) &&
		 live_walk(server->root_fd, from->path, check_member, &move, &ignored) == 0));
}

int op_rename(struct server *server, struct node *node, const struct request *request)
{
	AUTO(place_close) struct place from = PLACE_NONE;
	AUTO(place_close) struct place to = PLACE_NONE;
	struct node *new_dir = nodes_get(&server->nodes, request->rename.newdir);
	uint32_t flags = request->rename.flags;
	int r;

	if (flags & ~(uint32_t)RENAME_NOREPLACE)
		return -EINVAL;
	if ((r = place_open(server, node, request->name, &from)) < 0 ||
	    (r = place_open(server, new_dir, request->text, &to)) < 0)
		return r;
	if (!from.st.st_mode)
		return -ENOENT;
	if (from.st.st_dev == to.st.st_dev && from.st.st_ino == to.st.st_ino &&
	    from.st.st_nlink > 1 && !S_ISDIR(from.st.st_mode))
		return flags ? -EEXIST : 0;
	if (!may_move(server, &from, &to))
		return -EPERM;

	struct node *moved = nodes_find(&server->nodes, node, from.name);
	AUTO_CLOSE int held_fd = hold(server, &to);

	if (renameat2(from.dir_fd, from.name, to.dir_fd, to.name, flags) < 0)
		return -errno;
	if (to.st.st_mode && to.st.st_ino != from.st.st_ino)
		note_removal(server, &to, &held_fd);
	server_close_file(server);
	nodes_move(&server->nodes, moved, new_dir, to.name);
	return 0;
}
