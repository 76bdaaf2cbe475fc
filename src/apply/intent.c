#include "apply/intent.h"

#include <unistd.h>

#include "apply/tree.h"
#include "base/alloc.h"
#include "base/codec.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#define INTENT_FILE "intent"
#define INTENT_VERSION 1
#define INTENT_SIZE_MAX GIB

void intent_free(struct intent *intent)
{
	for (size_t i = 0; i < intent->dir_count; i++)
		free(intent->dirs[i].path);
	free(intent->dirs);
	free(intent->prefix);
	*intent = (struct intent){ 0 };
}

bool intent_exists(const struct change_set *set)
{
	AUTO_FREE char *path = path_join(set->dir, INTENT_FILE);

	return file_exists(path);
}

void intent_remove(const struct change_set *set)
{
	AUTO_FREE char *path = path_join(set->dir, INTENT_FILE);

	unlink(path);
}

bool intent_parse(struct span bytes, struct intent *intent)
{
	struct reader reader = reader_of(bytes);
	uint32_t version = read_le32(&reader);

	intent->prefix = read_string(&reader);
	while (!reader.failed && reader.rest.len > 0) {
		struct intent_dir *dir = ARRAY_PUSH(intent->dirs, intent->dir_count);

		dir->path = read_string(&reader);
		dir->locked_mode = read_le32(&reader);
		reader.failed |=
			(*dir->path && !path_is_plain(dir->path)) || dir->locked_mode > ALLPERMS;
	}
	/* Whatever starts with the prefix is removed, so a short one must never be believed. */
	return version == INTENT_VERSION && !reader.failed &&
	       text_after(intent->prefix, DRAFT_PREFIX);
}

int intent_load(const struct change_set *set, struct intent *intent, struct err *err)
{
	AUTO_FREE char *path = path_join(set->dir, INTENT_FILE);
	AUTO(buf_free) struct buf bytes = { 0 };

	if (file_read(AT_FDCWD, path, INTENT_SIZE_MAX, &bytes, err) < 0)
		return err_result(err);
	if (!intent_parse(buf_span(&bytes), intent))
		return err_set(err, EBADMSG,
			       "%s is damaged; remove it, and any " DRAFT_PREFIX
			       "* in the workspace",
			       path);
	return 0;
}

int intent_save(const struct change_set *set, const struct intent *intent, struct err *err)
{
	AUTO_FREE char *path = path_join(set->dir, INTENT_FILE);
	AUTO(buf_free) struct buf bytes = { 0 };

	put_le32(&bytes, INTENT_VERSION);
	put_string(&bytes, intent->prefix);
	for (size_t i = 0; i < intent->dir_count; i++) {
		put_string(&bytes, intent->dirs[i].path);
		put_le32(&bytes, intent->dirs[i].locked_mode);
	}
	return file_replace(AT_FDCWD, path, buf_span(&bytes), 0600, err);
}

int intent_unlock_dirs(const struct intent *intent, int root_fd, struct err *err)
{
	for (size_t i = 0; i < intent->dir_count; i++) {
		const struct intent_dir *dir = &intent->dirs[i];

		if (!dir->locked_mode)
			continue;

		AUTO_CLOSE int fd = tree_open_dir(root_fd, dir->path);

		if (fd < 0 || fchmod(fd, dir->locked_mode | S_IWUSR) < 0)
			return err_sys(err, "cannot write in the directory ./%s", dir->path);
	}
	return 0;
}

int draft_remove(int dir_fd, const char *name, struct err *err)
{
	AUTO(strv_free) struct strv names = { 0 };
	AUTO_CLOSE int fd = tree_open_dir(dir_fd, name);

	if (fd >= 0 && (fchmod(fd, S_IRWXU) < 0 || dir_list(fd, ".", &names, err) < 0))
		return err_sys(err, "cannot remove %s", name);
	for (size_t i = 0; i < names.len; i++)
		if (draft_remove(fd, names.items[i], err) < 0)
			return err_result(err);
	if (unlinkat(dir_fd, name, fd >= 0 ? AT_REMOVEDIR : 0) < 0 && errno != ENOENT)
		return err_sys(err, "cannot remove %s", name);
	return 0;
}

static int tidy_dir(const struct intent *intent, const struct intent_dir *dir, int root_fd,
		    struct err *err)
{
	AUTO(strv_free) struct strv names = { 0 };
	AUTO_CLOSE int fd = tree_open_dir(root_fd, dir->path);
	struct stat st;

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
		return 0;
	if (fd < 0 || fstat(fd, &st) < 0 || dir_list(fd, ".", &names, err) < 0)
		return err_sys(err, "cannot list ./%s", dir->path);
	for (size_t i = 0; i < names.len; i++)
		if (text_after(names.items[i], intent->prefix) &&
		    draft_remove(fd, names.items[i], err) < 0)
			return err_wrap(err, "in ./%s", dir->path);
	if (dir->locked_mode && (st.st_mode & ALLPERMS) == (dir->locked_mode | S_IWUSR) &&
	    fchmod(fd, dir->locked_mode) < 0)
		return err_sys(err, "cannot make ./%s read-only again", dir->path);
	return 0;
}

int intent_tidy(const struct intent *intent, int root_fd, struct err *err)
{
	for (size_t i = 0; i < intent->dir_count; i++)
		if (tidy_dir(intent, &intent->dirs[i], root_fd, err) < 0)
			return err_result(err);
	return 0;
}
