/* A processor's identity holds all that decides whether it virtualizes. */
#include "base/alloc.h"
#include "engine/cpu.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO_FREE char *text = xstrndup((const char *)data, len);
	AUTO(cpu_free) struct cpu cpu = { 0 };
	AUTO(cpu_free) struct cpu again = { 0 };

	cpu_parse(text, &cpu);
	cpu_parse(cpu.identity, &again);
	CHECK(strcmp(cpu.identity, again.identity) == 0 && cpu.virtualizes == again.virtualizes);
	return 0;
}
