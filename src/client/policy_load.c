#include "client/policy_load.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/path.h"
#include "engine/cpu.h"
#include "policy/layers.h"
#include "view/places.h"
#include "view/workspace.h"

#define DEFAULT_CPUS_MAX 4

void policy_request_free(struct policy_request *request)
{
	strv_free(&request->files);
	strv_free(&request->profiles);
	strv_free(&request->flags);
}

int policy_user_path(char **path, struct err *err)
{
	AUTO_FREE char *dir = NULL;

	if (cordon_dir(DIR_CONFIG, &dir, err) < 0)
		return err_result(err);
	*path = path_join(dir, "policy.yaml");
	return 0;
}

static int add_file(struct policy *policy, const char *path, unsigned flags, struct err *err)
{
	AUTO(buf_free) struct buf text = { 0 };

	if (file_read(AT_FDCWD, path, DOCUMENT_SIZE_MAX, &text, err) < 0)
		return err_set(err, err->code, "%s; mend or remove that policy file", err->text);
	return policy_add_file(policy, path, buf_span(&text), flags, err);
}

static int add_if_present(struct policy *policy, const char *path, unsigned flags, struct err *err)
{
	struct stat st;

	/* Not stat(): a link that leads nowhere stands for rules that were meant to apply. */
	if (lstat(path, &st) < 0 && (errno == ENOENT || errno == ENOTDIR))
		return 0;
	return add_file(policy, path, flags, err);
}

int policy_load(struct policy *policy, struct err *err)
{
	AUTO_FREE char *user_path = NULL;
	AUTO_FREE char *cpus = xasprintf("%u", (unsigned)MIN(cpu_count(), DEFAULT_CPUS_MAX));

	policy_set_host(policy, &(struct policy_host){ .resolve = path_resolve });
	policy_set_default(policy, "cpus", cpus);
	if (add_if_present(policy, POLICY_ORGANISATION_PATH, FILE_MAY_BOUND, err) < 0 ||
	    policy_user_path(&user_path, err) < 0)
		return err_result(err);
	return add_if_present(policy, user_path, FILE_MAY_BOUND, err);
}

static int add_flag(struct policy *policy, const char *typed, struct err *err)
{
	AUTO_FREE char *flag = xstrndup(typed, strcspn(typed, "="));
	const char *text = typed + strlen(flag) + (typed[strlen(flag)] == '=');
	const struct policy_key *key = policy_key_of_flag(flag);
	AUTO_FREE char *cwd = key && key->type->is_path && *text != '/' ? getcwd(NULL, 0) : NULL;
	AUTO_FREE char *whole = path_join(cwd ?: "", text);

	return policy_add_flag(policy, flag, whole, err);
}

int policy_settle(const struct policy_request *request, struct policy *policy, struct err *err)
{
	AUTO(workspace_free) struct workspace workspace = { 0 };

	policy_init(policy);
	if (provenance_is_harness(request->provenance))
		policy_set_default(policy, "lifetime", "8h");
	if (workspace_find(request->workspace, &workspace, NULL, err) < 0 ||
	    policy_load(policy, err) < 0)
		return err_result(err);

	AUTO_FREE char *project = path_join(workspace.path, POLICY_PROJECT_NAME);

	for (size_t i = 0; i < request->files.len; i++) {
		AUTO_FREE char *real = realpath(request->files.items[i], NULL);

		if (add_file(policy, request->files.items[i],
			     real && path_within(real, workspace.path) ? FILE_UNTRUSTED : 0,
			     err) < 0)
			return err_result(err);
	}
	if (add_if_present(policy, project, FILE_UNTRUSTED, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < request->profiles.len; i++)
		if (policy_add_profile(policy, request->profiles.items[i], err) < 0)
			return err_result(err);
	for (size_t i = 0; i < request->flags.len; i++)
		if (add_flag(policy, request->flags.items[i], err) < 0)
			return err_result(err);
	return policy_finish(policy, request->provenance, err);
}
