#include "apply/confined.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/io.h"
#include "jail/confine.h"

static int enter(const char *dir, pid_t parent, struct err *err)
{
	struct path_rule rule = { dir, PATH_WRITE };
	struct rlimit files;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		return err_set(err, ECHILD, "cannot tie a process to its parent");
	/* Removing a tree takes a descriptor for each level. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* Past `ulimit -f`, an error says more than a signal. */
	signal(SIGXFSZ, SIG_IGN);
	return confine_files(&rule, 1, err);
}

int confined_run(const char *dir, int (*work)(const void *context, struct err *err),
		 const void *context, struct err *err)
{
	AUTO_CLOSE int read_end = -1;
	AUTO_CLOSE int write_end = -1;
	pid_t parent = getpid(), pid = pipe_pair(&read_end, &write_end) < 0 ? -1 : fork();
	int status;

	if (pid < 0)
		return err_sys(err, "cannot start a process");
	if (pid == 0) {
		struct err failure = { 0 };

		if (enter(dir, parent, &failure) == 0 && work(context, &failure) == 0)
			_exit(EXIT_SUCCESS);
		(void)!write_all(write_end, &failure, sizeof(failure));
		_exit(EXIT_FAILURE);
	}
	fd_close(&write_end);

	bool described = read_full(read_end, err, sizeof(*err)) == sizeof(*err);

	while (waitpid(pid, &status, 0) < 0)
		CHECK(errno == EINTR);
	if (described || status == 0)
		return described ? err_result(err) : 0;

	AUTO_FREE char *ending =
		child_status_text(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));

	return err_set(err, EINTR, "the process that writes the files %s", ending);
}
