/* Each attempt runs in a process of its own, since confinement is for good. */
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/say.h"
#include "jail/confine.h"
#include "scratch.h"

/* How a call that no list names ends one of our own programs. */
#define FATAL (SANITIZED ? ENOSYS : 128 + SIGSYS)

static const struct filter bare = { 0 };
static const struct filter files = { .calls = { calls_read_files, calls_write_files } };

static const char *subject;

/* Yields 0, the errno of `attempt`, or 128 + a signal. It may use what `access` allows in "in". */
static int outcome(const struct filter *filter, enum path_access access, int (*attempt)(void))
{
	struct path_rule rule = { "in", access };
	struct child child;
	struct err err;

	assert_ok(dir_make_all(AT_FDCWD, "in", 0755, &err), err);
	if (child_fork(&child, &err) == 0) {
		signals_reset();
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		if ((filter ? confine(filter, &rule, 1, &err) : confine_files(&rule, 1, &err)) < 0)
			_exit(say_failure(&err));
		syscall(SYS_exit_group, attempt() < 0 ? errno : 0);
	}
	return child_wait(&child);
}

static int read_subject(void)
{
	return open(subject, O_RDONLY | O_CLOEXEC);
}

static int write_subject(void)
{
	return open(subject, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
}

static int ask_time(void)
{
	return (int)syscall(SYS_gettimeofday, NULL, NULL);
}

static int make_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM, 0);
}

static int make_process(void)
{
	pid_t pid = fork();

	if (pid == 0)
		syscall(SYS_exit_group, 0);
	return pid;
}

static int clone_into_namespace(void)
{
	long pid = syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);

	if (pid == 0)
		syscall(SYS_exit_group, 0);
	return (int)pid;
}

static int unshare_namespace(void)
{
	return unshare(CLONE_NEWUSER);
}

static int run_program(void)
{
	return execl("/bin/true", "true", NULL);
}

static void *idle(void *nothing)
{
	return nothing;
}

static int make_thread(void)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, idle, NULL);
	return errno ? -1 : 0;
}

static int use_ioctl(void)
{
	return ioctl(STDOUT_FILENO, FIOCLEX);
}

static int hold_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (syscall(SYS_capget, &header, held) < 0)
		return -1;
	errno = EPERM;
	return held[0].permitted | held[1].permitted ? 0 : -1;
}

static void only_listed_calls_can_be_made(void **state)
{
	const char *const calls_socket[] = { "socket", "no_such_call", NULL };

	subject = "in";
	assert_int_equal(outcome(&bare, PATH_READ, ask_time), 0);
	assert_int_equal(outcome(&bare, PATH_READ, read_subject), FATAL);
	assert_int_equal(outcome(&files, PATH_READ, read_subject), 0);
	assert_int_equal(outcome(&files, PATH_READ, make_socket), FATAL);
	assert_int_equal(outcome(&filter_tool, PATH_READ, make_socket), ENOSYS);
	assert_int_equal(outcome(&(struct filter){ { calls_socket } }, PATH_READ, make_socket), 0);
}

static void confined_process_runs_no_program(void **state)
{
	assert_int_equal(outcome(&files, PATH_RUN, run_program), FATAL);
	assert_int_equal(outcome(&filter_tool, PATH_RUN, run_program), ENOSYS);
}

static void threads_do_not_bring_processes(void **state)
{
	const struct filter threads = { { calls_read_files }, .threads = true };

	assert_int_equal(outcome(&files, PATH_READ, make_thread), FATAL);
	assert_int_equal(outcome(&threads, PATH_READ, make_thread), 0);
	assert_int_equal(outcome(&threads, PATH_READ, make_process), FATAL);
	assert_int_equal(outcome(&filter_tool, PATH_READ, make_process), 0);
}

static void widest_filter_allows_no_namespace_and_no_ioctl(void **state)
{
	assert_int_equal(outcome(&filter_tool, PATH_READ, clone_into_namespace), ENOSYS);
	assert_int_equal(outcome(&filter_tool, PATH_READ, unshare_namespace), ENOSYS);
	assert_int_equal(outcome(&filter_tool, PATH_READ, use_ioctl), ENOTTY);
	assert_int_equal(outcome(&(struct filter){ .kvm = true }, PATH_READ, use_ioctl), FATAL);
	assert_int_equal(outcome(NULL, PATH_READ, unshare_namespace), 0);
	assert_int_equal(outcome(NULL, PATH_READ, use_ioctl), 0);
}

static void files_are_reached_only_as_the_rules_say(void **state)
{
	scratch_write("in/file", "");
	scratch_write("out", "");
	assert_int_equal(symlink("../out", "in/link"), 0);
	subject = "in/file";
	assert_int_equal(outcome(&files, PATH_LIST, read_subject), EACCES);
	assert_int_equal(outcome(&files, PATH_READ, read_subject), 0);
	assert_int_equal(outcome(&files, PATH_READ, write_subject), EACCES);
	assert_int_equal(outcome(&files, PATH_WRITE, write_subject), 0);
	assert_int_equal(outcome(NULL, PATH_WRITE, write_subject), 0);
	subject = "in/link";
	assert_int_equal(outcome(&files, PATH_WRITE, read_subject), EACCES);
	assert_int_equal(outcome(NULL, PATH_WRITE, write_subject), EACCES);
}

static void root_loses_its_capabilities(void **state)
{
	const char *const calls_capget[] = { "capget", NULL };

	if (geteuid() != 0) {
		print_message("the tests were not started as root\n");
		skip();
	}
	assert_int_equal(
		outcome(&(struct filter){ { calls_capget } }, PATH_READ, hold_capabilities), EPERM);
	assert_int_equal(outcome(NULL, PATH_READ, hold_capabilities), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(only_listed_calls_can_be_made),
		scratch_test(confined_process_runs_no_program),
		scratch_test(threads_do_not_bring_processes),
		scratch_test(widest_filter_allows_no_namespace_and_no_ioctl),
		scratch_test(files_are_reached_only_as_the_rules_say),
		scratch_test(root_loses_its_capabilities),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
