#include "changes/writer.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "changes/origin.h"

static void drop_bundle(void *bundle)
{
	bundle_free(bundle);
	free(bundle);
}

int writer_open(struct writer *writer, const char *dir, struct err *err)
{
	AUTO_FREE char *log_dir = path_join(dir, LOG_DIR);

	writer->origin.dir = xstrdup(dir);
	if (origin_load(dir, &writer->origin, err) < 0)
		return err_result(err);

	int dir_fd = open(log_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0)
		return err_sys(err, "cannot open %s", log_dir);
	return log_resume(&writer->log, dir_fd, err);
}

void writer_close(struct writer *writer)
{
	if (writer->log.open)
		fd_close(&writer->log.dir_fd);
	log_close(&writer->log);
	map_clear(&writer->changes, free);
	map_clear(&writer->bundles, drop_bundle);
	free(writer->origin.dir);
	free(writer->origin.workspace);
	free(writer->origin.tier);
	free(writer->origin.from);
	*writer = (struct writer){ 0 };
}

void writer_begin_content(struct writer *writer, uint64_t size_hint)
{
	writer->size_before = writer->log.data_size;
	writer->content = (struct content){ .offset = log_place(writer->size_before, size_hint) };
	hasher_start(&writer->hasher);
}

struct content writer_content_at(const struct writer *writer, uint64_t size)
{
	struct content content = writer->content;

	content.holes += log_holes_between(content.offset + content.size, content.offset + size);
	content.size = size;
	return content;
}

int writer_add_content(struct writer *writer, uint64_t offset, struct span bytes, struct err *err)
{
	writer->content = writer_content_at(writer, offset);
	writer->content.size += bytes.len;
	hasher_add(&writer->hasher, offset, bytes);
	return log_write_data(&writer->log, writer->content.offset + offset, bytes, err);
}

int writer_end_content(struct writer *writer, uint64_t size, struct content *content,
		       uint8_t hash[CHANGE_HASH_SIZE], struct err *err)
{
	*content = writer->content = writer_content_at(writer, size);
	hasher_finish(&writer->hasher, size, hash);
	return log_resize_data(&writer->log, content->offset + size, err);
}

int writer_drop_content(struct writer *writer, struct err *err)
{
	return log_resize_data(&writer->log, writer->size_before, err);
}

int writer_add_bytes(struct writer *writer, struct span bytes, struct change *change,
		     struct err *err)
{
	writer_begin_content(writer, bytes.len);
	change->after.size = bytes.len;
	if (writer_add_content(writer, 0, bytes, err) < 0)
		return err_result(err);
	return writer_end_content(writer, bytes.len, &change->content, change->after.hash, err);
}

static void charge(struct writer *writer, size_t name_bytes, struct content content)
{
	writer->name_bytes += name_bytes;
	writer->data_bytes += content.size - content.holes;
	writer->hole_bytes += content.holes;
}

static void refund(struct writer *writer, size_t name_bytes, struct content content)
{
	writer->name_bytes -= name_bytes;
	writer->data_bytes -= content.size - content.holes;
	writer->hole_bytes -= content.holes;
}

static int check_and_spill(struct writer *writer, struct err *err)
{
	if (writer->changes.len > SET_CHANGES_MAX)
		return err_set(err, E2BIG, "more than the limit of %d paths have changed",
			       SET_CHANGES_MAX);
	if (writer->bundles.len > SET_BUNDLES_MAX)
		return err_set(err, E2BIG, "more than the limit of %d repositories have commits",
			       SET_BUNDLES_MAX);
	if (writer->name_bytes > SET_NAME_BYTES_MAX)
		return err_set(err, E2BIG,
			       "the names of changed paths and refs exceed the limit of 128M");
	return log_spill(&writer->log, err);
}

static bool remove_change(struct writer *writer, const char *path)
{
	AUTO_FREE struct change *old = map_remove(&writer->changes, path);

	if (old)
		refund(writer, strlen(path), old->content);
	return old != NULL;
}

int writer_put(struct writer *writer, const struct change *change, struct err *err)
{
	struct change *kept = xcalloc(1, sizeof(*kept));

	*kept = *change;
	kept->path = NULL;
	journal_put_change(&writer->log.pending, change);
	charge(writer, strlen(change->path), change->content);

	AUTO_FREE struct change *old = map_put(&writer->changes, change->path, kept);

	if (old)
		refund(writer, strlen(change->path), old->content);
	return check_and_spill(writer, err);
}

int writer_forget(struct writer *writer, const char *path, struct err *err)
{
	if (remove_change(writer, path))
		journal_put_forget(&writer->log.pending, path);
	return log_spill(&writer->log, err);
}

/* A ref is charged for its object IDs too, and for the allocations that hold it. */
static size_t bundle_name_bytes(const struct bundle *bundle)
{
	size_t bytes = strlen(bundle->repository);

	for (size_t i = 0; i < bundle->ref_count; i++)
		bytes += strlen(bundle->refs[i].name) + 256;
	return bytes;
}

static bool remove_bundle(struct writer *writer, const char *repository)
{
	struct bundle *old = map_remove(&writer->bundles, repository);

	if (!old)
		return false;
	refund(writer, bundle_name_bytes(old), old->content);
	drop_bundle(old);
	return true;
}

int writer_put_bundle(struct writer *writer, const struct bundle *bundle, struct err *err)
{
	struct bundle *kept = xcalloc(1, sizeof(*kept));

	kept->repository = xstrdup(bundle->repository);
	kept->branch = bundle->branch ? xstrdup(bundle->branch) : NULL;
	kept->content = bundle->content;
	kept->held = bundle->held;
	for (const struct bundle_ref *ref = bundle->refs; kept->ref_count < bundle->ref_count;
	     ref++)
		bundle_add_ref(kept, ref->name, ref->new_oid, ref->old_oid);
	remove_bundle(writer, kept->repository);
	map_put(&writer->bundles, kept->repository, kept);
	charge(writer, bundle_name_bytes(kept), kept->content);
	journal_put_bundle(&writer->log.pending, kept);
	return check_and_spill(writer, err);
}

int writer_forget_bundle(struct writer *writer, const char *repository, struct err *err)
{
	if (remove_bundle(writer, repository))
		journal_put_forget_bundle(&writer->log.pending, repository);
	return log_spill(&writer->log, err);
}

int writer_commit(struct writer *writer, bool complete, struct err *err)
{
	uint32_t held = (uint32_t)(writer->changes.len + writer->bundles.len);

	if (held && !writer->log.durable && origin_sync(writer->origin.dir, err) < 0)
		return err_result(err);
	return log_commit(&writer->log, held, complete, err);
}
