#include "changes/log.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"

#define BLOCK (4 * KIB)
#define ALIGNED_FROM (64 * KIB)
#define SPILL_AT (256 * KIB)

void log_close(struct log *log)
{
	if (log->open) {
		fd_close(&log->journal_fd);
		fd_close(&log->data_fd);
	}
	buf_free(&log->pending);
	log->open = false;
}

/* After a failed call: whether to make it again. */
static bool room_awaited(struct log *log)
{
	if (!log->await_room || (errno != ENOSPC && errno != EDQUOT))
		return false;
	log->await_room(log->context);
	return true;
}

static int write_at(struct log *log, int fd, uint64_t at, struct span bytes, struct err *err)
{
	for (size_t done = 0; done < bytes.len;) {
		ssize_t written =
			pwrite(fd, bytes.data + done, bytes.len - done, (off_t)(at + done));

		if (written >= 0)
			done += (size_t)written;
		else if (!room_awaited(log))
			return err_sys(err, "cannot write to the state directory");
	}
	return 0;
}

static int open_files(struct log *log, int dir_fd, const char *journal_name, int flags,
		      struct err *err)
{
	AUTO_FREE char *data_name = xasprintf(DATA_FILE_FORMAT, log->last.generation);

	flags |= O_RDWR | O_NOFOLLOW | O_CLOEXEC;
	hasher_start(&log->hasher);
	log->open = true;
	log->dir_fd = dir_fd;
	log->data_fd = openat(dir_fd, data_name, flags, 0600);
	log->journal_fd = log->data_fd < 0 ? -1 : openat(dir_fd, journal_name, flags, 0600);
	return log->journal_fd < 0 ? err_sys(err, "cannot open a set's files") : 0;
}

int log_create(struct log *log, int dir_fd, const char *journal_name, uint32_t generation,
	       struct err *err)
{
	AUTO(buf_free) struct buf front = { 0 };

	log->last.generation = generation;
	if (open_files(log, dir_fd, journal_name, O_CREAT | O_TRUNC, err) < 0)
		return err_result(err);
	journal_put_front(&front);
	return write_at(log, log->journal_fd, 0, buf_span(&front), err);
}

int log_resume(struct log *log, int dir_fd, struct err *err)
{
	AUTO(buf_free) struct buf journal = { 0 };
	struct commit commits[2];

	if (open_files(log, dir_fd, JOURNAL_FILE, 0, err) < 0)
		return err_result(err);
	if (read_to_end(log->journal_fd, JOURNAL_LOG_AT, &journal) < 0)
		return err_sys(err, "cannot read a new set's journal");
	if (journal_read_front(buf_span(&journal), commits, err) < 0)
		return err_result(err);
	log->last = commits[0];
	return 0;
}

static uint64_t block_ceiling(uint64_t offset)
{
	return (offset + BLOCK - 1) / BLOCK * BLOCK;
}

uint64_t log_place(uint64_t end, uint64_t size)
{
	/* So that a file's holes fall on blocks here too. Small files are packed tight. */
	return size >= ALIGNED_FROM ? block_ceiling(end) : end;
}

uint64_t log_holes_between(uint64_t from, uint64_t to)
{
	uint64_t first = block_ceiling(from);
	uint64_t last = to / BLOCK * BLOCK;

	return last > first ? last - first : 0;
}

int log_write_data(struct log *log, uint64_t at, struct span bytes, struct err *err)
{
	log->data_size = MAX(log->data_size, at + bytes.len);
	return write_at(log, log->data_fd, at, bytes, err);
}

int log_resize_data(struct log *log, uint64_t size, struct err *err)
{
	while (size != log->data_size && ftruncate(log->data_fd, (off_t)size) < 0)
		if (!room_awaited(log))
			return err_sys(err, "cannot write to the state directory");
	log->data_size = size;
	return 0;
}

static int write_pending(struct log *log, struct err *err)
{
	uint64_t at = log->hasher.size;

	if (at + log->pending.len > JOURNAL_LOG_MAX)
		return err_set(err, EFBIG, "the set's journal has passed the limit of 2G");
	if (write_at(log, log->journal_fd, JOURNAL_LOG_AT + at, buf_span(&log->pending), err) < 0)
		return err_result(err);
	hasher_add(&log->hasher, at, buf_span(&log->pending));
	buf_clear(&log->pending);
	return 0;
}

int log_spill(struct log *log, struct err *err)
{
	return log->pending.len >= SPILL_AT ? write_pending(log, err) : 0;
}

static int write_slot(struct log *log, struct commit *commit, struct err *err)
{
	AUTO(buf_free) struct buf slot = { 0 };

	commit->serial++;
	journal_put_commit(&slot, commit);
	return write_at(log, log->journal_fd, journal_slot_at(commit), buf_span(&slot), err);
}

/* A failed sync is never tried again: the kernel may have dropped the pages, and would say yes. */
static int sync_file(int fd, struct err *err)
{
	return fdatasync(fd) < 0 ? err_sys(err, "cannot sync the state directory") : 0;
}

int log_commit(struct log *log, uint32_t held, bool complete, struct err *err)
{
	struct commit commit = log->last;

	if (write_pending(log, err) < 0)
		return err_result(err);

	bool news = log->hasher.size != commit.log_size || complete;
	bool sync = news && (held > 0 || log->durable);

	commit.log_size = log->hasher.size;
	commit.data_size = log->data_size;
	commit.held = held;
	commit.complete = complete;
	clock_gettime(CLOCK_REALTIME, &commit.time);
	hasher_finish(&log->hasher, commit.log_size, commit.log_hash);
	/* The slot vouches for the log with a hash, but for the data only by coming after it. */
	if (sync && commit.data_size != log->last.data_size && sync_file(log->data_fd, err) < 0)
		return err_result(err);
	/* A new journal gets both slots, so that one which is not sound has been spoilt. */
	if (commit.serial == 0 && write_slot(log, &commit, err) < 0)
		return err_result(err);
	if (write_slot(log, &commit, err) < 0 || (sync && sync_file(log->journal_fd, err) < 0))
		return err_result(err);
	if (sync && !log->durable && sync_file(log->dir_fd, err) < 0)
		return err_result(err);
	log->durable |= sync;
	log->last = commit;
	return 0;
}
