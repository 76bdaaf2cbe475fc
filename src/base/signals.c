#include "base/signals.h"

#include <sys/signalfd.h>

static int catch_set(const sigset_t *set)
{
	sigprocmask(SIG_BLOCK, set, NULL);
	return signalfd(-1, set, SFD_CLOEXEC);
}

int signals_catch(const int *numbers)
{
	sigset_t set;

	sigemptyset(&set);
	for (; *numbers; numbers++)
		sigaddset(&set, *numbers);
	return catch_set(&set);
}

int signals_catch_heeded(const int *numbers, sigset_t *set)
{
	struct sigaction inherited;

	sigemptyset(set);
	for (; *numbers; numbers++)
		if (sigaction(*numbers, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
			sigaddset(set, *numbers);
	return catch_set(set);
}
