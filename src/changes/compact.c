/* Copying what lives in a set into the next generation of its files. */
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "changes/writer.h"
#include "wire/change_stream.h"

#define JOURNAL_DRAFT JOURNAL_FILE ".new"
#define DEAD_BYTES_IGNORED (16 * MIB)
#define ITEM_BYTES_MAX 160 /* in the journal, beside its names */

struct compaction {
	struct log next;
	const struct log *old;
	uint64_t at; /* where the content that is being copied goes */
	struct err *err;
	int result;
};

/* The copy then costs at most twice what was written to cause it. */
static bool is_worth_compacting(const struct writer *writer)
{
	uint64_t items = writer->changes.len + writer->bundles.len;
	uint64_t live = writer->data_bytes + writer->name_bytes + items * ITEM_BYTES_MAX;
	uint64_t all = writer->log.data_size - writer->hole_bytes + writer->log.last.log_size;

	return all > live + live / 2 + DEAD_BYTES_IGNORED;
}

/* A content with holes keeps its place within a block, and so keeps its holes. */
static uint64_t new_offset(uint64_t end, struct content content)
{
	if (content.holes == 0)
		return end;
	return log_place(end, UINT64_MAX) + content.offset % (4 * KIB);
}

static int copy_piece(uint64_t offset, struct span bytes, void *context, struct err *err)
{
	struct compaction *compaction = context;

	return log_write_data(&compaction->next, compaction->at + offset, bytes, err);
}

static void copy_content(struct compaction *compaction, struct content *content)
{
	struct log *next = &compaction->next;
	struct err *err = compaction->err;

	compaction->at = new_offset(next->data_size, *content);
	if (compaction->result < 0 ||
	    content_each(compaction->old->data_fd, content->offset, content->size, copy_piece,
			 compaction, err) < 0 ||
	    log_resize_data(next, compaction->at + content->size, err) < 0 ||
	    log_spill(next, err) < 0)
		compaction->result = err_result(err);
	content->offset = compaction->at;
}

static void copy_change(const char *path, void *value, void *context)
{
	struct compaction *compaction = context;
	struct change change = *(struct change *)value;

	change.path = (char *)path;
	copy_content(compaction, &change.content);
	if (compaction->result == 0)
		journal_put_change(&compaction->next.pending, &change);
}

static void copy_bundle(const char *repository, void *value, void *context)
{
	struct compaction *compaction = context;
	struct bundle bundle = *(struct bundle *)value;

	copy_content(compaction, &bundle.content);
	if (compaction->result == 0)
		journal_put_bundle(&compaction->next.pending, &bundle);
}

static int write_next(struct writer *writer, struct compaction *compaction, struct err *err)
{
	const struct log *old = &writer->log;

	if (log_create(&compaction->next, old->dir_fd, JOURNAL_DRAFT, old->last.generation + 1,
		       err) < 0)
		return err_result(err);
	map_each(&writer->changes, copy_change, compaction);
	map_each(&writer->bundles, copy_bundle, compaction);
	if (compaction->result < 0 ||
	    log_commit(&compaction->next, old->last.held, old->last.complete, err) < 0)
		return err_result(err);
	if (renameat(old->dir_fd, JOURNAL_DRAFT, old->dir_fd, JOURNAL_FILE) < 0)
		return err_sys(err, "cannot replace the set's journal");
	return 0;
}

/* The writer learns the new offsets only once they hold, by laying the contents out again. */
static void relocate(struct content *content, uint64_t *end)
{
	content->offset = new_offset(*end, *content);
	*end = content->offset + content->size;
}

static void relocate_change(const char *path, void *change, void *end)
{
	relocate(&((struct change *)change)->content, end);
}

static void relocate_bundle(const char *repository, void *bundle, void *end)
{
	relocate(&((struct bundle *)bundle)->content, end);
}

static void remove_data(const struct log *log)
{
	AUTO_FREE char *name = xasprintf(DATA_FILE_FORMAT, log->last.generation);

	unlinkat(log->dir_fd, name, 0);
}

int writer_compact(struct writer *writer, struct err *err)
{
	struct compaction compaction = { .old = &writer->log, .err = err };
	struct log *log = &writer->log;
	uint64_t end = 0;

	if (!is_worth_compacting(writer))
		return 0;
	if (write_next(writer, &compaction, err) < 0) {
		unlinkat(log->dir_fd, JOURNAL_DRAFT, 0);
		remove_data(&compaction.next);
		log_close(&compaction.next);
		return err->code == ENOSPC || err->code == EDQUOT ? 0 : err_result(err);
	}
	map_each(&writer->changes, relocate_change, &end);
	map_each(&writer->bundles, relocate_bundle, &end);
	/* Until the rename is on disk, a power cut brings the old journal back. */
	if (fsync(log->dir_fd) == 0)
		remove_data(log);
	compaction.next.await_room = log->await_room;
	compaction.next.context = log->context;
	log_close(log);
	*log = compaction.next;
	return 0;
}
