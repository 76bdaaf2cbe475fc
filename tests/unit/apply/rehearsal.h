/*
 * Sets without a sandbox: a script runs in a copy of ./ws named ./guest, and what differs is
 * staged. For tests that are listed with scratch_test().
 */
#pragma once

#include "apply/apply.h"
#include "base/child.h"
#include "base/io.h"
#include "base/text.h"
#include "changes/writer.h"
#include "scratch.h"

#define SETS "sets"
#define ID "abc123"
#define COMMIT_ALL "git add -A; git commit -q --allow-empty -m "
#define GIT_INIT "git init -qb main; " COMMIT_ALL "first; "

/* Runs `script` with -e in `dir`, and yields what it printed. */
static inline char *shell_output(const char *dir, const char *script)
{
	AUTO(launch_free) struct launch launch = { .cwd = dir };
	AUTO(capture_free) struct capture capture = { 0 };
	struct err err;

	strv_add_all(&launch.argv, "/bin/sh", "-ec", script);
	strv_add_all(&launch.env, "PATH=/usr/bin:/bin", "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1",
		     "GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.org", "GIT_COMMITTER_NAME=a",
		     "GIT_COMMITTER_EMAIL=a@example.org");
	assert_ok(child_run(&launch, NULL, &capture, &err), err);
	if (capture.status)
		fail_msg("%s%s from: %s", buf_text(&capture.out), buf_text(&capture.errors),
			 script);
	return buf_take_text(&capture.out);
}

static inline void shell(const char *dir, const char *script)
{
	free(shell_output(dir, script));
}

static inline void assert_prints(const char *dir, const char *script, const char *expected)
{
	AUTO_FREE char *output = shell_output(dir, script);

	assert_string_equal(output, expected);
}

/* Starts afresh, with the workspace that `script` makes and an empty home. */
static inline void host_has(const char *script)
{
	AUTO_FREE char *here = realpath(".", NULL);
	AUTO_FREE char *home = path_join(here, "home");

	umask(022);
	setenv("HOME", home, 1);
	unsetenv("XDG_CONFIG_HOME");
	shell(".", "chmod -R u+rwX .; rm -rf ws guest sets; mkdir -p ws sets home");
	shell("ws", script);
}

static inline void list_tree(const char *top, const char *dir, struct map *paths)
{
	AUTO(strv_free) struct strv names = { 0 };
	AUTO_FREE char *whole = path_join(top, dir);
	struct err err;
	struct stat st;

	if (lstat(whole, &st) < 0 || !S_ISDIR(st.st_mode))
		return;
	assert_ok(dir_list(AT_FDCWD, whole, &names, &err), err);
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *path = path_join(dir, names.items[i]);

		if (text_equal(names.items[i], ".git"))
			continue;
		map_put(paths, path, paths);
		list_tree(top, path, paths);
	}
}

static inline struct entry entry_at(const char *top, const char *path)
{
	AUTO_CLOSE int fd = open(top, O_PATH | O_CLOEXEC);
	struct entry entry;
	struct err err;

	assert_ok(entry_look_up(fd, path, &entry, &err), err);
	return entry;
}

static inline void stage_path(const char *path, void *unused, void *writer)
{
	struct change change = { (char *)path, entry_at("ws", path), entry_at("guest", path) };
	AUTO_CLOSE int fd = open("guest", O_PATH | O_CLOEXEC);
	struct tree guest = { .fd = fd };
	AUTO(buf_free) struct buf content = { 0 };
	struct err err;

	if (entry_same(&change.before, &change.after) &&
	    time_compare(change.before.mtime, change.after.mtime) == 0)
		return;
	if (tree_read(&guest, path, GIB, &content) == 0)
		assert_ok(writer_add_bytes(writer, buf_span(&content), &change, &err), err);
	assert_ok(writer_put(writer, &change, &err), err);
}

static inline char *first_line(const char *dir, const char *script)
{
	char *output = shell_output(dir, script);

	output[strcspn(output, "\n")] = '\0';
	if (!*output)
		free(TAKE(output));
	return output;
}

/* A script that leaves a file ../pack has that sent in place of its objects. */
static inline void stage_commits(struct writer *writer)
{
	AUTO(bundle_free) struct bundle bundle = { xstrdup("") };
	AUTO_FREE char *old = first_line("ws", "git rev-parse -q --verify HEAD || :");
	AUTO_FREE char *new = first_line("guest", "git rev-parse -q --verify HEAD || :");
	AUTO(buf_free) struct buf pack = { 0 };
	struct change holder = { 0 };
	struct err err;

	if (!new || text_equal(old ?: "", new))
		return;
	bundle.branch = first_line("guest", "git symbolic-ref -q HEAD || :");
	bundle_add_ref(&bundle, "HEAD", new, old);
	if (bundle.branch) {
		AUTO_FREE char *ask =
			xasprintf("git rev-parse -q --verify '%s' || :", bundle.branch);
		AUTO_FREE char *tip = first_line("ws", ask);

		bundle_add_ref(&bundle, bundle.branch, new, tip);
	}
	shell("guest",
	      "test -e ../pack || { echo HEAD; git -C ../ws rev-parse --not --all || :; } | "
	      "git pack-objects -q --revs --stdout >../pack");
	assert_ok(file_read(AT_FDCWD, "pack", GIB, &pack, &err), err);
	assert_ok(writer_add_bytes(writer, buf_span(&pack), &holder, &err), err);
	bundle.content = holder.content;
	assert_ok(writer_put_bundle(writer, &bundle, &err), err);
	unlink("pack");
}

static inline void guest_does(const char *script)
{
	AUTO_FREE char *workspace = realpath("ws", NULL);
	struct change_set origin = { .id = ID, .workspace = workspace, .tier = "agent" };
	AUTO(writer_close) struct writer writer = { 0 };
	struct map paths = { 0 };
	struct err err;

	clock_gettime(CLOCK_REALTIME, &origin.started);
	shell(".", "cp -a ws guest");
	shell("guest", script);

	AUTO_CLOSE int lock_fd = set_create(SETS, &origin, &err);

	assert_ok(lock_fd, err);
	assert_ok(writer_open(&writer, SETS "/" ID, &err), err);
	list_tree("ws", "", &paths);
	list_tree("guest", "", &paths);
	map_each(&paths, stage_path, &writer);
	map_clear(&paths, NULL);
	if (file_exists("guest/.git/HEAD"))
		stage_commits(&writer);
	assert_ok(writer_commit(&writer, true, &err), err);
}

/* As `cordon apply`. Yields the number of conflicts. */
static inline int try_apply(unsigned lifted, struct err *err)
{
	AUTO(application_free) struct application application = { lifted };
	AUTO_FREE char *sets_dir = realpath(SETS, NULL);

	if (application_check(&application, sets_dir, ID, SET_OWN, err) < 0)
		return err_result(err);
	if (application.conflicts)
		return (int)application.conflicts;
	if (application_write(&application, err) < 0)
		return err_result(err);
	return application_close(&application, sets_dir, err);
}

static inline void apply(unsigned lifted)
{
	struct err err;
	int conflicts = try_apply(lifted, &err);

	assert_ok(conflicts, err);
	assert_int_equal(conflicts, 0);
}

/* Names, types, modes, link texts and contents; and the times of all but directories. */
static inline char *tree_state(const char *dir)
{
	return shell_output(dir, "find . -name .git -prune -o -type d -printf '%p %m\\n' -o "
				 "-printf '%p %y %m %l %T@\\n' -type f -exec cksum {} + | sort");
}

static inline void assert_state(const char *dir, const char *expected)
{
	AUTO_FREE char *state = tree_state(dir);

	assert_string_equal(state, expected);
}

static inline void assert_all_applied(void)
{
	AUTO_FREE char *expected = tree_state("guest");

	assert_state("ws", expected);
	assert_false(file_exists(SETS "/" ID));
}

/* A script that makes, changes and removes entries of every kind, among a few awkward names. */
static inline char *draw_script(uint64_t *seed)
{
	static const char *const names[] = { "a", "a", "b", "a b", "-c", "\"\\\n\xff\x1b" };
	static const char *const steps[] = {
		"rm -rf \"$p\"",
		"rm -rf \"$p\"; mkdir \"$p\"",
		"rm -rf \"$p\"; seq $n 30 >\"$p\"",
		"rm -rf \"$p\"; printf '\\0%s' $n >\"$p\"",
		"rm -rf \"$p\"; printf '\\033[2J%s\\r' $n >\"$p\"",
		"rm -rf \"$p\"; true >\"$p\"",
		"rm -rf \"$p\"; ln -s \"$(printf 'x\\033%s' $n)\" \"$p\"",
		"rm -rf \"$p\"; ln -s gone$n \"$p\"",
		"chmod +x \"$p\"",
		"touch -hd @$n \"$p\"",
		"mv -T \"$p\" ./moved$n",
	};
	struct buf script = { 0 };

	for (int count = 0; count < 14; count++) {
		buf_printf(&script, "n=%d p='.", (int)draw(seed, 4));
		for (uint64_t depth = 1 + draw(seed, 3); depth > 0; depth--)
			buf_printf(&script, "/%s", names[draw(seed, ARRAY_LEN(names))]);
		buf_printf(&script, "'; { mkdir -p \"${p%%/*}\"; %s; } 2>/dev/null || :\n",
			   steps[draw(seed, ARRAY_LEN(steps))]);
	}
	return buf_take_text(&script);
}
