#include "apply/head.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

/* A branch's name ends up in shell prompts and command lines. */
#define PLAIN_NAME "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._/+=@#,-"

void head_move_free(struct head_move *move)
{
	free(move->from);
	free(move->tip);
	buf_free(&move->index_info);
}

static const struct bundle_ref *find_ref(const struct bundle *bundle, const char *name)
{
	for (size_t i = 0; i < bundle->ref_count; i++)
		if (text_equal(bundle->refs[i].name, name))
			return &bundle->refs[i];
	return NULL;
}

static bool same(const char *one, const char *other)
{
	return text_equal(one ?: "", other ?: "");
}

static bool is_midway(const struct workspace *repository)
{
	static const char *const marks[] = { "MERGE_HEAD",   "CHERRY_PICK_HEAD", "REVERT_HEAD",
					     "rebase-merge", "rebase-apply",     "BISECT_LOG" };

	for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
		AUTO_FREE char *path = path_join(repository->git_dir, marks[i]);

		if (file_exists(path))
			return true;
	}
	return false;
}

/* A bundle does not say which branch the guest began on, but every checkout rewrites HEAD. */
static bool switched_since(const struct workspace *repository, struct timespec started)
{
	AUTO_FREE char *path = path_join(repository->git_dir, "HEAD");
	struct stat st;

	return stat(path, &st) < 0 || time_compare(st.st_mtim, started) > 0;
}

/* Yields 1 if `to` has all of `from`, else 0. */
static int descends(const struct git *git, const char *from, const char *to, struct err *err)
{
	AUTO_FREE char *yes = NULL;

	if (from && git_ask(git, &yes, err, "merge-base", "--is-ancestor", from, to) < 0)
		return err_result(err);
	return !from || yes;
}

static int check_branch(const struct git *git, const struct bundle *bundle, struct head_move *move,
			struct err *err)
{
	const struct bundle_ref *ref = find_ref(bundle, move->branch);
	const char *name = text_after(move->branch, "refs/heads/");
	AUTO_FREE char *worktree = NULL;
	int forward = descends(git, move->tip, move->to, err);

	if (forward < 0 || (move->switches && move->tip &&
			    git_ask(git, &worktree, err, "for-each-ref", "--format=%(worktreepath)",
				    move->branch) < 0))
		return err_result(err);
	if (!same(move->tip, move->to) && (!ref || !same(move->tip, ref->old_oid)))
		move->obstacle = "the branch has moved on the host";
	else if (!forward)
		move->obstacle = "the branch was rewritten inside, so this is no fast-forward";
	else if (worktree && *worktree)
		move->obstacle = "the branch is checked out in another worktree";
	else if (move->switches && !move->tip &&
		 (name[strspn(name, PLAIN_NAME)] || name[0] == '-' || text_equal(name, "HEAD") ||
		  text_after(name, "refs/")))
		move->obstacle = "the new branch has an unusual name";
	return 0;
}

/* A detached HEAD may be all that holds its commits. */
static int check_detached(const struct git *git, struct head_move *move, struct err *err)
{
	AUTO_FREE char *holder = NULL;
	int forward = descends(git, move->from, move->to, err);

	if (forward != 0)
		return MIN(forward, 0);
	if (git_ask(git, &holder, err, "for-each-ref", "--count=1", "--contains", move->from) < 0)
		return err_result(err);
	if (!holder || !*holder)
		move->obstacle = "the host's detached HEAD has commits that would be left behind";
	return 0;
}

int head_plan(const struct git *git, const struct bundle *bundle, struct timespec started,
	      struct head_move *move, struct err *err)
{
	const struct bundle_ref *head = find_ref(bundle, "HEAD");
	AUTO_FREE char *commit = xasprintf("%s^{commit}", head->new_oid);
	AUTO_FREE char *peeled = NULL;
	AUTO_FREE char *current = NULL;

	move->branch = bundle->branch;
	move->to = head->new_oid;
	if (git_ask(git, &peeled, err, "rev-parse", "-q", "--verify", commit) < 0 ||
	    git_ask(git, &current, err, "symbolic-ref", "-q", "HEAD") < 0 ||
	    git_ask(git, &move->from, err, "rev-parse", "-q", "--verify", "HEAD") < 0 ||
	    (move->branch &&
	     git_ask(git, &move->tip, err, "show-ref", "--hash", "--verify", move->branch) < 0))
		return err_result(err);
	if (!same(peeled, move->to))
		return err_set(err, EBADMSG, "its HEAD is not a commit");
	move->switches = !same(current, move->branch);
	if (!move->switches && same(move->from, move->to))
		return 0;
	if (!same(move->from, head->old_oid))
		move->obstacle = current && !move->switches ? "the branch has moved on the host"
							    : "HEAD has moved on the host";
	else if (move->switches && move->from && switched_since(git->repository, started))
		move->obstacle = "the host has switched branches meanwhile";
	else if (is_midway(git->repository))
		move->obstacle = "the host is in the middle of a merge, rebase or bisection";
	else if (move->branch && check_branch(git, bundle, move, err) < 0)
		return err_result(err);
	return move->obstacle || current ? 0 : check_detached(git, move, err);
}

int head_apply(const struct git *git, const struct head_move *move, const char *reason,
	       struct err *err)
{
	AUTO(git_call_free) struct git_call index = { .input = buf_span(&move->index_info) };
	AUTO(git_call_free) struct git_call call = { 0 };

	/* First, because once HEAD has moved, a new plan would find nothing left to do. */
	if (index.input.len && git_run(git, &index, err, "update-index", "-z", "--index-info") < 0)
		return err_result(err);
	if (git_run(git, &call, err, "update-ref", "-m", reason, "--no-deref",
		    move->branch ?: "HEAD", move->to,
		    (move->branch ? move->tip : move->from) ?: "") < 0)
		return err_result(err);
	if (!move->branch || !move->switches)
		return 0;
	return git_run(git, &call, err, "symbolic-ref", "-m", reason, "HEAD", move->branch);
}
