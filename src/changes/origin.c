#include "changes/origin.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/codec.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"

#define ORIGIN_VERSION 1
#define ORIGIN_SIZE_MAX (16 * KIB)

int origin_save(const char *dir, const struct change_set *set, struct err *err)
{
	AUTO_FREE char *path = path_join(dir, ORIGIN_FILE);
	AUTO(buf_free) struct buf bytes = { 0 };

	put_le32(&bytes, ORIGIN_VERSION);
	put_string(&bytes, set->workspace);
	put_string(&bytes, set->tier);
	put_string(&bytes, set->from);
	put_time(&bytes, set->started);
	return file_write(AT_FDCWD, path, buf_span(&bytes), 0600, err);
}

static int sync_path(const char *path, struct err *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? err_sys(err, "cannot sync the state directory") : 0;
}

int origin_sync(const char *dir, struct err *err)
{
	AUTO_FREE char *path = path_join(dir, ORIGIN_FILE);

	return sync_path(path, err) ?: sync_path(dir, err);
}

int origin_parse(struct span bytes, struct change_set *set, struct err *err)
{
	struct reader reader = reader_of(bytes);
	uint32_t version = read_le32(&reader);

	set->workspace = read_string(&reader);
	set->tier = read_string(&reader);
	set->from = read_optional_string(&reader);
	set->started = read_time(&reader);
	if (version != ORIGIN_VERSION || !reader_done(&reader) || set->workspace[0] != '/')
		return err_set(err, EBADMSG,
			       "its origin is damaged, or from another version of Cordon");
	return 0;
}

int origin_load(const char *dir, struct change_set *set, struct err *err)
{
	AUTO_FREE char *path = path_join(dir, ORIGIN_FILE);
	AUTO(buf_free) struct buf bytes = { 0 };

	if (file_read(AT_FDCWD, path, ORIGIN_SIZE_MAX, &bytes, err) < 0)
		return err_result(err);
	return origin_parse(buf_span(&bytes), set, err);
}
