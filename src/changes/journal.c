#include "changes/journal.h"

#include "base/alloc.h"
#include "base/map.h"
#include "base/path.h"
#include "changes/hash.h"
#include "changes/progress.h"
#include "wire/change_check.h"

#define MAGIC "cordon set\n"

enum item_type {
	ITEM_CHANGE,
	ITEM_FORGET,
	ITEM_BUNDLE,
	ITEM_FORGET_BUNDLE,
	ITEM_TYPE_COUNT,
};

static int damaged(struct err *err, const char *why)
{
	return err_set(err, EBADMSG, "its journal is damaged (%s)", why);
}

/* A blob and its hash. */
static void put_sealed(struct buf *out, struct span bytes)
{
	uint8_t hash[CHANGE_HASH_SIZE];

	hash_bytes(bytes, hash);
	put_blob(out, bytes);
	buf_add(out, hash, sizeof(hash));
}

static struct reader read_sealed(struct reader *reader)
{
	struct reader inner = reader_of(read_blob(reader));
	uint8_t hash[CHANGE_HASH_SIZE];

	hash_bytes(inner.rest, hash);
	inner.failed = !span_equal(read_span(reader, sizeof(hash)), span_of(hash, sizeof(hash)));
	return inner;
}

void journal_put_front(struct buf *out)
{
	size_t end = out->len + JOURNAL_LOG_AT;

	buf_add_text(out, MAGIC);
	put_le32(out, SET_VERSION);
	while (out->len < end)
		put_u8(out, 0);
}

void journal_put_commit(struct buf *out, const struct commit *commit)
{
	AUTO(buf_free) struct buf body = { 0 };

	put_le64(&body, commit->serial);
	put_le32(&body, commit->generation);
	put_le64(&body, commit->log_size);
	put_le64(&body, commit->data_size);
	put_le32(&body, commit->held);
	put_u8(&body, commit->complete);
	put_time(&body, commit->time);
	buf_add(&body, commit->log_hash, sizeof(commit->log_hash));
	put_sealed(out, buf_span(&body));
}

static bool read_commit(struct span sector, struct commit *commit)
{
	struct reader outer = reader_of(sector);
	struct reader body = read_sealed(&outer);

	commit->serial = read_le64(&body);
	commit->generation = read_le32(&body);
	commit->log_size = read_le64(&body);
	commit->data_size = read_le64(&body);
	commit->held = read_le32(&body);
	commit->complete = read_bool(&body);
	commit->time = read_time(&body);
	read_into(&body, commit->log_hash, sizeof(commit->log_hash));
	return reader_done(&body) && commit->log_size <= JOURNAL_LOG_MAX &&
	       commit->data_size <= INT64_MAX;
}

uint64_t journal_slot_at(const struct commit *commit)
{
	return JOURNAL_SECTOR * (1 + commit->serial % 2);
}

int journal_read_front(struct span front, struct commit commits[2], struct err *err)
{
	struct reader reader = reader_of(front);
	struct reader first = reader_of(read_span(&reader, JOURNAL_SECTOR));
	struct span magic = read_span(&first, strlen(MAGIC));
	uint32_t version = read_le32(&first);
	int count = 0;

	if (!span_equal(magic, span_of_text(MAGIC)))
		return damaged(err, "it does not begin as one");
	if (version != SET_VERSION)
		return err_set(err, ENOTSUP,
			       "it has format version %u, and this Cordon reads only version %d",
			       version, SET_VERSION);
	for (int slot = 0; slot < 2; slot++)
		count += read_commit(read_span(&reader, JOURNAL_SECTOR), &commits[count]);
	if (count == 2 && commits[1].serial > commits[0].serial) {
		struct commit older = commits[0];

		commits[0] = commits[1];
		commits[1] = older;
	}
	return count ?: damaged(err, "no flush is on record");
}

static bool has_content(enum entry_type type)
{
	return type == ENTRY_FILE || type == ENTRY_SYMLINK;
}

static void put_entry(struct buf *out, const struct entry *entry)
{
	put_u8(out, (uint8_t)entry->type);
	if (entry->type == ENTRY_ABSENT)
		return;
	put_le16(out, (uint16_t)entry->mode);
	put_time(out, entry->mtime);
	if (has_content(entry->type)) {
		put_le64(out, entry->size);
		buf_add(out, entry->hash, sizeof(entry->hash));
	}
}

static void read_entry(struct reader *reader, struct entry *entry)
{
	entry->type = read_enum(reader, ENTRY_TYPE_COUNT);
	if (entry->type == ENTRY_ABSENT)
		return;
	entry->mode = read_le16(reader);
	entry->mtime = read_time(reader);
	if (has_content(entry->type)) {
		entry->size = read_le64(reader);
		read_into(reader, entry->hash, sizeof(entry->hash));
	}
}

static void put_content(struct buf *out, struct content content)
{
	put_le64(out, content.offset);
	put_le64(out, content.size);
	put_le64(out, content.holes);
}

/* False if it lies outside the data. */
static bool read_content(struct reader *reader, uint64_t data_size, struct content *content)
{
	content->offset = read_le64(reader);
	content->size = read_le64(reader);
	content->holes = read_le64(reader);
	return content->size <= data_size && content->offset <= data_size - content->size &&
	       content->holes <= content->size;
}

void journal_put_change(struct buf *out, const struct change *change)
{
	put_u8(out, ITEM_CHANGE);
	put_string(out, change->path);
	put_entry(out, &change->before);
	put_entry(out, &change->after);
	put_u8(out, change->raced);
	put_u8(out, change->held);
	if (has_content(change->after.type))
		put_content(out, change->content);
}

void journal_put_forget(struct buf *out, const char *path)
{
	put_u8(out, ITEM_FORGET);
	put_string(out, path);
}

void journal_put_bundle(struct buf *out, const struct bundle *bundle)
{
	put_u8(out, ITEM_BUNDLE);
	bundle_put(out, bundle);
	put_u8(out, bundle->held);
	put_content(out, bundle->content);
}

void journal_put_forget_bundle(struct buf *out, const char *repository)
{
	put_u8(out, ITEM_FORGET_BUNDLE);
	put_string(out, repository);
}

/* What stands so far. Each of the functions that read into it yields a fault, or NULL. */
struct standing {
	struct map changes, bundles;
	uint64_t data_size;
};

static void drop_bundle(void *bundle)
{
	if (bundle)
		bundle_free(bundle);
	free(bundle);
}

static const char *read_change(struct reader *log, struct standing *standing)
{
	AUTO_FREE char *path = read_string(log);
	struct change *change = xcalloc(1, sizeof(*change));

	free(map_put(&standing->changes, path, change));
	read_entry(log, &change->before);
	read_entry(log, &change->after);
	change->raced = read_bool(log);
	change->held = read_u8(log) & PROGRESS_HELD;
	if (has_content(change->after.type) &&
	    (!read_content(log, standing->data_size, &change->content) ||
	     change->content.size != change->after.size))
		return "a file lies outside the data";
	if (change->after.type == ENTRY_OTHER ||
	    (change->before.mode | change->after.mode) > ACCESSPERMS)
		return "a change has a type or mode that is never staged";
	return change_path_fault(path);
}

static const char *read_bundle(struct reader *log, struct standing *standing)
{
	struct bundle *bundle = xcalloc(1, sizeof(*bundle));

	bundle_read(log, bundle);
	bundle->held = read_u8(log) & PROGRESS_HELD;
	drop_bundle(map_put(&standing->bundles, bundle->repository, bundle));
	if (!read_content(log, standing->data_size, &bundle->content))
		return "a pack lies outside the data";
	return bundle_fault(bundle);
}

static const char *read_item(struct reader *log, struct standing *standing)
{
	enum item_type type = read_enum(log, ITEM_TYPE_COUNT);

	if (type == ITEM_CHANGE)
		return read_change(log, standing);
	if (type == ITEM_BUNDLE)
		return read_bundle(log, standing);

	AUTO_FREE char *path = read_string(log);

	if (type == ITEM_FORGET)
		free(map_remove(&standing->changes, path));
	else
		drop_bundle(map_remove(&standing->bundles, path));
	return NULL;
}

static void keep_change(const char *path, void *change, void *context)
{
	struct change_set *set = context;

	set->changes[set->change_count] = *(struct change *)change;
	set->changes[set->change_count++].path = xstrdup(path);
}

static void keep_bundle(const char *repository, void *bundle, void *context)
{
	struct change_set *set = context;

	set->bundles[set->bundle_count++] = *(struct bundle *)bundle;
}

static const char *tree_fault(const struct change_set *set)
{
	for (size_t i = 0; i < set->change_count; i++) {
		AUTO_FREE char *parent = path_parent(set->changes[i].path);
		const struct change *above = set_find(set, parent);

		if (set->changes[i].after.type != ENTRY_ABSENT && above &&
		    above->after.type != ENTRY_DIR)
			return "a path lies beneath one that is no directory";
	}
	return NULL;
}

int journal_read_items(struct reader *log, uint64_t data_size, struct change_set *set,
		       struct err *err)
{
	struct standing standing = { .data_size = data_size };
	const char *fault = NULL;

	while (!fault && log->rest.len) {
		fault = read_item(log, &standing);
		if (log->failed)
			fault = "an item is malformed";
		if (standing.changes.len > SET_CHANGES_MAX ||
		    standing.bundles.len > SET_BUNDLES_MAX)
			fault = "it holds more than a set can";
	}
	set->changes = xcalloc(standing.changes.len, sizeof(*set->changes));
	set->bundles = xcalloc(standing.bundles.len, sizeof(*set->bundles));
	map_each(&standing.changes, keep_change, set);
	map_each(&standing.bundles, keep_bundle, set);
	map_clear(&standing.changes, free);
	map_clear(&standing.bundles, free);
	fault = fault ?: tree_fault(set);
	return fault ? damaged(err, fault) : 0;
}
