#include "guest/courier/git.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"

#define OUTPUT_MAX (512 * MIB)

static int add_program(const struct courier *courier, struct launch *launch, struct err *err)
{
	AUTO(strv_free) struct strv dirs = { 0 };

	strv_add_all(&dirs, "/usr/local/bin", "/usr/bin", "/bin");
	strv_split(&dirs, env_get(&courier->setup->env, "PATH") ?: "", ":");
	for (size_t i = 0; i < dirs.len; i++) {
		AUTO_FREE char *path = path_join(dirs.items[i], "git");

		if (access(path, X_OK) == 0) {
			strv_add(&launch->argv, path);
			return 0;
		}
	}
	return err_set(err, ENOENT, "the sandbox has no git");
}

/* Yields the descriptor of its input, to close once it has started. */
static int prepare(const struct courier *courier, const struct git_call *call,
		   const char *const *args, struct launch *launch, struct err *err)
{
	if (add_program(courier, launch, err) < 0)
		return err_result(err);
	strv_add_all(&launch->argv, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false");
	strv_add_array(&launch->argv, args);
	strv_add_all(&launch->env, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
		     "GIT_NO_REPLACE_OBJECTS=1");
	/* A repository that is named outright is not checked for its owner. */
	if (call->dirs) {
		env_set(&launch->env, "GIT_DIR", call->dirs->own);
		env_set(&launch->env, "GIT_COMMON_DIR", call->dirs->common);
	}
	launch->cwd = call->work_tree ?: "/";

	int fd = call->input_fd ? dup(call->input_fd) : memory_file(call->input);

	if (fd < 0)
		return err_sys(err, "cannot make git's input");
	launch_pass_fd(launch, fd, STDIN_FILENO);
	return fd;
}

static int become_user(const void *context, struct err *err)
{
	const struct guest_setup *setup = context;

	if (setresgid(setup->gid, setup->gid, setup->gid) < 0 ||
	    setresuid(setup->uid, setup->uid, setup->uid) < 0)
		return err_sys(err, "cannot become the sandbox's user");
	return 0;
}

int git_run(const struct courier *courier, const struct git_call *call, const char *const *args,
	    struct buf *out, struct err *err)
{
	struct child_hooks as_user = { .enter = become_user, .context = courier->setup };
	AUTO(capture_free) struct capture capture = { .limit = OUTPUT_MAX };
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO_CLOSE int input_fd = prepare(courier, call, args, &launch, err);

	if (input_fd < 0 ||
	    child_run(&launch, call->work_tree ? &as_user : NULL, &capture, err) < 0)
		return err_result(err);
	if (out)
		buf_add(out, capture.out.data, capture.out.len);
	return call->one_is_none && capture.status == 1 ? 0 : capture_check(&capture, "git", err);
}

static int send_output(struct record_stream *stream, int fd, struct err *err)
{
	AUTO_FREE uint8_t *piece = xcalloc(RECORD_DATA_STEP, 1);
	struct record data = { .type = RECORD_DATA };
	ssize_t got;

	while ((got = read_full(fd, piece, RECORD_DATA_STEP)) > 0) {
		data.bytes = span_of(piece, (size_t)got);
		record_send(stream, &data);
		data.offset += (uint64_t)got;
	}
	return got < 0 ? err_sys(err, "cannot read git's output") : 0;
}

int git_send(struct courier *courier, const struct git_call *call, const char *const *args,
	     struct err *err)
{
	AUTO(capture_free) struct capture ending = { 0 };
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(child_kill) struct child child = { 0 };
	AUTO_CLOSE int input_fd = prepare(courier, call, args, &launch, err);
	AUTO_CLOSE int errors_fd = memory_file(span_of("", 0));
	AUTO_CLOSE int out_read = -1;
	AUTO_CLOSE int out_write = -1;

	if (input_fd < 0)
		return input_fd;
	if (errors_fd < 0 || pipe_pair(&out_read, &out_write) < 0)
		return err_sys(err, "cannot start git");
	launch_pass_fd(&launch, out_write, STDOUT_FILENO);
	launch_pass_fd(&launch, errors_fd, STDERR_FILENO);
	if (child_start(&launch, NULL, &child, err) < 0)
		return err_result(err);
	fd_close(&out_write);
	if (send_output(&courier->stream, out_read, err) < 0)
		return err_result(err);
	ending.status = child_wait(&child);
	if (lseek(errors_fd, 0, SEEK_SET) == 0)
		(void)!read_to_end(errors_fd, 4 * KIB, &ending.errors);
	return capture_check(&ending, "git", err);
}
