/* A change record has one encoding, and a path that passes stays beneath the workspace. */
#include "base/alloc.h"
#include "fuzz.h"
#include "wire/change_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO(record_free) struct record record = { 0 };
	AUTO(buf_free) struct buf again = { 0 };
	struct err err;
	int size = record_parse(span_of(data, len), &record, &err);

	if (size <= 0)
		return 0;
	record_put(&again, &record);
	CHECK(span_equal(buf_span(&again), span_of(data, (size_t)size)));
	if (record.type == RECORD_BUNDLE && !bundle_fault(&record.bundle))
		CHECK(record.bundle.ref_count > 0);
	if (record.path && !change_path_fault(record.path)) {
		AUTO_FREE char *fenced = xasprintf("/%s/", record.path);

		CHECK(!strstr(fenced, "//") && !strstr(fenced, "/../") &&
		      !strcasestr(fenced, "/.git/"));
	}
	return 0;
}
