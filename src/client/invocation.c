#include "client/invocation.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

static int add_variable(const char *typed, struct strv *env, struct err *err)
{
	const char *value = strchr(typed, '=');

	if (value == typed)
		return err_set(err, EINVAL, "--env needs a name before the '='");
	if (value)
		strv_add(env, typed);
	else if ((value = getenv(typed)))
		strv_addf(env, "%s=%s", typed, value);
	else
		return err_set(
			err, EINVAL,
			"--env %s passes on your %s, which is not set; set it, or give --env %s=VALUE",
			typed, typed, typed);
	return 0;
}

static bool same_file(int one_fd, int other_fd)
{
	struct stat one, other;

	return fstat(one_fd, &one) == 0 && fstat(other_fd, &other) == 0 &&
	       one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static uint64_t soft_limit(int resource)
{
	struct rlimit limit;

	CHECK(getrlimit(resource, &limit) == 0);
	return limit.rlim_cur;
}

int invocation_describe(const struct strv *argv, const struct strv *env, const char *cwd,
			struct command *command, struct err *err)
{
	for (size_t i = 0; i < env->len; i++)
		if (add_variable(env->items[i], &command->env, err) < 0)
			return err_result(err);
	strv_extend(&command->argv, argv);
	command->cwd = xstrdup(cwd);
	command->umask = umask(0);
	umask(command->umask);
	command->open_files = soft_limit(RLIMIT_NOFILE);
	command->stack_size = soft_limit(RLIMIT_STACK);
	command->joined_output = same_file(STDOUT_FILENO, STDERR_FILENO);
	command->terminal = isatty(STDOUT_FILENO) &&
			    tcgetattr(STDIN_FILENO, &command->modes) == 0 &&
			    ioctl(STDOUT_FILENO, TIOCGWINSZ, &command->size) == 0;
	return 0;
}
