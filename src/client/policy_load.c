#include "client/policy_load.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/path.h"
#include "policy/document.h"

int policy_user_path(char **path, struct err *err)
{
	AUTO_FREE char *dir = NULL;

	if (cordon_dir(DIR_CONFIG, &dir, err) < 0)
		return err_result(err);
	*path = path_join(dir, "policy.yaml");
	return 0;
}

static int add_layer(struct policy *policy, const char *path, struct err *err)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct stat st;

	/* Not stat(): a link that leads nowhere stands for rules that were meant to apply. */
	if (lstat(path, &st) < 0 && (errno == ENOENT || errno == ENOTDIR))
		return 0;
	if (file_read(AT_FDCWD, path, DOCUMENT_SIZE_MAX, &text, err) < 0)
		return err_set(err, err->code, "%s; mend or remove that policy file", err->text);
	return policy_add_file(policy, path, buf_span(&text), err);
}

int policy_load(struct policy *policy, struct err *err)
{
	AUTO_FREE char *user_path = NULL;

	if (add_layer(policy, POLICY_ORGANISATION_PATH, err) < 0 ||
	    policy_user_path(&user_path, err) < 0)
		return err_result(err);
	return add_layer(policy, user_path, err);
}
