/* An intent that is believed removes only drafts, and only beneath the workspace. */
#include "apply/intent.h"
#include "base/path.h"
#include "base/text.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO(intent_free) struct intent intent = { 0 };

	if (!intent_parse(span_of(data, len), &intent))
		return 0;
	CHECK(text_after(intent.prefix, DRAFT_PREFIX));
	for (size_t i = 0; i < intent.dir_count; i++)
		CHECK(!*intent.dirs[i].path || path_is_plain(intent.dirs[i].path));
	return 0;
}
