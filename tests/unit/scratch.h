/* A temporary directory for each test that is listed with scratch_test(). */
#pragma once

#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "unit.h"

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

/* The state is the directory's path. It is also the current directory while the test runs. */
static inline int scratch_enter(void **state)
{
	char *dir = xstrdup("/tmp/cordon-unit-XXXXXX");

	*state = dir;
	return mkdtemp(dir) ? chdir(dir) : -1;
}

static inline int scratch_leave(void **state)
{
	AUTO_FREE char *dir = *state;
	struct err err;

	return chdir("/") < 0 ? -1 : tree_remove(AT_FDCWD, dir, &err);
}

/* Makes a file, and the directories above it. */
static inline void scratch_write(const char *path, const char *text)
{
	AUTO_FREE char *parent = path_parent(path);
	struct err err;

	assert_ok(dir_make_all(AT_FDCWD, parent, 0755, &err), err);
	assert_ok(file_write(AT_FDCWD, path, span_of_text(text), 0644, &err), err);
}

static inline void assert_file_holds(const char *path, const char *text)
{
	AUTO(buf_free) struct buf content = { 0 };
	struct err err;

	assert_ok(file_read(AT_FDCWD, path, MIB, &content, &err), err);
	assert_string_equal(buf_text(&content), text);
}
