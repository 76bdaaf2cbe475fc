/* The host's processor, as far as a virtual machine depends on it. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

struct cpu {
	char *identity;   /* changes with the model, its features or its microcode */
	bool virtualizes; /* false only where the flags show that it cannot */
};

void cpu_free(struct cpu *cpu);
/* From the first entry of /proc/cpuinfo. */
void cpu_parse(const char *cpuinfo, struct cpu *cpu);
MUST_USE int cpu_describe(struct cpu *cpu, struct err *err);

/* How many processors this process may use. */
unsigned cpu_count(void);

/* The rate of x86's time stamp counter, measured over 50 ms; 0 on other processors. */
uint64_t cpu_measure_tsc_khz(void);

/*
 * Whether KVM is worth trying; if not, `why` has the cause and the remedy. Only a guest that boots
 * proves it usable. `device` is /dev/kvm; it is never opened here.
 */
bool kvm_looks_usable(const struct cpu *cpu, const char *device, struct err *why);
