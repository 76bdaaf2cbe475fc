#include "client/reviewed.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "view/git.h"

#define GIT_TIMEOUT_MS 120000
#define LISTING_SIZE_MAX (512 * MIB)

/* The user's own ignore rules count, so that the tree is clean when `git status` says so. */
static int add_ignore_file(const struct workspace *workspace, struct jail *jail, struct err *err)
{
	AUTO(strv_free) struct strv settings = { 0 };
	AUTO(strv_free) struct strv own = { 0 };

	if (git_settings_by_origin(workspace, "^core\\.excludesfile$", &settings, &own, err) < 0)
		return err_result(err);

	AUTO_FREE char *file = git_ignore_file(env_get(&own, "core.excludesfile"), workspace->path);

	if (file && file_exists(file))
		jail_mount(jail, JAIL_READ, file, "/ignore");
	strv_add_all(&jail->launch.argv, "-c", "core.excludesFile=/ignore");
	return 0;
}

static int run(struct jail *jail, struct capture *capture, struct err *err)
{
	/* Either would give a commit other contents or parents than its name stands for. */
	strv_add_all(&jail->launch.env, "GIT_NO_REPLACE_OBJECTS=1", "GIT_GRAFT_FILE=/none");
	capture->limit = LISTING_SIZE_MAX;
	capture->deadline_ms = clock_now_ms() + GIT_TIMEOUT_MS;
	if (jail_run(jail, capture, err) < 0)
		return err_result(err);
	return capture_check(capture, "git", err);
}

static int check_status(const struct workspace *workspace, struct err *err)
{
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };

	if (git_jail(workspace, false, &jail, err) < 0 ||
	    add_ignore_file(workspace, &jail, err) < 0)
		return err_result(err);
	strv_add_all(&jail.launch.argv, "-c", "core.untrackedCache=false", "status", "--porcelain",
		     "-z", "--untracked-files=normal", "--ignore-submodules=none");
	if (run(&jail, &capture, err) < 0)
		return err_result(err);
	if (capture.out.len > strlen("XY "))
		return err_set(err, EPERM, "%s is not as committed",
			       buf_text(&capture.out) + strlen("XY "));
	return 0;
}

/* `git status` does not look at a file that is marked assume-unchanged or skip-worktree. */
static int check_marks(const struct workspace *workspace, struct err *err)
{
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };

	if (git_jail(workspace, false, &jail, err) < 0)
		return err_result(err);
	strv_add_all(&jail.launch.argv, "ls-files", "-v", "-z");
	if (run(&jail, &capture, err) < 0)
		return err_result(err);
	for (const char *at = buf_text(&capture.out), *end = at + capture.out.len; at < end;
	     at += strlen(at) + 1) {
		if (strlen(at) < 3 || (*at != 'S' && !islower((unsigned char)*at)))
			continue;

		AUTO_FREE char *path = path_join(workspace->path, at + 2);

		/* A sparse checkout marks the files that it leaves out. */
		if (*at != 'S' || file_exists(path))
			return err_set(err, EPERM, "git has been told to overlook changes to %s",
				       at + 2);
	}
	return 0;
}

static int check_reachable(const struct workspace *workspace, const struct strv *refs,
			   struct err *err)
{
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };

	if (git_jail(workspace, false, &jail, err) < 0)
		return err_result(err);
	strv_add_all(&jail.launch.argv, "for-each-ref", "--count=1", "--contains=HEAD");
	strv_extend(&jail.launch.argv, refs);
	if (run(&jail, &capture, err) < 0)
		return err_result(err);
	return capture.out.len ? 0 : err_set(err, EPERM, "HEAD is not");
}

int reviewed_check(const struct workspace *workspace, const struct strv *refs, struct err *err)
{
	if (!workspace->git_dir)
		return err_set(err, EPERM, "%s is not the top of a git work tree", workspace->path);
	if (check_reachable(workspace, refs, err) < 0 || check_status(workspace, err) < 0)
		return err_result(err);
	return check_marks(workspace, err);
}
