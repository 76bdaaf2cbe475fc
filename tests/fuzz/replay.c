/* Runs a fuzz target on every saved input in a directory, without a fuzzing engine. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/say.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
	AUTO(strv_free) struct strv names = { 0 };
	struct err err;

	CHECK(argc == 2);
	if (dir_list(AT_FDCWD, argv[1], &names, &err) < 0)
		return say_failure(&err);
	CHECK(names.len > 0);
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *path = path_join(argv[1], names.items[i]);
		AUTO(buf_free) struct buf input = { 0 };

		if (file_read(AT_FDCWD, path, 16 * MIB, &input, &err) < 0)
			return say_failure(&err);

		/* An exact copy, so that a sanitizer sees a read past the end. */
		AUTO_FREE uint8_t *exact = xcalloc(input.len, 1);

		printf("%s\n", path);
		fflush(stdout);
		LLVMFuzzerTestOneInput(memcpy(exact, input.data, input.len), input.len);
	}
	return 0;
}
