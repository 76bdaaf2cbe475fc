/* The directory of all sets. A set appears in it, and leaves it, by one rename. */
#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "changes/lock.h"
#include "changes/log.h"
#include "changes/origin.h"
#include "changes/writer.h"

#define ID_MAX 64
#define DRAFT_PREFIX ".new-"
#define REMOVED_PREFIX ".gone-"
#define DRAFT_ABANDONED_S 3600

bool set_id_is_valid(const char *id)
{
	size_t len = 0;

	while (isalnum((unsigned char)id[len]) || id[len] == '-' || id[len] == '_')
		len++;
	return len > 0 && len <= ID_MAX && !id[len];
}

int sets_dir_find(char **sets_dir, struct err *err)
{
	return cordon_subdir(DIR_STATE, "changes", sets_dir, err);
}

int sets_list(const char *sets_dir, struct strv *ids, struct err *err)
{
	AUTO(strv_free) struct strv names = { 0 };

	if (dir_list(AT_FDCWD, sets_dir, &names, err) < 0)
		return err_result(err);
	strv_sort(&names);
	for (size_t i = 0; i < names.len; i++)
		if (set_id_is_valid(names.items[i]))
			strv_add(ids, names.items[i]);
	return 0;
}

int sets_resolve_id(const char *sets_dir, const char *typed, char **id, struct err *err)
{
	AUTO(strv_free) struct strv ids = { 0 };
	AUTO(strv_free) struct strv matches = { 0 };
	AUTO_FREE char *copy = xstrdup(typed);
	const char *prefix = text_trim(copy);

	if (sets_list(sets_dir, &ids, err) < 0)
		return err_result(err);
	if (strv_contains(&ids, prefix)) {
		*id = xstrdup(prefix);
		return 0;
	}
	for (size_t i = 0; *prefix && i < ids.len; i++)
		if (strncasecmp(ids.items[i], prefix, strlen(prefix)) == 0)
			strv_add(&matches, ids.items[i]);
	if (matches.len == 0)
		return err_set(err, ENOENT, "there are no staged changes with the ID '%s'", typed);
	if (matches.len > 1) {
		AUTO_FREE char *all = strv_join(&matches, ", ");

		return err_set(err, EINVAL, "'%s' begins several IDs; give one of %s", typed, all);
	}
	*id = xstrdup(matches.items[0]);
	return 0;
}

static int fill_draft(const char *draft, const char *dir, const struct change_set *origin,
		      struct err *err)
{
	AUTO_CLOSE int lock_fd = set_lock(draft, USER_SANDBOX, err);
	AUTO_FREE char *log_dir = path_join(draft, LOG_DIR);
	AUTO_CLOSE int dir_fd = -1;
	AUTO(log_close) struct log log = { 0 };

	if (lock_fd < 0)
		return lock_fd;
	if (mkdir(log_dir, 0700) < 0 ||
	    (dir_fd = open(log_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return err_sys(err, "cannot make %s", log_dir);
	if (origin_save(draft, origin, err) < 0 ||
	    log_create(&log, dir_fd, JOURNAL_FILE, 0, err) < 0 ||
	    log_commit(&log, 0, false, err) < 0)
		return err_result(err);
	if (rename(draft, dir) < 0)
		return err_sys(err, "cannot make %s", dir);
	return fd_take(&lock_fd);
}

int set_create(const char *sets_dir, const struct change_set *origin, struct err *err)
{
	AUTO_FREE char *draft = xasprintf("%s/" DRAFT_PREFIX "%s", sets_dir, origin->id);
	AUTO_FREE char *dir = path_join(sets_dir, origin->id);
	struct err ignored;

	CHECK(set_id_is_valid(origin->id));
	if (mkdir(draft, 0700) < 0)
		return err_sys(err, "cannot make a place for staged changes in %s", sets_dir);

	int lock_fd = fill_draft(draft, dir, origin, err);

	if (lock_fd >= 0)
		return lock_fd;
	(void)!tree_remove(AT_FDCWD, draft, &ignored);
	return err_wrap(err, "cannot make a place for staged changes in %s", sets_dir);
}

int set_remove(const char *sets_dir, const char *id, struct err *err)
{
	AUTO_FREE char *dir = path_join(sets_dir, id);
	AUTO_FREE char *gone = xasprintf("%s/" REMOVED_PREFIX "%s", sets_dir, id);

	if (!set_id_is_valid(id) || !file_exists(dir))
		return err_set(err, ENOENT, "there are no staged changes with the ID '%s'", id);

	/* If it cannot be locked for any other reason, nobody else has locked it either. */
	AUTO_CLOSE int lock_fd = set_lock(dir, USER_OWNER, err);

	if (lock_fd == -EBUSY)
		return err_wrap(err, "cannot remove the set %s", id);
	if (rename(dir, gone) == 0)
		return tree_remove(AT_FDCWD, gone, err);
	/* A new name may need room, and removing a set is how the user makes room. */
	if (errno == ENOSPC || errno == EDQUOT)
		return tree_remove(AT_FDCWD, dir, err);
	return err_sys(err, "cannot remove the set %s", id);
}

static bool is_debris(const char *path)
{
	struct stat st;

	if (text_after(path_name(path), DRAFT_PREFIX))
		return lstat(path, &st) == 0 && st.st_mtime + DRAFT_ABANDONED_S < time(NULL);
	return text_after(path_name(path), REMOVED_PREFIX) != NULL;
}

static bool is_blank(const char *dir, const char *name)
{
	AUTO_FREE char *path = path_join(dir, name);
	struct stat st;

	return lstat(path, &st) == 0 && st.st_size == 0;
}

void set_remove_if_empty(const char *sets_dir, const char *id)
{
	AUTO(set_close) struct change_set set = { 0 };
	AUTO_FREE char *dir = path_join(sets_dir, id);
	struct err ignored;

	/* In this order: once its sandbox is gone, a set stays as it is. */
	if (set_lock_has_sandbox(dir))
		return;
	/* An empty set is never synced, so a power cut may leave its files blank. */
	if (is_blank(dir, ORIGIN_FILE) || is_blank(dir, LOG_DIR "/" JOURNAL_FILE) ||
	    (set_open(sets_dir, id, SET_HEADER, &set, &ignored) == 0 && set.empty))
		(void)!set_remove(sets_dir, id, &ignored);
}

void sets_sweep(const char *sets_dir)
{
	AUTO(strv_free) struct strv names = { 0 };
	struct err ignored;

	if (dir_list(AT_FDCWD, sets_dir, &names, &ignored) < 0)
		return;
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *path = path_join(sets_dir, names.items[i]);

		if (is_debris(path))
			(void)!tree_remove(AT_FDCWD, path, &ignored);
		else if (set_id_is_valid(names.items[i]))
			set_remove_if_empty(sets_dir, names.items[i]);
	}
}
