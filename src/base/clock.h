/* The clock of every deadline: it never steps, and time asleep counts. */
#pragma once

#include <stdint.h>
#include <time.h>

#define DEADLINE_CLOCK CLOCK_BOOTTIME
#define NEVER UINT64_MAX

static inline uint64_t clock_now_ms(void)
{
	struct timespec now;

	clock_gettime(DEADLINE_CLOCK, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}
