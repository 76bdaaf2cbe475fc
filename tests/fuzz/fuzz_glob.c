/* The input is a path, a newline and a gitignore file. */
#include "base/alloc.h"
#include "base/path.h"
#include "fuzz.h"
#include "policy/glob.h"

/* With every byte escaped, a path is a pattern for itself and for all beneath it. */
static void check_literal(const char *path)
{
	AUTO(globs_free) struct globs globs = { 0 };
	AUTO(buf_free) struct buf pattern = { 0 };
	AUTO_FREE char *child = path_join(path, "x");
	AUTO_FREE char *sibling = xasprintf("%sx", path);

	buf_add_text(&pattern, "/");
	for (const char *at = path; *at; at++)
		buf_printf(&pattern, "\\%c", *at);
	globs_add(&globs, buf_text(&pattern));
	CHECK(globs_test(&globs, path, false) == GLOB_MATCH);
	CHECK(globs_cover(&globs, child, false));
	CHECK(!globs_cover(&globs, sibling, true));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	const uint8_t *newline = memchr(data, '\n', len);
	size_t path_len = newline ? (size_t)(newline - data) : len;
	AUTO_FREE char *path = xstrndup((const char *)data, path_len);
	AUTO_FREE char *child = path_join(path, "x");
	AUTO(globs_free) struct globs globs = { .fold_case = len % 2 };

	globs_add_file(&globs, span_of(data + path_len, len - path_len));

	enum glob_verdict as_file = globs_test(&globs, path, false);

	if (!path_is_plain(path))
		return 0;
	CHECK(as_file == GLOB_NONE || globs_test(&globs, path, true) != GLOB_NONE);
	CHECK(as_file != GLOB_MATCH || globs_cover(&globs, path, false));
	CHECK(!globs_cover(&globs, path, true) || globs_cover(&globs, child, false));
	check_literal(path);
	return 0;
}
