#include "audit/reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/store.h"
#include "base/alloc.h"
#include "base/io.h"

#define CHUNK (16 * KIB)

int record_reader_open(struct record_reader *reader, const char *dir, const char *id,
		       uint64_t offset, struct err *err)
{
	AUTO_FREE char *path = store_log_path(dir, id);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(err, "cannot read %s", path);
	if (!S_ISREG(st.st_mode))
		return err_set(err, EINVAL, "%s is not a regular file", path);
	if (offset > 0 && lseek(fd, (off_t)offset, SEEK_SET) < 0)
		return err_sys(err, "cannot read %s", path);
	*reader =
		(struct record_reader){ .path = TAKE(path), .fd = fd_take(&fd), .offset = offset };
	return 0;
}

void record_reader_close(struct record_reader *reader)
{
	if (reader->path)
		fd_close(&reader->fd);
	free(TAKE(reader->path));
	buf_free(&reader->pending);
}

void record_line_free(struct record_line *line)
{
	json_decref(TAKE(line->entry));
}

/* What exceeds the limit comes in pieces, none of which is a valid line. */
static int next_text(struct record_reader *reader, struct record_line *line, struct err *err)
{
	struct buf *pending = &reader->pending;
	const uint8_t *end = NULL;
	size_t searched = 0;

	record_line_free(line);
	while (pending->len == searched ||
	       !(end = memchr(pending->data + searched, '\n', pending->len - searched))) {
		if (pending->len > RECORD_LINE_MAX)
			break;
		searched = pending->len;

		ssize_t got = read_some(reader->fd, buf_reserve(pending, CHUNK), CHUNK);

		if (got <= 0)
			return got < 0 ? err_sys(err, "cannot read %s", reader->path) : 0;
		pending->len += (size_t)got;
	}
	line->text = span_of(pending->data, end ? (size_t)(end - pending->data) : pending->len);
	line->offset = reader->offset;
	reader->offset += line->text.len + (end != NULL);
	buf_drain(pending, line->text.len + (end != NULL));
	return 1;
}

static void parse(struct record_line *line)
{
	line->entry = json_loadb((const char *)line->text.data, line->text.len,
				 JSON_REJECT_DUPLICATES, NULL);
	if (!json_is_object(line->entry))
		record_line_free(line);
}

int record_reader_next(struct record_reader *reader, struct record_line *line, struct err *err)
{
	int r = next_text(reader, line, err);

	if (r > 0)
		parse(line);
	return r;
}

int record_reader_find(struct record_reader *reader, const char *word, struct record_line *line,
		       struct err *err)
{
	int r;

	while ((r = next_text(reader, line, err)) > 0) {
		if (!word || memmem(line->text.data, line->text.len, word, strlen(word)))
			parse(line);
		if (line->entry)
			break;
	}
	return r;
}
