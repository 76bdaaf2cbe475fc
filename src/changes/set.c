/* Opening one set, and reading its contents, which are a guest's. */
#include "changes/set.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/units.h"
#include "changes/hash.h"
#include "changes/journal.h"
#include "changes/lock.h"
#include "changes/origin.h"
#include "wire/change_stream.h"

#define OPEN_TRIES 8

static int open_part(const char *dir, const char *name, struct err *err)
{
	AUTO_FREE char *path = xasprintf("%s/" LOG_DIR "/%s", dir, name);
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? err_sys(err, "cannot open %s", path) : fd;
}

/* Appends up to `len` more bytes of the journal. */
static int read_more(int fd, uint64_t len, struct buf *out, struct err *err)
{
	struct stat st;
	ssize_t got = -1;

	if (fstat(fd, &st) == 0) {
		len = MIN(len, (uint64_t)st.st_size);
		got = read_full(fd, buf_reserve(out, len), len);
	}
	if (got < 0)
		return err_sys(err, "cannot read its journal");
	out->len += (size_t)got;
	return 0;
}

static bool log_matches(const struct buf *log, const struct commit *commit)
{
	uint8_t hash[CHANGE_HASH_SIZE];

	if (commit->log_size > log->len)
		return false;
	hash_bytes(span_of(log->data, commit->log_size), hash);
	return memcmp(hash, commit->log_hash, sizeof(hash)) == 0;
}

static int open_data(struct change_set *set, const struct commit *commit, struct err *err)
{
	AUTO_FREE char *name = xasprintf(DATA_FILE_FORMAT, commit->generation);
	struct stat st;

	set->data_fd = open_part(set->dir, name, err);
	if (set->data_fd < 0)
		return set->data_fd;
	if (fstat(set->data_fd, &st) < 0 || (uint64_t)st.st_size < commit->data_size)
		return err_set(err, EBADMSG, "its data is damaged (it has been cut short)");
	return 0;
}

static int load(struct change_set *set, bool whole, struct err *err)
{
	AUTO_CLOSE int fd = open_part(set->dir, JOURNAL_FILE, err);
	AUTO(buf_free) struct buf front = { 0 };
	AUTO(buf_free) struct buf log = { 0 };
	struct commit commits[2];
	const struct commit *commit = commits;
	int count;

	if (fd < 0 || read_more(fd, JOURNAL_LOG_AT, &front, err) < 0 ||
	    (count = journal_read_front(buf_span(&front), commits, err)) < 0 ||
	    (whole && read_more(fd, commit->log_size, &log, err) < 0))
		return err_result(err);
	/* After a power cut, a slot may be on disk without all of its log. */
	while (whole && !log_matches(&log, commit))
		if (++commit == commits + count)
			return err_set(err, EBADMSG,
				       "its journal is damaged (a checksum is wrong)");
	if (whole && open_data(set, commit, err) < 0)
		return err_result(err);
	set->flushed = commit->time;
	set->complete = commit->complete;
	/* A spoilt slot may have told of more. */
	set->empty = commits[0].held == 0 && count == 2;

	struct reader reader = reader_of(span_of(log.data, MIN(log.len, commit->log_size)));

	return whole ? journal_read_items(&reader, commit->data_size, set, err) : 0;
}

static int lock_and_load(struct change_set *set, enum set_access access, struct err *err)
{
	int r = -ENOENT;

	if (access == SET_OWN || access == SET_BORROW) {
		set->lock_fd =
			set_lock(set->dir, access == SET_OWN ? USER_OWNER : USER_BORROWER, err);
		if (set->lock_fd < 0)
			return set->lock_fd;
	}
	if (origin_load(set->dir, set, err) < 0)
		return err_result(err);
	/* The data file goes missing if the writer compacts the set after we open its journal. */
	for (int try = 0; try < OPEN_TRIES && r == -ENOENT; try++)
		r = load(set, access != SET_HEADER, err);
	return r;
}

int set_open(const char *sets_dir, const char *id, enum set_access access, struct change_set *set,
	     struct err *err)
{
	AUTO_FREE char *dir = path_join(sets_dir, id);

	if (!set_id_is_valid(id))
		return err_set(err, ENOENT, "there are no staged changes with the ID '%s'", id);
	return set_open_in(dir, id, access, set, err);
}

int set_open_in(const char *dir, const char *id, enum set_access access, struct change_set *set,
		struct err *err)
{
	set->id = xstrdup(id);
	set->dir = xstrdup(dir);
	set->data_fd = set->lock_fd = -1;
	if (lock_and_load(set, access, err) == 0)
		return 0;
	if (!file_exists(set->dir))
		err_describe(err, ENOENT, "there are no staged changes with the ID '%s'", id);
	else if (err->code == EBADMSG)
		err_describe(err, EBADMSG,
			     "cannot read the set %s: %s; `cordon discard %s` removes it", id,
			     err->text, id);
	else
		err_prepend(err, "cannot use the set %s", id);
	set_close(set);
	return err_result(err);
}

void set_close(struct change_set *set)
{
	if (!set->id)
		return;
	for (size_t i = 0; i < set->change_count; i++)
		free(set->changes[i].path);
	for (size_t i = 0; i < set->bundle_count; i++)
		bundle_free(&set->bundles[i]);
	free(set->changes);
	free(set->bundles);
	free(set->id);
	free(set->dir);
	free(set->workspace);
	free(set->tier);
	free(set->from);
	fd_close(&set->data_fd);
	fd_close(&set->lock_fd);
	*set = (struct change_set){ 0 };
}

bool set_is_live(const struct change_set *set)
{
	return set_lock_has_sandbox(set->dir);
}

static int compare_with_path(const void *path, const void *change)
{
	return strcmp(path, ((const struct change *)change)->path);
}

const struct change *set_find(const struct change_set *set, const char *path)
{
	if (set->change_count == 0)
		return NULL;
	return bsearch(path, set->changes, set->change_count, sizeof(*set->changes),
		       compare_with_path);
}

struct copy {
	int fd;
	bool seeks; /* past holes; else they are written as zeros */
	uint64_t done;
};

static int copy_hole(struct copy *copy, uint64_t end)
{
	static const uint8_t zeros[16 * KIB];

	if (copy->seeks && copy->done < end) {
		off_t at = lseek(copy->fd, (off_t)(end - copy->done), SEEK_CUR);

		copy->done = end;
		return at < 0 ? -1 : ftruncate(copy->fd, at);
	}
	while (copy->done < end) {
		size_t len = MIN(end - copy->done, sizeof(zeros));

		if (write_all(copy->fd, zeros, len) < 0)
			return -1;
		copy->done += len;
	}
	return 0;
}

static int copy_piece(uint64_t offset, struct span bytes, void *context, struct err *err)
{
	struct copy *copy = context;

	if (copy_hole(copy, offset) < 0 || write_all(copy->fd, bytes.data, bytes.len) < 0)
		return err_sys(err, "cannot write");
	copy->done += bytes.len;
	return 0;
}

/* Seeking makes a hole only at the end of a regular file. */
static bool can_make_holes(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && lseek(fd, 0, SEEK_CUR) == st.st_size;
}

int set_copy_content(const struct change_set *set, struct content content, int fd, struct err *err)
{
	struct copy copy = { .fd = fd, .seeks = content.holes && can_make_holes(fd) };

	if (content_each(set->data_fd, content.offset, content.size, copy_piece, &copy, err) < 0)
		return err_result(err);
	return copy_piece(content.size, span_of("", 0), &copy, err);
}

int set_read_content(const struct change_set *set, struct content content, size_t limit,
		     struct buf *out, struct err *err)
{
	if (content.size > limit)
		return err_set(err, EFBIG, "it is larger than the limit of %s",
			       format_size(limit).text);

	uint8_t *room = buf_reserve(out, content.size);

	for (uint64_t done = 0; done < content.size;) {
		ssize_t got = pread(set->data_fd, room + done, content.size - done,
				    (off_t)(content.offset + done));

		if (got < 0)
			return err_sys(err, "cannot read the set %s", set->id);
		if (got == 0)
			return err_set(err, EBADMSG, "the set %s has been cut short", set->id);
		done += (uint64_t)got;
	}
	out->len += content.size;
	return 0;
}
