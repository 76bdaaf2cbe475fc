#include "view/git.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/memo.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"

/* Only an include that names a FIFO takes this long. */
#define SETTINGS_TIMEOUT_MS 30000

/* Mounts a tree read-only, unless it is missing or the jail has it already. */
static void mount_once(struct jail *jail, const char *path)
{
	if (!path || path[0] != '/' || text_equal(path, "/") || !file_exists(path))
		return;
	for (size_t i = 0; i < jail->mount_count; i++)
		if (path_within(path, jail->mounts[i].target))
			return;
	jail_mount(jail, JAIL_READ, path, path);
}

/* Without capabilities, root cannot look into a tree that another account keeps private. */
static void borrow_account(struct jail *jail, const char *dir)
{
	struct stat st;

	if (geteuid() == 0 && dir && stat(dir, &st) == 0 && (~st.st_mode & (S_IROTH | S_IXOTH))) {
		jail->uid = st.st_uid;
		jail->gid = st.st_gid;
	}
}

static int plan_git(const struct workspace *workspace, struct jail *jail, struct err *err)
{
	char *git = program_find_file("git");

	if (!git)
		return err_set(err, ENOENT, "git is not installed; install the package git");
	jail->filter = &filter_tool;
	jail->launch.cwd = workspace->path;
	borrow_account(jail, workspace->common_dir);
	borrow_account(jail, workspace->path);
	jail_add_system(jail);
	strv_take(&jail->launch.argv, git);
	strv_add_all(&jail->launch.env, "PATH=/usr/local/bin:/usr/bin:/bin", "LC_ALL=C",
		     "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "GIT_NO_LAZY_FETCH=1");
	/* Named outright, git neither searches nor heeds core.worktree, nor minds the owner. */
	env_set(&jail->launch.env, "GIT_DIR", workspace->git_dir ?: "/dev/null");
	if (workspace->git_dir)
		env_set(&jail->launch.env, "GIT_WORK_TREE", workspace->path);
	return 0;
}

int git_jail(const struct workspace *workspace, bool writable, struct jail *jail, struct err *err)
{
	static const char *const overrides[] = {
		"core.hooksPath=/dev/null", "core.fsmonitor=false",       "safe.directory=*",
		"protocol.allow=never",     "protocol.file.allow=always", "gc.auto=0",
		"maintenance.auto=false",
	};

	if (plan_git(workspace, jail, err) < 0)
		return err_result(err);
	strv_add_all(&jail->launch.env, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null");
	for (size_t i = 0; i < ARRAY_LEN(overrides); i++)
		strv_add_all(&jail->launch.argv, "-c", overrides[i]);
	mount_once(jail, workspace->path);
	if (workspace->git_dir && writable) {
		jail_mount(jail, JAIL_WRITE, workspace->common_dir, workspace->common_dir);
		if (!path_within(workspace->git_dir, workspace->common_dir))
			jail_mount(jail, JAIL_WRITE, workspace->git_dir, workspace->git_dir);
		/* A bare repository can hold its own linked worktrees. */
		if (path_within(workspace->path, workspace->common_dir))
			jail_mount(jail, JAIL_READ, workspace->path, workspace->path);
	}
	mount_once(jail, workspace->common_dir);
	for (size_t i = 0; i < workspace->alternates.len; i++)
		mount_once(jail, workspace->alternates.items[i]);
	return 0;
}

/* A file of settings is often a link into a collection of them, which its includes name too. */
static void mount_settings_file(struct jail *jail, const char *dir, const char *name)
{
	AUTO_FREE char *path = path_join(dir, name);
	AUTO_FREE char *real = realpath(path, NULL);
	AUTO_FREE char *beside = real && !text_equal(real, path) ? path_parent(real) : NULL;

	mount_once(jail, beside);
	mount_once(jail, path);
}

static int mount_users_settings(struct jail *jail, struct err *err)
{
	static const char *const variables[] = { "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL",
						 "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM" };
	AUTO_FREE char *home = NULL;

	if (home_dir(&home, err) < 0)
		return err_result(err);

	AUTO_FREE char *real_home = realpath(home, NULL);

	env_set(&jail->launch.env, "HOME", home);
	mount_once(jail, "/etc");
	mount_once(jail, real_home);
	mount_once(jail, home);
	mount_settings_file(jail, home, ".gitconfig");
	mount_settings_file(jail, home, ".config/git/config");
	for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
		const char *value = getenv(variables[i]);

		if (value)
			env_set(&jail->launch.env, variables[i], value);
		if (value && value[0] == '/')
			mount_settings_file(jail, "", value);
	}
	return 0;
}

/* Each setting is "SCOPE\0KEY\nVALUE\0", or "SCOPE\0KEY\0" for a bare key, which means true. */
static void parse_settings(struct buf *out, const char *unwanted, struct strv *settings,
			   struct strv *users_own)
{
	char *at = buf_text(out), *end = at + out->len;

	while (at < end) {
		const char *scope = at;
		char *key = at + strlen(scope) + 1;

		if (key >= end)
			break;
		at = key + strlen(key) + 1;

		char *value = key;

		if (unwanted && text_after(key, unwanted))
			continue;
		strsep(&value, "\n");
		env_set(settings, key, value ?: "true");
		if (text_equal(scope, "global") || text_equal(scope, "system"))
			env_set(users_own, key, value ?: "true");
	}
}

int git_settings_jail(const struct workspace *workspace, struct jail *jail, struct err *err)
{
	struct stat st;

	/* Without capabilities, root could not enter another account's private tree. */
	if (geteuid() == 0 && stat(workspace->path, &st) == 0 && !(st.st_mode & S_IXOTH)) {
		jail->uid = st.st_uid;
		jail->gid = st.st_gid;
	}
	if (plan_git(workspace, jail, err) < 0 || mount_users_settings(jail, err) < 0)
		return err_result(err);
	mount_once(jail, workspace->common_dir);
	mount_once(jail, workspace->path);
	return 0;
}

/* Every file that git reads settings from, unless one of them includes another. */
static void depend_on_settings(const struct workspace *workspace, const struct launch *git,
			       struct memo *memo)
{
	static const char *const variables[] = { "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM" };
	const char *home = env_get(&git->env, "HOME");

	memo_begin(memo, git);
	memo_depend(memo, "/etc", "gitconfig");
	memo_depend(memo, "/usr/local/etc", "gitconfig");
	memo_depend(memo, home, ".gitconfig");
	memo_depend(memo, home, ".config/git/config");
	memo_depend(memo, env_get(&git->env, "XDG_CONFIG_HOME") ?: home, "git/config");
	for (size_t i = 0; i < ARRAY_LEN(variables); i++)
		if (env_get(&git->env, variables[i]))
			memo_depend(memo, workspace->path, env_get(&git->env, variables[i]));
	if (!workspace->git_dir)
		return;
	memo_depend(memo, workspace->common_dir, "config");
	memo_depend(memo, workspace->git_dir, "config.worktree");
}

static int plan_query(const struct workspace *workspace, const char *keys, struct jail *jail,
		      struct err *err)
{
	if (git_settings_jail(workspace, jail, err) < 0)
		return err_result(err);
	strv_add_all(&jail->launch.argv, "config", "--null", "--show-scope", "--get-regexp", keys);
	return 0;
}

static int run_query(const struct jail *jail, struct capture *capture, struct err *err)
{
	capture->deadline_ms = clock_now_ms() + SETTINGS_TIMEOUT_MS;
	if (jail_run(jail, capture, err) < 0)
		return err_result(err);
	/* Status 1 says that no key matched. */
	return capture->status == 1 ? 0 : capture_check(capture, "git config", err);
}

int git_settings_by_origin(const struct workspace *workspace, const char *keys,
			   struct strv *settings, struct strv *users_own, struct err *err)
{
	static const char include[] = "\0include";
	AUTO_FREE char *with_includes = xasprintf("%s|^include(if)?\\.", keys);
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };
	AUTO(memo_free) struct memo memo = { 0 };

	if (plan_query(workspace, with_includes, &jail, err) < 0)
		return err_result(err);
	depend_on_settings(workspace, &jail.launch, &memo);
	if (!memo_recall(&memo, &capture.out)) {
		if (run_query(&jail, &capture, err) < 0)
			return err_result(err);
		if (!memmem(buf_text(&capture.out), capture.out.len, include, sizeof(include) - 1))
			memo_keep(&memo, buf_span(&capture.out));
	}
	parse_settings(&capture.out, "include", settings, users_own);
	return 0;
}

int git_settings(const struct workspace *workspace, const char *keys, struct strv *settings,
		 struct err *err)
{
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };
	AUTO(strv_free) struct strv users_own = { 0 };

	if (plan_query(workspace, keys, &jail, err) < 0 || run_query(&jail, &capture, err) < 0)
		return err_result(err);
	parse_settings(&capture.out, NULL, settings, &users_own);
	return 0;
}

char *git_setting_path(const char *value, const char *dir)
{
	AUTO_FREE char *home = NULL;
	struct err ignored;

	if (text_after(value, "~/"))
		return home_dir(&home, &ignored) < 0 ? NULL : path_join(home, value + 2);
	if (!*value)
		return NULL;
	return value[0] == '/' ? xstrdup(value) : path_join(dir, value);
}

char *git_ignore_file(const char *setting, const char *dir)
{
	const char *config_home = getenv("XDG_CONFIG_HOME");

	if (!setting && config_home && config_home[0] == '/')
		return path_join(config_home, "git/ignore");
	return git_setting_path(setting ?: "~/.config/git/ignore", dir);
}
