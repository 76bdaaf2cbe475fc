#include "client/transfer.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "client/invocation.h"
#include "client/session.h"
#include "jail/confine.h"
#include "wire/copy.h"

#define WORDS_MAX KIB

static const struct filter filter_receiver = { .calls = { calls_read_files, calls_write_files } };

/* The host's end of the stream is a process of its own. */
struct transfer {
	struct child worker;
	int words_fd[2]; /* why the worker failed, and why the guest did */
	int stream_fd;   /* the session's end */
	struct command command;
};

#define TRANSFER_NONE                                                                              \
	{                                                                                          \
		.words_fd = { -1, -1 }, .stream_fd = -1                                            \
	}

static void transfer_free(struct transfer *transfer)
{
	child_kill(&transfer->worker);
	fd_close(&transfer->words_fd[0]);
	fd_close(&transfer->words_fd[1]);
	fd_close(&transfer->stream_fd);
	command_free(&transfer->command);
}

/* What the copy is called inside a directory. "." stands for the directory's own name. */
static char *name_of(const char *cwd, const char *source)
{
	AUTO(strv_free) struct strv parts = { 0 };
	size_t climbs = 0;

	strv_split(&parts, source[0] == '/' ? "" : cwd, "/");
	strv_split(&parts, source, "/");
	for (size_t i = parts.len; i-- > 0;) {
		if (text_equal(parts.items[i], ".."))
			climbs++;
		else if (!text_equal(parts.items[i], ".") && climbs-- == 0)
			return xstrdup(parts.items[i]);
	}
	return xstrdup("root");
}

/* Yields 0 in the worker, with its end in `stream_fd`. */
static int start_worker(struct transfer *transfer, bool sends, struct err *err)
{
	AUTO_CLOSE int read_end = -1;
	AUTO_CLOSE int write_end = -1;

	for (size_t i = 0; i < ARRAY_LEN(transfer->words_fd); i++)
		if ((transfer->words_fd[i] = memory_file((struct span){ 0 })) < 0)
			return err_sys(err, "cannot start the copy");
	if (pipe_pair(&read_end, &write_end) < 0)
		return err_sys(err, "cannot start the copy");

	int r = child_fork(&transfer->worker, err);

	transfer->stream_fd = fd_take((r == 0) == sends ? &write_end : &read_end);
	return r;
}

static _Noreturn void end_worker(const struct transfer *transfer, int r, const struct err *err)
{
	/* A stream that ends early has its cause at the other end. */
	if (r < 0 && r != -EPIPE)
		(void)!write_all(transfer->words_fd[0], err->text, strlen(err->text));
	_exit(r < 0);
}

static int run(struct handle *handle, struct transfer *transfer, struct err *err)
{
	bool inwards = transfer->command.kind == COMMAND_COPY_IN;
	AUTO_CLOSE int nothing_fd = memory_file((struct span){ 0 });
	struct session_streams streams = {
		{ inwards ? transfer->stream_fd : nothing_fd, inwards ? -1 : transfer->stream_fd,
		  transfer->words_fd[1] },
		WORDS_MAX,
	};
	struct outcome outcome = { 0 };

	invocation_take_limits(&transfer->command);
	transfer->command.cwd = xstrdup(handle->info.workspace);
	if (session_run(handle, &transfer->command, &streams, handle->info.left_ms, &outcome, err) <
	    0)
		return err_result(err);
	fd_close(&transfer->stream_fd);

	int status = child_wait(&transfer->worker);

	for (size_t i = 0; i < ARRAY_LEN(transfer->words_fd); i++) {
		char words[WORDS_MAX + 1] = "";

		if (pread(transfer->words_fd[i], words, WORDS_MAX, 0) > 0)
			return err_set(err, EIO, "%s%s", i ? "in the sandbox: " : "", words);
	}
	if (outcome.exit_code || status)
		return err_set(err, EIO, "the copy was cut short%s%s", *outcome.message ? ": " : "",
			       outcome.message);
	return 0;
}

int transfer_in(struct handle *handle, const char *source, const char *destination, struct err *err)
{
	AUTO(transfer_free) struct transfer transfer = TRANSFER_NONE;
	AUTO_FREE char *cwd = getcwd(NULL, 0);
	int r = start_worker(&transfer, true, err);

	if (r < 0)
		return r;
	if (r == 0) {
		fd_close(&handle->link_fd);
		end_worker(&transfer, copy_send(source, transfer.stream_fd, err), err);
	}
	transfer.command.kind = COMMAND_COPY_IN;
	strv_add(&transfer.command.argv, destination);
	strv_take(&transfer.command.argv, name_of(cwd ?: "", source));
	return run(handle, &transfer, err);
}

static int receive(const struct transfer *transfer, int draft_fd, uint64_t limit, struct err *err)
{
	struct path_rule draft = { ".", PATH_WRITE };

	fds_close_others((int[]){ transfer->stream_fd, transfer->words_fd[0], draft_fd }, 3);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	signal(SIGXFSZ, SIG_IGN);
	if (fchdir(draft_fd) < 0)
		return err_sys(err, "cannot start the copy");
	if (confine(&filter_receiver, &draft, 1, err) < 0)
		return err_result(err);
	return copy_receive(transfer->stream_fd, draft_fd, limit, err);
}

int transfer_out(struct handle *handle, const char *source, const char *destination,
		 struct err *err)
{
	AUTO(copy_target_free) struct copy_target target = { 0 };
	AUTO(transfer_free) struct transfer transfer = TRANSFER_NONE;
	AUTO_FREE char *name = name_of(handle->info.workspace, source);
	int r = copy_target_open(destination, name, &target, err);

	if (r < 0 || (r = start_worker(&transfer, false, err)) < 0)
		return r;
	if (r == 0)
		end_worker(&transfer, receive(&transfer, target.draft_fd, handle->info.disk, err),
			   err);
	transfer.command.kind = COMMAND_COPY_OUT;
	strv_add(&transfer.command.argv, source);
	if (run(handle, &transfer, err) < 0)
		return err_result(err);
	/* A guest's tree is never mixed into one of the user's, where it could add a git hook. */
	return copy_target_commit(&target, false, err);
}
