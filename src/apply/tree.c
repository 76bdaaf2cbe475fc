/* Reads the workspace, which may hold what an earlier guest wrote. No link is followed. */
#include "apply/tree.h"

#include <dirent.h>
#include <limits.h>
#include <unistd.h>

#include "apply/git.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "view/git.h"

#define SETTINGS                                                                                   \
	"^(core\\.(hookspath|fsmonitor|excludesfile)|include\\.path|includeif\\..*\\.path)$"
#define SETTINGS_TIMEOUT_MS 30000

static void repository_free(void *pointer)
{
	struct repository *repository = pointer;

	if (!repository)
		return;
	for (size_t i = 0; i < repository->setting_count; i++) {
		free(repository->settings[i].origin);
		free(repository->settings[i].key);
		free(repository->settings[i].value);
	}
	free(repository->settings);
	free(repository->fault);
	globs_free(&repository->excludes);
	map_clear(&repository->tracked, NULL);
	workspace_free(&repository->at);
	free(repository);
}

void tree_free(struct tree *tree)
{
	if (!tree->set)
		return;
	fd_close(&tree->fd);
	map_clear(&tree->repositories, repository_free);
	repository_free(tree->enclosing);
	strv_free(&tree->links);
	strv_free(&tree->heads);
	*tree = (struct tree){ 0 };
}

char *tree_parent(const char *path)
{
	const char *slash = strrchr(path, '/');

	return xstrndup(path, slash ? (size_t)(slash - path) : 0);
}

int tree_open_dir(int root_fd, const char *path)
{
	return open_beneath(root_fd, *path ? path : ".", O_RDONLY | O_DIRECTORY, 0);
}

mode_t tree_type(const struct tree *tree, const char *path)
{
	AUTO_CLOSE int fd = open_beneath(tree->fd, *path ? path : ".", O_PATH | O_NOFOLLOW, 0);
	struct stat st;

	return fd >= 0 && fstat(fd, &st) == 0 ? st.st_mode & S_IFMT : 0;
}

char *tree_read_link(const struct tree *tree, const char *path)
{
	AUTO_CLOSE int fd = open_beneath(tree->fd, path, O_PATH | O_NOFOLLOW, 0);
	char text[PATH_MAX];
	ssize_t len = fd < 0 ? -1 : readlinkat(fd, "", text, sizeof(text));

	return len < 0 ? NULL : xstrndup(text, (size_t)len);
}

int tree_read(const struct tree *tree, const char *path, size_t limit, struct buf *out)
{
	AUTO_FREE char *link = tree_read_link(tree, path);

	if (link) {
		buf_add_text(out, link);
		return 0;
	}
	if (tree_type(tree, path) != S_IFREG) {
		errno = ENOENT;
		return -1;
	}

	AUTO_CLOSE int fd = open_beneath(tree->fd, path, O_RDONLY | O_NONBLOCK, 0);

	return fd < 0 ? -1 : read_to_end(fd, limit, out);
}

/* Each is "file:ORIGIN\0KEY\nVALUE\0". */
static void parse_settings(struct repository *repository, struct span rest)
{
	while (rest.len > 0) {
		AUTO_FREE char *origin = git_next_field(&rest, '\0');
		AUTO_FREE char *pair = git_next_field(&rest, '\0');
		const char *file = text_after(origin, "file:");
		char *value = pair;

		strsep(&value, "\n");
		if (file && *file && value)
			*ARRAY_PUSH(repository->settings, repository->setting_count) =
				(struct setting){ git_setting_path(file, repository->at.path),
						  xstrdup(pair), xstrdup(value) };
	}
}

static int load_settings(struct repository *repository, struct err *err)
{
	AUTO(jail_free) struct jail jail = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };

	if (git_settings_jail(&repository->at, &jail, err) < 0)
		return err_result(err);
	strv_add_all(&jail.launch.argv, "config", "--null", "--show-origin", "--get-regexp",
		     SETTINGS);
	capture.deadline_ms = clock_now_ms() + SETTINGS_TIMEOUT_MS;
	if (jail_run(&jail, &capture, err) < 0)
		return err_wrap(err, "cannot read git's settings in %s", repository->at.path);
	/* Where git cannot make sense of its settings, it runs no hook either. */
	if (capture.status > 128)
		return capture_check(&capture, "git config", err);
	parse_settings(repository, buf_span(&capture.out));
	return 0;
}

static void add_file(struct globs *globs, const char *path)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct err absent;

	if (path && file_read(AT_FDCWD, path, HOST_RULES_MAX, &text, &absent) == 0)
		globs_add_file(globs, buf_span(&text));
}

static const char *last_setting(const struct repository *repository, const char *key)
{
	for (size_t i = repository->setting_count; i-- > 0;)
		if (text_equal(repository->settings[i].key, key))
			return repository->settings[i].value;
	return NULL;
}

static int read_rules(struct repository *repository, struct err *err)
{
	struct git git = { &repository->at, .deadline_ms = clock_now_ms() + GIT_TIME_LIMIT_MS };
	AUTO(git_call_free) struct git_call call = { 0 };
	AUTO_FREE char *global =
		git_ignore_file(last_setting(repository, "core.excludesfile"), repository->at.path);
	AUTO_FREE char *local = path_join(repository->at.common_dir, "info/exclude");

	if (git_run(&git, &call, err, "ls-files", "-z") < 0)
		return err_wrap(err, "cannot tell what is tracked in %s", repository->at.path);
	for (struct span rest = buf_span(&call.out); rest.len > 0;) {
		AUTO_FREE char *path = git_next_field(&rest, '\0');

		while (*path && !map_put(&repository->tracked, path, repository))
			*(strrchr(path, '/') ?: path) = '\0';
	}
	add_file(&repository->excludes, global);
	add_file(&repository->excludes, local);
	return 0;
}

int repository_load_rules(struct repository *repository, struct err *err)
{
	if (!repository->has_rules && read_rules(repository, err) < 0)
		repository->fault = xstrdup(err->text);
	repository->has_rules = true;
	return repository->fault ? err_set(err, EIO, "%s", repository->fault) : 0;
}

/* Leaves `*found` NULL if `top` has no repository that git could use. */
static int repository_open(const char *top, struct repository **found, struct err *err)
{
	struct repository *repository = xcalloc(1, sizeof(*repository));
	struct err refused;
	int r = 0;

	if (workspace_find(top, &repository->at, NULL, &refused) == 0 && repository->at.git_dir &&
	    (r = load_settings(repository, err)) == 0)
		*found = TAKE(repository);
	repository_free(repository);
	return r;
}

static int add_repository(struct tree *tree, const char *dir, struct err *err)
{
	AUTO_FREE char *top = path_join(tree->set->workspace, dir);
	struct repository *repository = NULL;

	if (repository_open(top, &repository, err) < 0)
		return err_result(err);
	if (repository)
		map_put(&tree->repositories, dir, repository);
	return 0;
}

static int find_enclosing(struct tree *tree, struct err *err)
{
	AUTO_FREE char *dir = xstrdup(tree->set->workspace);

	while (!tree->enclosing && !text_equal(dir, "/")) {
		AUTO_FREE char *child = dir;

		dir = path_parent(child);

		AUTO_FREE char *dot_git = path_join(dir, ".git");

		if (file_exists(dot_git) && repository_open(dir, &tree->enclosing, err) < 0)
			return err_result(err);
	}
	return 0;
}

/* What the user cannot list, no tool of the user's finds either. */
static int survey_dir(struct tree *tree, const char *dir, struct strv *queue, struct err *err)
{
	AUTO_CLOSE int fd = tree_open_dir(tree->fd, dir);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	bool has_git = false;

	if (!stream)
		return errno == EMFILE || errno == ENOMEM ? err_sys(err, "cannot list %s", dir) : 0;
	fd_take(&fd);
	for (struct dirent *entry; (entry = readdir(stream));) {
		const char *name = entry->d_name;

		if (strcasecmp(name, "HEAD") == 0)
			strv_add(&tree->heads, dir);
		has_git |= text_equal(name, ".git");
		if (entry->d_type == DT_REG || text_equal(name, ".") || text_equal(name, "..") ||
		    text_equal(name, ".git"))
			continue;

		AUTO_FREE char *path = path_join(dir, name);
		mode_t type = (mode_t)DTTOIF(entry->d_type) ?: tree_type(tree, path);

		if (type == S_IFDIR || type == S_IFLNK)
			strv_take(type == S_IFDIR ? queue : &tree->links, TAKE(path));
	}
	closedir(stream);
	return has_git ? add_repository(tree, dir, err) : 0;
}

int tree_open(const struct change_set *set, struct tree *tree, struct err *err)
{
	AUTO(workspace_free) struct workspace permitted = { 0 };
	AUTO_CLOSE int top_fd = open("/", O_PATH | O_CLOEXEC);

	tree->set = set;
	/* The path had no links when the sandbox ran. With one now, it is another directory. */
	tree->fd = tree_open_dir(top_fd, set->workspace + 1);
	if (tree->fd < 0)
		return err_sys(err, "cannot open the workspace %s (if it has moved, move it back)",
			       set->workspace);
	return workspace_find(set->workspace, &permitted, NULL, err);
}

int tree_survey(struct tree *tree, struct err *err)
{
	AUTO(strv_free) struct strv queue = { 0 };

	strv_add(&queue, "");
	for (size_t i = 0; i < queue.len; i++)
		if (survey_dir(tree, queue.items[i], &queue, err) < 0)
			return err_result(err);
	return map_get(&tree->repositories, "") ? 0 : find_enclosing(tree, err);
}

static void load_rules(const char *dir, void *repository, void *context)
{
	struct err kept;

	/* A repository that git cannot read matters only if a change lies in it. */
	(void)!repository_load_rules(repository, &kept);
}

void tree_load_rules(struct tree *tree)
{
	map_each(&tree->repositories, load_rules, NULL);
}
