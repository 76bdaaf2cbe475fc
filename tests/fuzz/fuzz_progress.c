/* A file of progress that is believed has one known mark for each change and bundle. */
#include "changes/progress.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	uint8_t changes[3], bundles[1];
	const struct change_set set = { .change_count = sizeof(changes),
					.bundle_count = sizeof(bundles) };

	if (!progress_parse(span_of(data, len), &set, &(struct progress){ changes, bundles }))
		return 0;
	CHECK(len == sizeof(uint32_t) + sizeof(changes) + sizeof(bundles));
	CHECK((changes[0] | changes[1] | changes[2] | bundles[0]) <=
	      (PROGRESS_APPLIED | PROGRESS_HELD));
	return 0;
}
