#include "engine/cgroup.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

#define PREFIX "cordon-"

static bool has_word(const char *dir, const char *file, const char *word)
{
	AUTO_FREE char *path = path_join(dir, file);
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(strv_free) struct strv words = { 0 };
	struct err absent;

	if (file_read(AT_FDCWD, path, KIB, &text, &absent) == 0)
		strv_split(&words, buf_text(&text), " \n");
	return strv_contains(&words, word);
}

static bool can_divide(const char *dir)
{
	AUTO_FREE char *procs = path_join(dir, "cgroup.procs");

	return has_word(dir, "cgroup.subtree_control", "memory") && access(dir, W_OK) == 0 &&
	       access(procs, W_OK) == 0;
}

int cgroup_find(const char *top, const char *membership, char **parent, struct err *err)
{
	/* Under version 2 alone there is one line, with no controllers named. */
	const char *line = text_after(membership, "0::/");

	if (!line)
		return err_set(
			err, ENOTSUP,
			"this host does not use cgroups version 2; boot it with systemd.unified_cgroup_hierarchy=1");

	AUTO_FREE char *name = xstrndup(line, strcspn(line, "\n"));
	AUTO_FREE char *own = *name ? path_join(top, name) : xstrdup(top);
	AUTO_FREE char *above = path_parent(own);

	/*
	 * But for the topmost, a cgroup with processes cannot be divided, so the sandbox's goes
	 * beside ours. That must not free it from a limit that we are under.
	 */
	if (!*name && can_divide(own))
		*parent = TAKE(own);
	else if (path_is_plain(name) && can_divide(above) && has_word(own, "memory.max", "max"))
		*parent = TAKE(above);
	else
		return err_set(
			err, ENOTSUP,
			"no cgroup with the memory controller is delegated to you; start Cordon with `systemd-run --user --scope cordon ...`");
	return 0;
}

int cgroup_find_own(char **parent, struct err *err)
{
	AUTO(buf_free) struct buf text = { 0 };

	(void)!file_read(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &text, err);
	return cgroup_find(CGROUP_TOP, buf_text(&text), parent, err);
}

/* The kernel refuses to remove one that has processes. */
static void sweep(const char *parent)
{
	AUTO(strv_free) struct strv names = { 0 };
	struct err ignored;

	(void)!dir_list(AT_FDCWD, parent, &names, &ignored);
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *path = path_join(parent, names.items[i]);
		char *end = NULL;
		long pid = strtol(text_after(names.items[i], PREFIX) ?: "", &end, 10);

		if (pid > 0 && !*end &&
		    (pid == getpid() || (kill((pid_t)pid, 0) < 0 && errno == ESRCH)))
			rmdir(path);
	}
}

static int set(const char *dir, const char *file, uint64_t value, struct err *err)
{
	AUTO_FREE char *path = path_join(dir, file);
	AUTO_FREE char *text = xasprintf("%" PRIu64, value);

	return file_write(AT_FDCWD, path, span_of_text(text), 0644, err);
}

int cgroup_make(const char *parent, uint64_t memory, bool whole, char **path, struct err *err)
{
	AUTO_FREE char *dir = xasprintf("%s/" PREFIX "%d", parent, getpid());
	AUTO_FREE char *swap = path_join(dir, "memory.swap.max");

	sweep(parent);
	if (mkdir(dir, 0755) < 0)
		return err_sys(err, "cannot make the cgroup %s", dir);
	if (set(dir, "memory.max", memory, err) < 0 ||
	    set(dir, "memory.oom.group", whole, err) < 0 ||
	    (file_exists(swap) && set(dir, "memory.swap.max", 0, err) < 0))
		return err_result(err);
	*path = TAKE(dir);
	return 0;
}

uint64_t cgroup_memory_kills(int events_fd)
{
	static const char label[] = "\noom_kill ";
	char text[512] = "";
	const char *line =
		pread(events_fd, text, sizeof(text) - 1, 0) > 0 ? strstr(text, label) : NULL;

	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}
