/* One small file for each approval, in the state directory, which no sandbox is given. */
#include "client/trust.h"

#include <sodium.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/codec.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "view/expose.h"

#define TRUST_DIR "trust"
#define TRUST_FORMAT "cordon trust 1\n"
#define APPROVAL_SIZE_MAX (16 * KIB)

static void approval_free(struct approval *approval)
{
	free(approval->workspace);
	free(approval->path);
	free(approval->sha256);
}

void approvals_free(struct approvals *approvals)
{
	for (size_t i = 0; i < approvals->len; i++)
		approval_free(&approvals->items[i]);
	free(approvals->items);
	*approvals = (struct approvals){ 0 };
}

char *trust_path(const char *typed)
{
	AUTO(strv_free) struct strv names = { 0 };
	char *path = *typed == '/' ? NULL : getcwd(NULL, 0);
	bool linkless = true;

	path = path ?: xstrdup(*typed == '/' ? "/" : ".");
	strv_split(&names, typed, "/");
	for (size_t i = 0; i < names.len; i++) {
		if (text_equal(names.items[i], "."))
			continue;

		AUTO_FREE char *before = path;

		linkless &= text_equal(names.items[i], "..");
		path = linkless ? path_parent(before) : path_join(before, names.items[i]);
	}
	return path;
}

bool trust_is_needed(const char *workspace, const char *path)
{
	AUTO_FREE char *top = xstrdup(workspace);
	AUTO_FREE char *outside = view_resolve(&(struct view){ .workspace = top }, path);

	return !outside;
}

char *trust_digest(struct span content)
{
	uint8_t hash[crypto_hash_sha256_BYTES];

	crypto_hash_sha256(hash, content.data ?: (const uint8_t *)"", content.len);
	return text_hex(span_of(hash, sizeof(hash)));
}

static int find_dir(char **dir, struct err *err)
{
	AUTO_FREE char *state = NULL;

	if (cordon_dir(DIR_STATE, &state, err) < 0)
		return err_result(err);
	*dir = path_join(state, TRUST_DIR);
	return 0;
}

static char *approval_path(const char *dir, const char *workspace, const char *path)
{
	AUTO(buf_free) struct buf both = { 0 };

	put_string(&both, workspace);
	put_string(&both, path);

	AUTO_FREE char *name = trust_digest(buf_span(&both));

	return path_join(dir, name);
}

/* Fills a zeroed `approval`, which needs freeing in any case. */
static bool read_approval(const char *dir, const char *file, struct approval *approval)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	struct err ignored;

	if (file_read(AT_FDCWD, file, APPROVAL_SIZE_MAX, &bytes, &ignored) < 0)
		return false;

	struct reader reader = reader_of(buf_span(&bytes));
	struct span format = read_span(&reader, strlen(TRUST_FORMAT));

	approval->workspace = read_string(&reader);
	approval->path = read_string(&reader);
	approval->sha256 = read_string(&reader);

	AUTO_FREE char *expected = approval_path(dir, approval->workspace, approval->path);

	return reader_done(&reader) && span_equal(format, span_of_text(TRUST_FORMAT)) &&
	       text_equal(file, expected);
}

enum trust_state trust_state(const char *workspace, const char *path, struct span content)
{
	AUTO(approval_free) struct approval approval = { 0 };
	AUTO_FREE char *dir = NULL;
	struct err ignored;

	if (find_dir(&dir, &ignored) < 0)
		return TRUST_NONE;

	AUTO_FREE char *file = approval_path(dir, workspace, path);
	AUTO_FREE char *digest = trust_digest(content);

	if (!read_approval(dir, file, &approval))
		return TRUST_NONE;
	return text_equal(approval.sha256, digest) ? TRUST_APPROVED : TRUST_CHANGED;
}

int trust_approve(const char *workspace, const char *path, struct span content, struct err *err)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	AUTO_FREE char *digest = trust_digest(content);
	AUTO_FREE char *dir = NULL;

	if (cordon_subdir(DIR_STATE, TRUST_DIR, &dir, err) < 0)
		return err_result(err);

	AUTO_FREE char *file = approval_path(dir, workspace, path);

	buf_add_text(&bytes, TRUST_FORMAT);
	put_string(&bytes, workspace);
	put_string(&bytes, path);
	put_string(&bytes, digest);
	return file_replace(AT_FDCWD, file, buf_span(&bytes), 0600, err);
}

int trust_revoke(const char *workspace, const char *path, struct err *err)
{
	AUTO_FREE char *dir = NULL;

	if (find_dir(&dir, err) < 0)
		return err_result(err);

	AUTO_FREE char *file = approval_path(dir, workspace, path);

	return unlink(file) < 0 ? err_sys(err, "cannot remove %s", file) : 0;
}

static int compare_paths(const void *a, const void *b)
{
	const struct approval *one = a, *other = b;

	return strcmp(one->path, other->path) ?: strcmp(one->workspace, other->workspace);
}

int trust_list(struct approvals *approvals, struct err *err)
{
	AUTO(strv_free) struct strv names = { 0 };
	AUTO_FREE char *dir = NULL;

	if (find_dir(&dir, err) < 0 ||
	    (dir_list(AT_FDCWD, dir, &names, err) < 0 && err->code != ENOENT))
		return err_result(err);
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *file = path_join(dir, names.items[i]);
		struct approval approval = { 0 };

		if (read_approval(dir, file, &approval))
			*ARRAY_PUSH(approvals->items, approvals->len) = approval;
		else
			approval_free(&approval);
	}
	if (approvals->len)
		qsort(approvals->items, approvals->len, sizeof(struct approval), compare_paths);
	return 0;
}
