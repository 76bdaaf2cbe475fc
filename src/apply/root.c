#include "apply/root.h"

#include <sched.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/fs.h"
#include "base/io.h"
#include "changes/set.h"
#include "jail/userns.h"
#include "view/walk.h"
#include "view/workspace.h"

#define IDS_MAX 128 /* so that a map fits in the page that the kernel takes */

/* The first is the caller's own. */
struct ids {
	unsigned items[IDS_MAX];
	size_t len;
};

struct owners {
	struct ids users, groups;
};

static void add_id(struct ids *ids, unsigned id)
{
	for (size_t i = 0; i < ids->len; i++)
		if (ids->items[i] == id)
			return;
	if (ids->len < IDS_MAX)
		ids->items[ids->len++] = id;
}

static void add_owner(struct owners *owners, int dir_fd, const char *path, int flags)
{
	struct stat st;

	if (fstatat(dir_fd, path, &st, flags) < 0)
		return;
	add_id(&owners->users, st.st_uid);
	add_id(&owners->groups, st.st_gid);
}

static void add_way(struct owners *owners, const char *path)
{
	AUTO_FREE char *above = xstrdup(path ?: "");

	for (; *above; *(strrchr(above, '/') ?: above) = '\0')
		add_owner(owners, AT_FDCWD, above, 0);
}

static int add_entry(const struct live_entry *entry, void *owners, struct err *err)
{
	add_owner(owners, entry->dir_fd, entry->name, AT_SYMLINK_NOFOLLOW);
	return 1;
}

static int find_owners(const struct change_set *header, struct owners *owners, struct err *err)
{
	AUTO(workspace_free) struct workspace workspace = { 0 };
	AUTO_CLOSE int root_fd = open("/", O_PATH | O_CLOEXEC);
	struct err reported_later;

	add_id(&owners->users, geteuid());
	add_id(&owners->groups, getegid());
	add_way(owners, header->dir);
	add_way(owners, header->workspace);
	if (workspace_find(header->workspace, &workspace, NULL, &reported_later) < 0)
		return 0;
	add_way(owners, workspace.git_dir);
	for (size_t i = 0; i < workspace.alternates.len; i++)
		add_way(owners, workspace.alternates.items[i]);
	return live_walk(root_fd, workspace.path, add_entry, owners, err);
}

static int write_map(pid_t pid, const char *file, const struct ids *ids, size_t count,
		     struct err *err)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, file);
	AUTO(buf_free) struct buf map = { 0 };

	for (size_t i = 0; i < count; i++)
		buf_printf(&map, "%u %u 1\n", ids->items[i], ids->items[i]);
	if (file_write(AT_FDCWD, path, buf_span(&map), 0, err) == 0)
		return 0;
	/* Root of a container may have no other account to give. */
	return count > 1 ? write_map(pid, file, ids, 1, err) : err_result(err);
}

/* Only a process that stays outside can map more than one account. Yields an errno. */
static int map_when_told(int told_fd, const struct owners *owners)
{
	AUTO_FREE char *setgroups = xasprintf("/proc/%d/setgroups", getppid());
	struct err err;
	char go;

	if (read_some(told_fd, &go, 1) != 1)
		return EPIPE;
	return -(file_write(AT_FDCWD, setgroups, span_of_text("deny"), 0, &err)
		 ?: write_map(getppid(), "uid_map", &owners->users, owners->users.len, &err)
		 ?: write_map(getppid(), "gid_map", &owners->groups, owners->groups.len, &err));
}

static int enter_namespace(const struct owners *owners, struct err *err)
{
	AUTO(child_kill) struct child mapper = { 0 };
	AUTO_CLOSE int told_fd = -1;
	AUTO_CLOSE int tell_fd = -1;

	if (pipe_pair(&told_fd, &tell_fd) < 0)
		return err_sys(err, "cannot start a process");

	int r = child_fork(&mapper, err);

	if (r < 0)
		return r;
	if (r == 0)
		_exit(map_when_told(told_fd, owners));
	if (unshare(CLONE_NEWUSER) < 0 || write_all(tell_fd, "", 1) < 0 ||
	    (errno = child_wait(&mapper)))
		return err_sys(err, "cannot make a user namespace");
	return 0;
}

int root_step_down(const char *sets_dir, const char *id, struct err *err)
{
	AUTO(set_close) struct change_set header = { 0 };
	struct owners owners = { 0 };

	if (geteuid() != 0)
		return 0;
	if (set_open(sets_dir, id, SET_HEADER, &header, err) < 0 ||
	    find_owners(&header, &owners, err) < 0)
		return err_result(err);
	return enter_namespace(&owners, err) < 0 ? userns_explain(err) : 0;
}
