/* Writes a guest's files. Every path is opened beneath the workspace, and through no link. */
#include "apply/write.h"

#include <stdio.h>
#include <unistd.h>

#include "apply/confined.h"
#include "apply/git.h"
#include "apply/intent.h"
#include "apply/route.h"
#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"

struct job {
	const struct review *review;
	unsigned lifted;
	struct intent intent;
	bool resumed;
};

/* An entry's directory, opened, and its name there. */
struct place {
	int dir_fd;
	char *name;
};

static void job_free(struct job *job)
{
	intent_free(&job->intent);
}

static void place_free(struct place *place)
{
	fd_close(&place->dir_fd);
	free(place->name);
}

static bool keeps_dir(const struct change *change)
{
	return change->before.type == ENTRY_DIR && change->after.type == ENTRY_DIR;
}

static bool needs_draft(const struct change *change)
{
	return change->after.type != ENTRY_ABSENT && !keeps_dir(change);
}

static bool is_in_draft(const struct item *item)
{
	return item->parent && item->parent->state == ITEM_OPEN &&
	       change_makes_dir(item->parent->change);
}

static char *draft_name(const struct job *job, const struct item *item)
{
	return xasprintf("%s%td", job->intent.prefix, item - job->review->items);
}

static int open_host_dir(const struct job *job, const struct item *item)
{
	AUTO_FREE char *dir = tree_parent(item->change->path);

	return tree_open_dir(job->review->tree.fd, dir);
}

/* `dir_fd` is negative, with errno set, on failure. */
static struct place draft_place(const struct job *job, const struct item *item)
{
	const struct item *top = item;

	while (is_in_draft(top))
		top = top->parent;

	AUTO_FREE char *name = draft_name(job, top);
	AUTO_CLOSE int host_fd = open_host_dir(job, top);

	if (top == item || host_fd < 0)
		return (struct place){ fd_take(&host_fd), TAKE(name) };

	const char *rest = path_within(item->change->path, top->change->path);
	AUTO_FREE char *between = tree_parent(rest);
	AUTO_CLOSE int top_fd = tree_open_dir(host_fd, name);

	return (struct place){ top_fd < 0 ? -1 : tree_open_dir(top_fd, between),
			       xstrdup(path_name(rest)) };
}

/* That of the entry which it replaces, else that of its directory. */
static int keep_owner(int fd, int dir_fd, const struct change *change)
{
	struct stat like;
	bool replaces = change->before.type != ENTRY_ABSENT &&
			fstatat(dir_fd, path_name(change->path), &like, AT_SYMLINK_NOFOLLOW) == 0;

	/* Anybody else can keep only the group, and only as a member of it. */
	if (replaces && geteuid() != 0)
		(void)!fchownat(fd, "", (uid_t)-1, like.st_gid, AT_EMPTY_PATH);
	return !replaces && fstat(dir_fd, &like) < 0 ? -1 : owner_follow(fd, &like);
}

static int set_time(const struct place *place, const struct change *change)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, change->after.mtime };

	return utimensat(place->dir_fd, place->name, times, AT_SYMLINK_NOFOLLOW);
}

static int create(const struct job *job, const struct change *change, const struct place *place)
{
	AUTO_FREE char *link = route_staged_link(&job->review->set, change);

	if (change->after.type == ENTRY_FILE)
		return open_beneath(place->dir_fd, place->name, O_WRONLY | O_CREAT | O_EXCL, 0600);
	if ((link ? symlinkat(link, place->dir_fd, place->name)
		  : mkdirat(place->dir_fd, place->name, 0700)) < 0)
		return -1;
	return open_beneath(place->dir_fd, place->name, O_PATH | O_NOFOLLOW, 0);
}

static int write_draft(const struct job *job, const struct item *item, struct err *err)
{
	const struct change *change = item->change;

	if (!needs_draft(change))
		return 0;

	AUTO(place_free) struct place place = draft_place(job, item);
	AUTO_CLOSE int fd = place.dir_fd < 0 ? -1 : create(job, change, &place);
	bool is_file = change->after.type == ENTRY_FILE;

	if (fd < 0 || keep_owner(fd, place.dir_fd, change) < 0)
		return err_sys(err, "cannot write %s", change->path);
	if (is_file && set_copy_content(&job->review->set, change->content, fd, err) < 0)
		return err_wrap(err, "cannot write %s", change->path);
	if ((is_file && fchmod(fd, change_mode(change, job->review->umask)) < 0) ||
	    close(fd_take(&fd)) < 0 || set_time(&place, change) < 0)
		return err_sys(err, "cannot write %s", change->path);
	return 0;
}

/* Last, because filling a directory needs it writable and changes its time. */
static int finish_dir(const struct job *job, const struct change *change, const struct place *place,
		      struct err *err)
{
	AUTO_CLOSE int fd = place->dir_fd < 0 ? -1 : tree_open_dir(place->dir_fd, place->name);
	mode_t mode = change_mode(change, job->review->umask);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 ||
	    (!entry_same(&change->before, &change->after) &&
	     fchmod(fd, (st.st_mode & (S_ISGID | S_ISVTX)) | mode) < 0))
		return err_sys(err, "cannot set the mode of %s", change->path);
	/* In a shared tree only a directory's owner may, and nothing depends on it. */
	if (set_time(place, change) < 0 && errno != EPERM)
		return err_sys(err, "cannot set the time of %s", change->path);
	return 0;
}

static int finish_draft(const struct job *job, const struct item *item, struct err *err)
{
	if (!change_makes_dir(item->change))
		return 0;

	AUTO(place_free) struct place place = draft_place(job, item);

	return finish_dir(job, item->change, &place, err);
}

static int finish_host_dir(const struct job *job, const struct item *item, struct err *err)
{
	if (!keeps_dir(item->change))
		return 0;

	AUTO(place_free)
	struct place place = { open_host_dir(job, item), xstrdup(path_name(item->change->path)) };

	return finish_dir(job, item->change, &place, err);
}

static int overtaken(const struct change *change, struct err *err)
{
	return err_set(err, ESTALE, "%s has just changed on the host", change->path);
}

/* Takes away the host's entry, unless a rename can replace it. Yields 1 if it is still there. */
static int clear_place(const struct job *job, const struct change *change, int dir_fd,
		       struct err *err)
{
	const char *name = path_name(change->path);
	bool is_dir = change->before.type == ENTRY_DIR;
	bool swaps = is_dir || change->after.type == ENTRY_DIR;
	struct entry host;

	if (entry_look_up(dir_fd, name, &host, err) < 0)
		return err_wrap(err, "%s", change->path);
	if (host.type == ENTRY_ABSENT &&
	    (change->after.type == ENTRY_ABSENT || (swaps && job->resumed)))
		return 0;
	/* We may have unlocked a directory, so its mode says nothing. */
	if (is_dir ? host.type != ENTRY_DIR : !entry_same(&host, &change->before))
		return overtaken(change, err);
	if (host.type == ENTRY_ABSENT || (!swaps && change->after.type != ENTRY_ABSENT))
		return host.type != ENTRY_ABSENT;
	if (unlinkat(dir_fd, name, is_dir ? AT_REMOVEDIR : 0) == 0)
		return 0;
	if (errno == ENOTEMPTY || errno == EEXIST)
		return overtaken(change, err);
	return err_sys(err, "cannot remove %s", change->path);
}

static int put_in_place(const struct job *job, const struct item *item, struct err *err)
{
	const struct change *change = item->change;

	if (is_in_draft(item) || keeps_dir(change))
		return 0;

	const char *name = path_name(change->path);
	AUTO_FREE char *draft = draft_name(job, item);
	AUTO_CLOSE int fd = open_host_dir(job, item);
	int taken = fd < 0 ? overtaken(change, err) : clear_place(job, change, fd, err);

	if (taken < 0 || change->after.type == ENTRY_ABSENT)
		return MIN(taken, 0);
	/* Some network file systems lack the flag. */
	if (renameat2(fd, draft, fd, name, taken ? 0 : RENAME_NOREPLACE) == 0 ||
	    (errno == EINVAL && renameat(fd, draft, fd, name) == 0))
		return 0;
	return errno == EEXIST ? overtaken(change, err)
			       : err_sys(err, "cannot put %s in place", change->path);
}

enum order {
	PARENTS_FIRST,
	PARENTS_LAST,
};

static int each_due(const struct job *job, enum order order,
		    int (*step)(const struct job *job, const struct item *item, struct err *err),
		    struct err *err)
{
	size_t count = job->review->set.change_count;

	for (size_t i = 0; i < count; i++) {
		const struct item *item =
			&job->review->items[order == PARENTS_FIRST ? i : count - 1 - i];

		if (item_is_due(item, job->lifted) && step(job, item, err) < 0)
			return err_result(err);
	}
	return 0;
}

/* Once for each file system, where an fsync() for each file would take minutes. */
static int make_durable(const struct job *job, struct err *err)
{
	AUTO_FREE dev_t *synced = NULL;
	size_t count = 0;

	for (size_t i = 0; i < job->intent.dir_count; i++) {
		AUTO_CLOSE int fd = tree_open_dir(job->review->tree.fd, job->intent.dirs[i].path);
		struct stat st;
		size_t known = 0;

		if (fd < 0 || fstat(fd, &st) < 0)
			continue; /* we have removed it */
		while (known < count && synced[known] != st.st_dev)
			known++;
		if (known < count)
			continue;
		*ARRAY_PUSH(synced, count) = st.st_dev;
		if (syncfs(fd) < 0)
			return err_sys(err, "cannot write the workspace to its disk");
	}
	return 0;
}

static int write_drafts(const void *context, struct err *err)
{
	const struct job *job = context;

	if (intent_unlock_dirs(&job->intent, job->review->tree.fd, err) < 0 ||
	    each_due(job, PARENTS_FIRST, write_draft, err) < 0 ||
	    each_due(job, PARENTS_LAST, finish_draft, err) < 0)
		return err_result(err);
	return make_durable(job, err);
}

static int publish_drafts(const void *context, struct err *err)
{
	const struct job *job = context;

	if (each_due(job, PARENTS_LAST, put_in_place, err) < 0 ||
	    intent_tidy(&job->intent, job->review->tree.fd, err) < 0 ||
	    each_due(job, PARENTS_LAST, finish_host_dir, err) < 0)
		return err_result(err);
	return make_durable(job, err);
}

static int add_dir(struct job *job, struct map *known, const char *path, bool written,
		   struct err *err)
{
	if (map_put(known, path, job))
		return 0;

	AUTO_CLOSE int fd = tree_open_dir(job->review->tree.fd, path);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(err, "cannot open the directory ./%s", path);

	bool locked = written && faccessat(fd, ".", W_OK, AT_EACCESS) < 0;

	/* Found out now, it cannot stop the removals half-way. */
	if (locked && (errno != EACCES || st.st_uid != geteuid()))
		return err_sys(err, "cannot write in the directory ./%s", path);
	*ARRAY_PUSH(job->intent.dirs, job->intent.dir_count) =
		(struct intent_dir){ xstrdup(path), locked ? st.st_mode & ALLPERMS : 0 };
	return 0;
}

static int plan_intent(struct job *job, struct err *err)
{
	AUTO_FREE char *token = random_hex(6);
	struct map known = { 0 };
	int r = 0;

	job->intent.prefix = xasprintf(DRAFT_PREFIX "%s-", token);
	for (size_t i = 0; r == 0 && i < job->review->set.change_count; i++) {
		const struct item *item = &job->review->items[i];
		AUTO_FREE char *dir = tree_parent(item->change->path);

		if (item_is_due(item, job->lifted) && !is_in_draft(item) &&
		    !keeps_dir(item->change))
			r = add_dir(job, &known, dir, true, err);
	}
	/* Even if nothing is left to write, what an interrupted `apply` wrote must be synced. */
	if (r == 0)
		r = add_dir(job, &known, "", false, err);
	map_clear(&known, NULL);
	return r;
}

int write_items(const struct review *review, unsigned lifted, bool *begun, struct err *err)
{
	AUTO(job_free) struct job job = { review, lifted, .resumed = intent_exists(&review->set) };
	const struct change_set *set = &review->set;
	struct err left_for_next_time;

	if (plan_intent(&job, err) < 0 || intent_save(set, &job.intent, err) < 0)
		return err_result(err);
	*begun = confined_run(set->workspace, write_drafts, &job, err) == 0;
	if (*begun && confined_run(set->workspace, publish_drafts, &job, err) == 0) {
		intent_remove(set);
		return 0;
	}
	if (write_recover(set, &left_for_next_time) == 0 && !*begun && !job.resumed)
		intent_remove(set);
	return err_result(err);
}

struct recovery {
	struct intent intent;
	int root_fd;
};

static int tidy(const void *context, struct err *err)
{
	const struct recovery *recovery = context;

	return intent_tidy(&recovery->intent, recovery->root_fd, err);
}

int write_recover(const struct change_set *set, struct err *err)
{
	AUTO(intent_free) struct intent intent = { 0 };
	AUTO_CLOSE int root_fd = open(set->workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (root_fd < 0 || !intent_exists(set))
		return 0;
	if (intent_load(set, &intent, err) < 0)
		return err_result(err);
	return confined_run(set->workspace, tidy, &(struct recovery){ intent, root_fd }, err);
}
