/* Sending what was committed inside: for each repository, the refs that moved and a pack. */
#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/courier/git.h"
#include "wire/change_check.h"

#define REF_OVERHEAD 140 /* in a record, beside its name: three lengths and two object IDs */
#define REF_BYTES_MAX (RECORD_BODY_MAX - 16 * KIB) /* less the path, HEAD and the branch */

/* How a repository stood when the host last heard of it. */
struct known {
	struct buf fingerprint;
	struct map origins; /* ref: where it was when a replayed set began; "" for nowhere */
	bool held;          /* the host has a bundle for it */
	unsigned round;
};

/* A repository's refs, in one layer. */
struct refs {
	struct buf text;
	struct map oids;    /* by name, into the text */
	const char *branch; /* NULL if HEAD is detached, or has no commit yet */
};

struct survey {
	struct courier *courier;
	const char *name; /* of the work tree */
	struct repo repo;
	struct known *known;
	bool linked; /* another work tree of the repository has been sent, with all its branches */
	struct refs inside, host;
	struct bundle bundle;
	size_t ref_bytes;
	size_t refs_left; /* behind, for want of room */
};

static void refs_free(struct refs *refs)
{
	buf_free(&refs->text);
	map_clear(&refs->oids, NULL);
}

static void survey_free(struct survey *survey)
{
	repo_free(&survey->repo);
	refs_free(&survey->inside);
	refs_free(&survey->host);
	bundle_free(&survey->bundle);
}

static void known_free(void *value)
{
	struct known *known = value;

	buf_free(&known->fingerprint);
	map_clear(&known->origins, free);
	free(known);
}

static struct known *known_for(struct courier *courier, const char *name)
{
	if (!map_get(&courier->repos, name))
		map_put(&courier->repos, name, xcalloc(1, sizeof(struct known)));
	return map_get(&courier->repos, name);
}

/* Takes a line that is an object ID, a space or, for the current branch, a star, and a name. */
static void add_line(struct refs *refs, char *line)
{
	char *mark = line + strcspn(line, " *");

	if (!*mark)
		return;
	if (*mark == '*') {
		refs->branch = mark + 1;
		map_put(&refs->oids, "HEAD", line);
	}
	*mark = '\0';
	map_put(&refs->oids, mark + 1, line);
}

/*
 * Neither call looks at an object, as show-ref would: the host may have made commits meanwhile
 * whose refs can be seen here while their objects cannot.
 */
static int read_refs(const struct courier *courier, const struct git_dirs *dirs, struct refs *refs,
		     struct err *err)
{
	struct git_call call = { dirs, .one_is_none = true };
	AUTO(buf_free) struct buf detached = { 0 };

	if (!dirs->own)
		return 0;
	if (git_run(courier, &call,
		    GIT_ARGS("for-each-ref", "--format=%(objectname)%(HEAD)%(refname)"),
		    &refs->text, err) < 0)
		return err_result(err);
	if (!strchr(buf_text(&refs->text), '*') &&
	    git_run(courier, &call, GIT_ARGS("rev-parse", "-q", "--verify", "HEAD"), &detached,
		    err) < 0)
		return err_result(err);
	if (detached.len)
		buf_printf(&refs->text, "%s HEAD", text_trim(buf_text(&detached)));
	for (char *rest = buf_text(&refs->text); rest;)
		add_line(refs, strsep(&rest, "\n"));
	return 0;
}

static bool same_text(const char *a, const char *b)
{
	return text_equal(a ?: "", b ?: "");
}

static bool has_moved(const struct survey *survey, const char *ref)
{
	const char *oid = map_get(&survey->inside.oids, ref);

	return oid && !same_text(oid, map_get(&survey->host.oids, ref));
}

static void add_ref(struct survey *survey, const char *ref, const char *oid)
{
	const char *old = map_get(&survey->known->origins, ref) ?: map_get(&survey->host.oids, ref);

	bundle_add_ref(&survey->bundle, ref, oid, old && *old ? old : NULL);
}

static void add_other_ref(const char *ref, void *oid, void *context)
{
	struct survey *survey = context;

	if (ref_name_fault(ref) || !has_moved(survey, ref) || same_text(ref, survey->inside.branch))
		return;
	survey->ref_bytes += strlen(ref) + REF_OVERHEAD;
	if (survey->bundle.ref_count + 1 < BUNDLE_REFS_MAX && survey->ref_bytes < REF_BYTES_MAX)
		add_ref(survey, ref, oid);
	else if (survey->refs_left++ == 0)
		courier_notice(survey->courier,
			       "too many refs moved in %s: %s and those after it stay behind",
			       survey->repo.work_tree, ref);
}

/* Leaves the bundle without refs if nothing has moved. */
static void gather_refs(struct survey *survey)
{
	struct bundle *bundle = &survey->bundle;
	const char *head = map_get(&survey->inside.oids, "HEAD");
	const char *branch = survey->inside.branch;

	/* A worktree that was added inside has no place on the host, and its branch has been sent.
	 */
	if (survey->linked && !survey->repo.host.own && branch)
		return;
	bundle->repository = xstrdup(survey->name);
	bundle->branch = branch ? xstrdup(branch) : NULL;
	if (branch && has_moved(survey, branch))
		add_ref(survey, branch, head);
	if (!survey->linked)
		map_each(&survey->inside.oids, add_other_ref, survey);
	if (bundle->ref_count == 0 && !has_moved(survey, "HEAD") &&
	    (!head || same_text(branch, survey->host.branch)))
		return;
	/* On a branch that has no commit yet, HEAD counts as not having moved. */
	add_ref(survey, "HEAD",
		head ?: map_get(&survey->host.oids, "HEAD") ?: bundle->refs[0].new_oid);
}

static void exclude(const char *ref, void *oid, void *tips)
{
	buf_printf(tips, "^%s\n", (const char *)oid);
}

static int list_objects(const struct survey *survey, struct buf *objects, struct err *err)
{
	AUTO(buf_free) struct buf tips = { 0 };

	for (size_t i = 0; i < survey->bundle.ref_count; i++)
		buf_printf(&tips, "%s\n", survey->bundle.refs[i].new_oid);
	map_each(&survey->host.oids, exclude, &tips);
	return git_run(survey->courier,
		       &(struct git_call){ &survey->repo.inside, .input = buf_span(&tips) },
		       GIT_ARGS("rev-list", "--objects", "--ignore-missing", "--stdin"), objects,
		       err);
}

static int send_bundle(struct survey *survey, struct err *err)
{
	struct record_stream *stream = &survey->courier->stream;
	AUTO(buf_free) struct buf objects = { 0 };
	int r = 0;

	if (list_objects(survey, &objects, err) < 0)
		return err_result(err);
	record_send(stream, &(struct record){ .type = RECORD_BUNDLE, .bundle = survey->bundle });
	/* The search for deltas is slow when emulated, and the pack has not far to go. */
	if (objects.len)
		r = git_send(
			survey->courier,
			&(struct git_call){ &survey->repo.inside, .input = buf_span(&objects) },
			GIT_ARGS("pack-objects", "-q", "--stdout", "--window=0", "--compression=1"),
			err);
	record_send(stream, &(struct record){ .type = r < 0 ? RECORD_CANCEL : RECORD_END });
	survey->known->held |= r == 0;
	return r;
}

static void withdraw(struct courier *courier, const char *name, struct known *known)
{
	if (known->held)
		record_send(&courier->stream,
			    &(struct record){ .type = RECORD_FORGET_BUNDLE, .path = (char *)name });
	known->held = false;
	buf_clear(&known->fingerprint);
}

static int send_news(struct survey *survey, struct err *err)
{
	struct courier *courier = survey->courier;

	if (read_refs(courier, &survey->repo.inside, &survey->inside, err) < 0 ||
	    read_refs(courier, &survey->repo.host, &survey->host, err) < 0)
		return err_result(err);
	gather_refs(survey);
	if (!survey->linked && has_moved(survey, "refs/stash"))
		courier_notice(courier,
			       "what `git stash` holds in %s does not come back; commits do",
			       survey->repo.work_tree);
	if (survey->bundle.ref_count)
		return send_bundle(survey, err);
	withdraw(courier, survey->name, survey->known);
	return 0;
}

static void list_submodules(const struct survey *survey, struct strv *names)
{
	AUTO_FREE char *file = path_join(survey->repo.work_tree, ".gitmodules");
	AUTO(buf_free) struct buf out = { 0 };
	struct err err;

	if (git_run(survey->courier, &(struct git_call){ .one_is_none = true },
		    GIT_ARGS("config", "-z", "-f", file, "--get-regexp", "^submodule\\..*\\.path$"),
		    &out, &err) < 0) {
		courier_notice(survey->courier, "cannot look for commits in submodules: %s",
			       err.text);
		courier_miss(survey->courier, false);
	}
	/* Each is a key, a newline, a value and a NUL. */
	for (const char *at = buf_text(&out); at < (char *)out.data + out.len; at += strlen(at) + 1)
		if (strchr(at, '\n') && path_is_plain(strchr(at, '\n') + 1))
			strv_take(names, path_join(survey->name, strchr(at, '\n') + 1));
}

/* `commons` are the repositories that this round has come upon. */
static void visit(struct courier *courier, const char *name, struct map *commons)
{
	AUTO(survey_free) struct survey survey = { .courier = courier, .name = name };
	AUTO(buf_free) struct buf fingerprint = { 0 };
	struct known *known = map_get(&courier->repos, name);
	struct err err;

	if ((known && known->round == courier->round) || (*name && change_path_fault(name)) ||
	    !repo_find(courier, name, &survey.repo))
		return;
	known = survey.known = known_for(courier, name);
	known->round = courier->round;
	survey.linked = map_put(commons, survey.repo.inside.common, known) &&
			!text_equal(survey.repo.inside.own, survey.repo.inside.common);
	if (repo_touched_submodules(courier, &survey.repo))
		list_submodules(&survey, &courier->work_trees);
	repo_list_worktrees(courier, &survey.repo, &courier->work_trees);
	repo_fingerprint(courier, &survey.repo, &fingerprint);
	if (span_equal(buf_span(&fingerprint), buf_span(&known->fingerprint)))
		return;
	if (!courier->silent && send_news(&survey, &err) < 0) {
		courier_notice(courier, "cannot send the commits in %s: %s", survey.repo.work_tree,
			       err.text);
		courier_miss(courier, false);
		return;
	}
	buf_clear(&known->fingerprint);
	buf_add(&known->fingerprint, fingerprint.data, fingerprint.len);
}

static void withdraw_if_gone(const char *name, void *value, void *context)
{
	struct courier *courier = context;
	struct known *known = value;

	if (known->round != courier->round)
		withdraw(courier, name, known);
}

static void list_known(const char *name, void *known, void *names)
{
	strv_add(names, name);
}

void commits_send(struct courier *courier)
{
	struct map commons = { 0 };

	/* A submodule keeps its commits even once .gitmodules no longer names it. */
	map_each(&courier->repos, list_known, &courier->work_trees);
	visit(courier, "", &commons);
	/* The list grows meanwhile. */
	for (size_t i = 0; i < courier->work_trees.len; i++)
		visit(courier, courier->work_trees.items[i], &commons);
	map_each(&courier->repos, withdraw_if_gone, courier);
	map_clear(&commons, NULL);
}

void commits_remember(struct courier *courier, const struct bundle *bundle)
{
	struct known *known = known_for(courier, bundle->repository);

	known->held = true;
	for (size_t i = 0; i < bundle->ref_count; i++)
		free(map_put(&known->origins, bundle->refs[i].name,
			     xstrdup(bundle->refs[i].old_oid ?: "")));
}

void commits_free(struct courier *courier)
{
	map_clear(&courier->repos, known_free);
}
