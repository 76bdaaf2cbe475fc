#include "engine/cpu.h"

#include <fcntl.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/strv.h"
#include "base/text.h"

void cpu_free(struct cpu *cpu)
{
	free(cpu->identity);
	*cpu = (struct cpu){ 0 };
}

static bool lists_virtualization(const char *flags)
{
	AUTO(strv_free) struct strv words = { 0 };

	strv_split(&words, flags, " \t:");
	return strv_contains(&words, "vmx") || strv_contains(&words, "svm");
}

void cpu_parse(const char *cpuinfo, struct cpu *cpu)
{
	/* x86's lines, then Arm's. Others, such as the clock rate, change from moment to moment. */
	static const char *const steady[] = { "vendor_id", "cpu family", "model",    "stepping",
					      "microcode", "flags",      "Features", "CPU " };
	const char *end = strstr(cpuinfo, "\n\n");
	AUTO_FREE char *first = xstrndup(cpuinfo, end ? (size_t)(end - cpuinfo) : strlen(cpuinfo));
	AUTO(strv_free) struct strv lines = { 0 };
	struct buf identity = { 0 };

	cpu->virtualizes = true;
	strv_split(&lines, first, "\n");
	for (size_t i = 0; i < lines.len; i++) {
		for (size_t j = 0; j < ARRAY_LEN(steady); j++)
			if (text_after(lines.items[i], steady[j]))
				buf_printf(&identity, "%s\n", lines.items[i]);
		if (text_after(lines.items[i], "flags"))
			cpu->virtualizes = lists_virtualization(lines.items[i]);
	}
	cpu->identity = buf_take_text(&identity);
}

int cpu_describe(struct cpu *cpu, struct err *err)
{
	AUTO_CLOSE int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	/* Only the start: the whole file is slow to make on a machine with many processors. */
	char start[8 * KIB] = "";

	if (fd < 0 || read_full(fd, start, sizeof(start) - 1) < 0)
		return err_sys(err, "cannot read /proc/cpuinfo");
	cpu_parse(start, cpu);
	return 0;
}

unsigned cpu_count(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return (unsigned)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	return (unsigned)CPU_COUNT(&allowed);
}

#ifdef __x86_64__
struct reading {
	uint64_t ticks, ns;
};

/* The tightest of several tries, since any one may be interrupted. */
static struct reading read_both_clocks(void)
{
	struct reading best = { 0 };
	uint64_t tightest = UINT64_MAX;

	for (int i = 0; i < 50; i++) {
		struct timespec now;
		uint64_t before = __builtin_ia32_rdtsc();

		clock_gettime(CLOCK_MONOTONIC_RAW, &now);

		uint64_t spread = __builtin_ia32_rdtsc() - before;

		if (spread < tightest) {
			tightest = spread;
			best.ticks = before + spread / 2;
			best.ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
		}
	}
	return best;
}

uint64_t cpu_measure_tsc_khz(void)
{
	struct reading start = read_both_clocks();

	usleep(50000);

	struct reading end = read_both_clocks();

	return (end.ticks - start.ticks) * 1000000 / (end.ns - start.ns);
}
#else
uint64_t cpu_measure_tsc_khz(void)
{
	return 0;
}
#endif

bool kvm_looks_usable(const struct cpu *cpu, const char *device, struct err *why)
{
	/* A /dev/kvm without these flags is a software KVM, on which ordinary kernels hang. */
	if (!cpu->virtualizes)
		err_describe(
			why, ENOTSUP,
			"the CPU offers no virtualization (neither vmx nor svm); turn it on in the firmware, or turn on nested virtualization for this VM (WSL2: nestedVirtualization=true in .wslconfig)");
	else if (faccessat(AT_FDCWD, device, R_OK | W_OK, AT_EACCESS) == 0)
		return true;
	else if (errno == ENOENT)
		err_describe(
			why, ENOTSUP,
			"there is no %s; load the driver (`sudo modprobe kvm_intel` or `kvm_amd`) or, in a container, pass the device in (--device %s)",
			device, device);
	else
		err_describe(
			why, ENOTSUP,
			"you may not open %s; run `sudo usermod -aG kvm \"$USER\"` and log in again",
			device);
	return false;
}
