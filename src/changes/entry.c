/* Looking at the host's tree, at paths that a guest chose. */
#include <limits.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/io.h"
#include "changes/hash.h"
#include "wire/change_stream.h"

/* Leaves *fd at -1 if nothing is there. */
static int open_entry(int root_fd, const char *path, int *fd, struct stat *st, struct err *err)
{
	*st = (struct stat){ 0 };
	*fd = open_beneath(root_fd, path, O_PATH | O_NOFOLLOW, 0);
	if (*fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
		return 0;
	if (*fd < 0 || fstat(*fd, st) < 0)
		return err_sys(err, "cannot look at %s", path);
	return 0;
}

int entry_stat(int root_fd, const char *path, struct stat *st, struct err *err)
{
	AUTO_CLOSE int fd = -1;

	return open_entry(root_fd, path, &fd, st, err);
}

static int hash_link(int fd, const char *path, struct entry *entry, struct err *err)
{
	char text[PATH_MAX];
	ssize_t len = readlinkat(fd, "", text, sizeof(text));

	if (len < 0)
		return err_sys(err, "cannot read the link %s", path);
	entry->size = (uint64_t)len;
	hash_bytes(span_of(text, (size_t)len), entry->hash);
	return 0;
}

static void hash_identity(const struct stat *st, struct entry *entry)
{
	AUTO(buf_free) struct buf identity = { 0 };

	put_le64(&identity, st->st_ino);
	put_time(&identity, st->st_ctim);
	hash_bytes(buf_span(&identity), entry->hash);
}

static int hash_piece(uint64_t offset, struct span bytes, void *hasher, struct err *err)
{
	hasher_add(hasher, offset, bytes);
	return 0;
}

/* Takes the status again afterwards, so that an edit made meanwhile shows in its change time. */
static int hash_file(int root_fd, const char *path, struct entry *entry, struct stat *st,
		     struct err *err)
{
	AUTO_CLOSE int fd = open_beneath(root_fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	struct hasher hasher;
	struct stat opened;

	entry->size = (uint64_t)st->st_size;
	if (fd < 0 && errno != EACCES && errno != ENOENT && errno != ELOOP)
		return err_sys(err, "cannot read %s", path);
	/* One that is replaced or cut just now will match nothing later, which is right. */
	hash_identity(st, entry);
	if (fd < 0 || fstat(fd, &opened) < 0 || opened.st_ino != st->st_ino)
		return 0;
	hasher_start(&hasher);
	if (content_each(fd, 0, entry->size, hash_piece, &hasher, err) == 0)
		hasher_finish(&hasher, entry->size, entry->hash);
	else if (err->code != ENODATA)
		return err_wrap(err, "%s", path);
	return fstat(fd, st) < 0 ? err_sys(err, "cannot look at %s", path) : 0;
}

int entry_inspect(int root_fd, const char *path, struct entry *entry, struct stat *st,
		  struct err *err)
{
	AUTO_CLOSE int fd = -1;

	if (open_entry(root_fd, path, &fd, st, err) < 0)
		return err_result(err);
	*entry = (struct entry){
		.type = entry_type_of(st->st_mode),
		.mode = st->st_mode & ACCESSPERMS,
		.mtime = st->st_mtim,
	};
	if (entry->type == ENTRY_SYMLINK)
		return hash_link(fd, path, entry, err);
	return entry->type == ENTRY_FILE ? hash_file(root_fd, path, entry, st, err) : 0;
}

int entry_look_up(int root_fd, const char *path, struct entry *entry, struct err *err)
{
	struct stat st;

	return entry_inspect(root_fd, path, entry, &st, err);
}
