#include "apply/git.h"

#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"
#include "view/git.h"
#include "wire/change_check.h"

#define MEMORY_LIMIT (2 * GIB)
#define OUTPUT_LIMIT (256 * MIB)
#define SCRATCH_PREFIX "scratch-"
/* Longer than it takes to make and lock one. */
#define SCRATCH_GRACE_S 60

void git_call_free(struct git_call *call)
{
	buf_free(&call->out);
}

static void add_quarantine(const struct git *git, struct jail *jail)
{
	AUTO_FREE char *objects = path_join(git->repository->common_dir, "objects");

	jail_mount(jail, JAIL_WRITE, git->quarantine->git_dir, GIT_QUARANTINE);
	/* Through a link, because the variable is a list and the path may hold its separator. */
	jail_mount(jail, JAIL_SYMLINK, objects, "/host-objects");
	strv_add_all(&jail->launch.env, "GIT_OBJECT_DIRECTORY=" GIT_QUARANTINE "/objects",
		     "GIT_INDEX_FILE=" GIT_QUARANTINE "/index",
		     "GIT_ALTERNATE_OBJECT_DIRECTORIES=/host-objects");
}

/* git reads a guest's objects while it may write here, and these are what the host would run. */
static void protect_orders(const struct workspace *repository, struct jail *jail)
{
	static const char *const names[] = { "config", "hooks", "modules" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		AUTO_FREE char *path = path_join(repository->common_dir, names[i]);
		struct stat st;

		if (lstat(path, &st) == 0 && !S_ISLNK(st.st_mode))
			jail_mount(jail, JAIL_READ, path, path);
	}
}

static int plan_jail(const struct git *git, struct jail *jail, struct err *err)
{
	struct stat st;

	if (git_jail(git->repository, git->writable, jail, err) < 0)
		return err_result(err);
	if (git->writable)
		protect_orders(git->repository, jail);
	if (git->quarantine)
		add_quarantine(git, jail);
	if (geteuid() == 0 && stat(git->repository->common_dir, &st) == 0) {
		jail->uid = st.st_uid;
		jail->gid = st.st_gid;
	}
	if (git->outlives_us)
		jail->launch.outlives = true;
	jail->memory_limit = MEMORY_LIMIT;
	jail->file_size_limit = GIT_FILE_SIZE_LIMIT;
	strv_add_all(&jail->launch.env, "GIT_NO_REPLACE_OBJECTS=1", "GIT_LITERAL_PATHSPECS=1",
		     "GIT_COMMITTER_NAME=Cordon", "GIT_COMMITTER_EMAIL=cordon@localhost");
	return 0;
}

int git_run_array(const struct git *git, struct git_call *call, struct err *err,
		  const char *const *args)
{
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO(capture_free) struct capture capture = { OUTPUT_LIMIT, git->deadline_ms };
	AUTO_FREE char *name = xasprintf("git %s", args[text_equal(args[0], "-c") ? 2 : 0]);
	AUTO_CLOSE int input_fd = memory_file(call->input);

	if (input_fd < 0)
		return err_sys(err, "cannot run %s", name);
	if (plan_jail(git, &jail, err) < 0)
		return err_result(err);
	strv_add_array(&jail.launch.argv, args);
	launch_pass_fd(&jail.launch, call->input_fd ? *call->input_fd : input_fd, STDIN_FILENO);
	if (jail_run(&jail, &capture, err) < 0)
		return err_result(err);
	call->status = capture.status;
	buf_free(&call->out);
	call->out = capture.out;
	capture.out = (struct buf){ 0 };
	/* git gives up with 128 at most. More is a signal, which answers nothing. */
	return call->may_decline && call->status <= 128 ? 0 : capture_check(&capture, name, err);
}

int git_ask_array(const struct git *git, char **answer, struct err *err, const char *const *args)
{
	AUTO(git_call_free) struct git_call call = { .may_decline = true };

	if (git_run_array(git, &call, err, args) < 0)
		return err_result(err);

	const char *text = buf_text(&call.out);

	*answer = call.status == 0 ? xstrndup(text, strcspn(text, "\n")) : NULL;
	return 0;
}

char *git_next_field(struct span *rest, char end)
{
	const char *start = (const char *)rest->data;
	size_t len = 0;

	if (rest->len == 0)
		return NULL;
	while (len < rest->len && start[len] && start[len] != end)
		len++;

	size_t used = MIN(len + 1, rest->len);

	*rest = span_of(start + used, rest->len - used);
	return xstrndup(start, len);
}

int git_next_change(struct span *rest, struct git_change *change, struct err *err)
{
	AUTO_FREE char *fields = git_next_field(rest, '\0');

	change->path = git_next_field(rest, '\0');
	if (!change->path || sscanf(fields, ":%6[0-7] %6[0-7] %*[0-9a-f] %64[0-9a-f]",
				    change->old_mode, change->new_mode, change->new_oid) != 3)
		return err_set(err, EBADMSG, "git's list of changed paths is malformed");

	const char *fault = change_path_fault(change->path);

	return fault ? err_set(err, EBADMSG, "they hold %.200s: %s", change->path, fault) : 0;
}

int owner_follow(int fd, const struct stat *like)
{
	if (!like || geteuid() != 0 ||
	    fchownat(fd, "", like->st_uid, like->st_gid, AT_EMPTY_PATH) == 0)
		return 0;
	/* A file system without owners, or root of a user namespace that lacks this one. */
	return errno == EPERM || errno == EINVAL ? 0 : -1;
}

/* A directory for a NULL `text`. Yields its descriptor. */
static int make_entry(int dir_fd, const char *path, const char *text, const struct stat *owner)
{
	AUTO_CLOSE int fd = -1;

	if (text)
		fd = open_beneath(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL, 0664);
	else if (mkdirat(dir_fd, path, 0775) == 0)
		fd = open_beneath(dir_fd, path, O_RDONLY | O_DIRECTORY, 0);
	if (fd < 0 || (text && write_all(fd, text, strlen(text)) < 0) ||
	    owner_follow(fd, owner) < 0)
		return -1;
	return fd_take(&fd);
}

int git_dir_make(int dir_fd, const char *name, const struct git_init *init, struct err *err)
{
	AUTO_FREE char *config = xasprintf(
		"[core]\n\trepositoryformatversion = %d\n\tfilemode = true\n"
		"\tbare = false\n\tlogallrefupdates = true\n%s",
		init->sha256, init->sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "");
	/* gitrepository-layout(5) */
	const char *const entries[][2] = {
		{ "objects" },
		{ "objects/pack" },
		{ "refs" },
		{ "config", config },
		{ "HEAD", "ref: refs/heads/main\n" },
	};
	AUTO_CLOSE int git_fd = make_entry(dir_fd, name, NULL, NULL);

	for (size_t i = 0; git_fd >= 0 && i < ARRAY_LEN(entries); i++) {
		AUTO_CLOSE int fd = make_entry(git_fd, entries[i][0], entries[i][1], init->owner);

		if (fd < 0)
			return err_sys(err, "cannot make a repository");
	}
	if (git_fd < 0 || owner_follow(git_fd, init->owner) < 0)
		return err_sys(err, "cannot make a repository");
	return 0;
}

static void remove_abandoned(const char *set_dir)
{
	AUTO(strv_free) struct strv names = { 0 };
	struct err ignored;
	struct stat st;

	if (dir_list(AT_FDCWD, set_dir, &names, &ignored) < 0)
		return;
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *path = path_join(set_dir, names.items[i]);
		AUTO_FREE char *git_dir = path_join(path, ".git");

		if (!text_after(names.items[i], SCRATCH_PREFIX) || stat(path, &st) < 0 ||
		    time(NULL) - st.st_mtime < SCRATCH_GRACE_S)
			continue;

		AUTO_CLOSE int fd = open(git_dir, O_RDONLY | O_CLOEXEC);

		if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
			(void)!tree_remove(AT_FDCWD, path, &ignored);
	}
}

int scratch_make(const char *set_dir, const struct git_init *init, struct scratch *scratch,
		 struct err *err)
{
	AUTO_FREE char *suffix = random_hex(6);
	struct workspace *repository = &scratch->repository;

	remove_abandoned(set_dir);
	scratch->fd = -1;
	repository->path = xasprintf("%s/" SCRATCH_PREFIX "%s", set_dir, suffix);
	repository->git_dir = path_join(repository->path, ".git");
	repository->common_dir = xstrdup(repository->git_dir);
	if (mkdir(repository->path, 0700) < 0)
		return err_sys(err, "cannot make %s", repository->path);

	AUTO_CLOSE int fd = open(repository->path, O_PATH | O_CLOEXEC);

	if (git_dir_make(fd, ".git", init, err) < 0)
		return err_wrap(err, "%s", repository->path);
	scratch->fd = open_beneath(fd, ".git", O_RDONLY | O_DIRECTORY, 0);
	if (scratch->fd < 0 || flock(scratch->fd, LOCK_SH) < 0)
		return err_sys(err, "cannot open %s", repository->git_dir);
	return 0;
}

void scratch_remove(struct scratch *scratch)
{
	struct err ignored;

	if (!scratch->repository.path)
		return;
	(void)!tree_remove(AT_FDCWD, scratch->repository.path, &ignored);
	fd_close(&scratch->fd);
	workspace_free(&scratch->repository);
}
