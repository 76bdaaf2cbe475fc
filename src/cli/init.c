/* cordon init: a commented policy file to start from. */
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/say.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/options.h"
#include "client/policy_load.h"
#include "policy/shipped.h"
#include "view/workspace.h"

static int project_path(const char *given, char **path, struct err *err)
{
	AUTO(workspace_free) struct workspace workspace = { 0 };

	if (workspace_find(given, &workspace, NULL, err) < 0)
		return err_result(err);
	*path = path_join(workspace.path, POLICY_PROJECT_NAME);
	return 0;
}

static int create(const char *path, const char *text, struct err *err)
{
	AUTO_FREE char *dir = path_parent(path);

	if (dir_make_all(AT_FDCWD, dir, 0700, err) < 0)
		return err_result(err);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0 && errno == EEXIST)
		return err_set(err, EEXIST, "%s exists already; edit it, or remove it first", path);
	if (fd >= 0 && write_all(fd, text, strlen(text)) == 0)
		return 0;
	err_describe_errno(err, "cannot write %s", path);
	if (fd >= 0)
		unlink(path);
	return err_result(err);
}

int command_init(char *const *args, struct err *err)
{
	AUTO(strv_free) struct strv none = { 0 };
	AUTO_FREE char *path = NULL;
	const char *given = NULL;
	bool user = false, json = false;
	const struct option_spec options[] = {
		{ "user", NULL, "your own policy, for every project", .flag = &user },
		{ "workspace", "DIR", "default: the enclosing git work tree, else this directory",
		  .value = &given },
		{ "json", NULL, "one JSON object", .flag = &json },
	};
	const struct command_spec spec = {
		.name = "init",
		.usage = "[OPTIONS]",
		.about =
			"Writes a cordon.yaml whose settings are all commented out. Overwrites nothing.",
		.examples = "cordon init\n"
			    "cordon init --user",
		.options = options,
		.option_count = ARRAY_LEN(options),
	};
	int r = options_parse(&spec, args, &none, err);

	if (r != OPTIONS_PARSED)
		return MIN(r, 0);
	if (user && given)
		return err_set(err, EINVAL, "give either --user or --workspace");
	if ((user ? policy_user_path(&path, err) : project_path(given, &path, err)) < 0 ||
	    create(path, user ? policy_starter_user : policy_starter_project, err) < 0)
		return err_result(err);
	if (!json) {
		say("wrote %s; next: edit it, then cordon policy check", path);
		return 0;
	}

	AUTO_JSON json_t *object = json_object();

	json_set_text(object, "file", path);
	return json_write_line(STDOUT_FILENO, object, err);
}
