/* cordon-files: reads a guest's FUSE requests on standard input, in a jail that holds its view. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/say.h"
#include "files/server.h"
#include "view/serve.h"

#define READ_STEP (256 * KIB)
/* Replies to requests that came together go together, up to this much. */
#define BATCH_MAX (128 * KIB)

static const char *const calls_serving[] = { "openat2", "newfstatat", "readlinkat", "getdents64",
					     NULL };
static const struct filter filter_serving = { .calls = { calls_serving } };
static const struct filter filter_live = { .calls = { calls_serving, calls_read_files,
						      calls_write_files } };

static bool send_replies(struct server *server)
{
	bool sent = write_all(STDIN_FILENO, server->out.data, server->out.len) == 0;

	buf_clear(&server->out);
	return sent;
}

static int serve(struct server *server, struct err *err)
{
	AUTO(buf_free) struct buf in = { 0 };
	struct request request;

	for (ssize_t got;
	     (got = read_some(STDIN_FILENO, buf_reserve(&in, READ_STEP), READ_STEP)) > 0;) {
		int size;

		in.len += (size_t)got;
		while ((size = request_parse(buf_span(&in), &request, err)) > 0) {
			server_answer(server, &request);
			buf_drain(&in, (size_t)size);
			if (server->out.len >= BATCH_MAX && !send_replies(server))
				return 0;
		}
		if (size < 0)
			return err_set(err, err->code, "the guest sent %s", err->text);
		if (!send_replies(server))
			break;
	}
	return 0;
}

static int run(struct err *err)
{
	AUTO(view_free) struct view view = { 0 };
	AUTO(server_free) struct server server = { .open_fd = -1 };

	if (view_load(&view, err) < 0)
		return err_result(err);

	AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root_fd < 0)
		return err_sys(err, "cannot open the view");
	server_init(&server, &view, root_fd);
	if (view_confine(&view, view.live ? &filter_live : &filter_serving, err) < 0)
		return err_result(err);
	return serve(&server, err);
}

int main(void)
{
	struct err err;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(0); /* the guest has applied its own */
	if (run(&err) == 0)
		return 0;
	/* The monitor quotes this. */
	fprintf(stderr, "%s\n", err.text);
	return EXIT_CORDON_FAILED;
}
