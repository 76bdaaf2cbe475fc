/* The input is what `git diff-tree -z --raw` prints about a guest's commits. */
#include "apply/git.h"
#include "base/alloc.h"
#include "base/path.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	for (struct span rest = span_of(data, len); rest.len > 0;) {
		struct git_change change = { 0 };
		size_t before = rest.len;
		struct err err;
		int r = git_next_change(&rest, &change, &err);
		AUTO_FREE char *path = change.path;

		CHECK(rest.len < before && rest.data + rest.len == data + len);
		if (r < 0)
			break;
		/* These go back to git as one line of --index-info. */
		CHECK(path_is_plain(path) && strcasecmp(path_name(path), ".git") != 0);
		CHECK(*change.new_mode && !strpbrk(change.new_mode, " \t"));
		CHECK(*change.new_oid && !strpbrk(change.new_oid, " \t"));
	}
	return 0;
}
