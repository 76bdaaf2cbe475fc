#include "guest/job.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/io.h"
#include "guest/vm.h"

#define OPEN_FILES_MAX 1048576 /* the kernel's default fs.nr_open */

/* Both ends of input, output and errors. */
struct plumbing {
	int ours[3];
	int theirs[3];
};

static void plumbing_close(struct plumbing *plumbing)
{
	for (int i = 0; i < 3; i++) {
		fd_close(&plumbing->ours[i]);
		fd_close(&plumbing->theirs[i]);
	}
}

static int duplicate(int fd)
{
	return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static int open_terminal(const struct command *command, struct plumbing *plumbing)
{
	int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
	AUTO_CLOSE int master = open("/dev/ptmx", flags);

	if (master < 0 || unlockpt(master) < 0)
		return -1;

	AUTO_CLOSE int slave = ioctl(master, TIOCGPTPEER, flags);

	if (slave < 0 || ioctl(master, TIOCSWINSZ, &command->size) < 0)
		return -1;
	/* It reports a failure for line settings that mean nothing to a pseudo-terminal. */
	tcsetattr(slave, TCSANOW, &command->modes);
	for (int i = STDIN_FILENO; i <= STDOUT_FILENO; i++)
		if ((plumbing->ours[i] = duplicate(master)) < 0 ||
		    (plumbing->theirs[i] = duplicate(slave)) < 0)
			return -1;
	return fd_take(&master);
}

static int plumb(struct job *job, const struct command *command, const struct guest_setup *setup,
		 struct plumbing *plumbing)
{
	int *ours = plumbing->ours, *theirs = plumbing->theirs;

	if (command->terminal
		    ? (job->terminal_fd = open_terminal(command, plumbing)) < 0
		    : pipe_pair(&theirs[0], &ours[0]) < 0 || pipe_pair(&ours[1], &theirs[1]) < 0)
		return -1;
	if (pipe_pair(&ours[2], &theirs[2]) < 0)
		return -1;
	if (command->joined_output && dup3(theirs[1], theirs[2], O_CLOEXEC) < 0)
		return -1;
	/* Or the user could not open /dev/stdout. */
	for (int i = 0; i < 3; i++)
		if (fchown(theirs[i], setup->uid, (gid_t)-1) < 0)
			return -1;
	return 0;
}

/* As far as the hard limit goes, where there is no right to raise that. */
static int set_limit(int resource, struct rlimit wanted)
{
	struct rlimit held;

	if (setrlimit(resource, &wanted) == 0)
		return 0;
	if (getrlimit(resource, &held) < 0)
		return -1;
	held.rlim_cur = MIN(wanted.rlim_cur, held.rlim_max);
	return setrlimit(resource, &held);
}

static int take_identity(const struct command *command, const struct guest_setup *setup)
{
	struct rlimit files = { MIN(command->open_files, OPEN_FILES_MAX), OPEN_FILES_MAX };
	struct rlimit stack = { command->stack_size, RLIM_INFINITY };

	vm_drop_favours();
	signals_reset();
	umask(command->umask);
	if (setsid() < 0 || (command->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) ||
	    set_limit(RLIMIT_NOFILE, files) < 0 || set_limit(RLIMIT_STACK, stack) < 0 ||
	    (setgroups(1, &setup->gid) < 0 && errno != EPERM) || setgid(setup->gid) < 0)
		return -1;
	return setuid(setup->uid);
}

/* In the child. Returns only on failure, with errno set. */
static enum ending become(const struct command *command, const struct guest_setup *setup,
			  const struct plumbing *plumbing)
{
	for (int i = 0; i < 3; i++)
		if (dup2(plumbing->theirs[i], i) < 0)
			return ENDING_NOT_RUN;
	if (take_identity(command, setup) < 0)
		return ENDING_NOT_RUN;
	if (chdir(command->cwd) < 0)
		return ENDING_NO_CWD;
	environ = (char **)strv_array(&setup->env);
	for (size_t i = 0; i < command->env.len; i++)
		putenv(command->env.items[i]);
	execvp(command->argv.items[0], command->argv.items);
	return ENDING_NOT_RUN;
}

int job_start(struct job *job, uint32_t id, const struct command *command,
	      const struct guest_setup *setup, struct mux *mux, struct err *err)
{
	AUTO(plumbing_close) struct plumbing plumbing = { { -1, -1, -1 }, { -1, -1, -1 } };
	AUTO_CLOSE int report_fd = -1;

	job->id = id;
	job->terminal_fd = -1;
	if (plumb(job, command, setup, &plumbing) < 0 ||
	    pipe_pair(&job->failure_fd, &report_fd) < 0 || (job->pid = fork()) < 0)
		return err_sys(err, "cannot start a command");
	if (job->pid == 0) {
		uint8_t report[2];

		report[0] = (uint8_t)become(command, setup, &plumbing);
		report[1] = (uint8_t)errno;
		_exit(write_all(report_fd, report, sizeof(report)) < 0);
	}
	for (uint32_t i = 0; i < 3; i++)
		mux_attach(mux, &job->streams[i], id + i, fd_take(&plumbing.ours[i]),
			   i == STDIN_FILENO ? STREAM_RECEIVES : STREAM_SENDS);
	return 0;
}

void job_signal(const struct job *job, int number)
{
	/* The rest come from a terminal or ask for an end, so they are for the whole group. */
	bool for_one = number == SIGUSR1 || number == SIGUSR2;

	if (job->pid && (for_one || kill(-job->pid, number) < 0))
		kill(job->pid, number);
}

void job_resize(const struct job *job, const struct winsize *size)
{
	if (job->terminal_fd >= 0)
		ioctl(job->terminal_fd, TIOCSWINSZ, size);
}

struct guest_message job_finish(struct job *job, int status)
{
	struct guest_message message = {
		.type = GUEST_EXITED,
		.command = job->id,
		.ending = WIFSIGNALED(status) ? ENDING_SIGNALLED : ENDING_EXITED,
		.number = (uint8_t)(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status)),
		.out_of_memory = status != 0 && vm_memory_kills() > 0,
	};
	uint8_t report[2];

	if (read_full(job->failure_fd, report, sizeof(report)) == sizeof(report)) {
		message.ending = report[0];
		message.number = report[1];
	}
	job->pid = 0;
	fd_close(&job->failure_fd);
	fd_close(&job->terminal_fd);
	stream_finish(&job->streams[STDOUT_FILENO]);
	stream_finish(&job->streams[STDERR_FILENO]);
	return message;
}
