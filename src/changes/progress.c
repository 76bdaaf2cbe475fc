#include "changes/progress.h"

#include "base/alloc.h"
#include "base/codec.h"
#include "base/fs.h"
#include "base/path.h"

#define PROGRESS_FILE "progress"
#define PROGRESS_VERSION 1

void progress_free(struct progress *progress)
{
	free(progress->changes);
	free(progress->bundles);
	*progress = (struct progress){ 0 };
}

static bool read_marks(struct reader *reader, uint8_t *marks, size_t count)
{
	uint8_t all = 0;

	read_into(reader, marks, count);
	for (size_t i = 0; i < count; i++)
		all |= marks[i];
	return all <= (PROGRESS_APPLIED | PROGRESS_HELD);
}

bool progress_parse(struct span bytes, const struct change_set *set, struct progress *progress)
{
	struct reader reader = reader_of(bytes);

	return read_le32(&reader) == PROGRESS_VERSION &&
	       read_marks(&reader, progress->changes, set->change_count) &&
	       read_marks(&reader, progress->bundles, set->bundle_count) && reader_done(&reader);
}

int progress_load(const struct change_set *set, struct progress *progress, struct err *err)
{
	AUTO_FREE char *path = path_join(set->dir, PROGRESS_FILE);
	AUTO(buf_free) struct buf bytes = { 0 };
	int r = file_read(AT_FDCWD, path, set->change_count + set->bundle_count + KIB, &bytes, err);

	progress->changes = xcalloc(set->change_count + 1, 1);
	progress->bundles = xcalloc(set->bundle_count + 1, 1);
	for (size_t i = 0; i < set->change_count; i++)
		progress->changes[i] = set->changes[i].held;
	for (size_t i = 0; i < set->bundle_count; i++)
		progress->bundles[i] = set->bundles[i].held;
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	if (!progress_parse(buf_span(&bytes), set, progress))
		return err_set(err, EBADMSG, "%s is damaged, or from another version of Cordon",
			       path);
	return 0;
}

int progress_save(const struct change_set *set, const struct progress *progress, struct err *err)
{
	AUTO_FREE char *path = path_join(set->dir, PROGRESS_FILE);
	AUTO(buf_free) struct buf bytes = { 0 };

	put_le32(&bytes, PROGRESS_VERSION);
	buf_add(&bytes, progress->changes, set->change_count);
	buf_add(&bytes, progress->bundles, set->bundle_count);
	return file_replace(AT_FDCWD, path, buf_span(&bytes), 0600, err);
}
