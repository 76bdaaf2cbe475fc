#include "audit/verify.h"

#include <inttypes.h>
#include <stdio.h>

#include "audit/entry.h"
#include "audit/reader.h"
#include "audit/store.h"
#include "base/alloc.h"
#include "base/fs.h"

struct check {
	const char *id;
	const struct public_key *user;
	struct buf mark;
	struct public_key key;
	struct chain marked;
	bool has_mark, ended;
	struct verification *result;
};

const char *record_state_name(enum record_state state)
{
	static const char *const names[] = {
		[RECORD_COMPLETE] = "complete",
		[RECORD_RUNNING] = "running",
		[RECORD_INTERRUPTED] = "interrupted",
		[RECORD_TAMPERED] = "tampered",
	};

	return names[state];
}

static void check_free(struct check *check)
{
	buf_free(&check->mark);
}

/* What is wrong with the next line, or NULL. */
static const char *check_line(struct check *check, const struct record_line *line)
{
	struct chain *chain = &check->result->chain;

	if (check->ended)
		return "was added after the end";
	if (!line->entry)
		return "is not a JSON object";
	if (chain->length == 0) {
		if (json_get_count(line->entry, "version") != RECORD_VERSION)
			return "has a version that this Cordon does not know";
		if (json_get_count(line->entry, "seq") != 1)
			return "is not the first that was written";
		if (!record_key_check(line->entry, check->user, check->id, &check->key))
			return "names a key that yours does not vouch for";
		check->has_mark = mark_check(buf_span(&check->mark), &check->key, &check->marked);
	}
	if (!line_is_signed(line->text, &check->key))
		return "was changed or forged";
	if (!line_follows(line->entry, chain))
		return "is out of place: lines were removed, repeated or reordered";
	chain_extend(chain, line->text);
	check->ended = entry_is_last(line->entry);
	return NULL;
}

/* A crash can leave only the beginning of the very next line. */
static bool could_be_torn(const struct check *check, struct span rest)
{
	AUTO_FREE char *start =
		xasprintf("{\"version\":%d,\"id\":\"%s\",\"seq\":%" PRIu64 ",", RECORD_VERSION,
			  check->id, check->result->chain.length + 1);
	size_t len = MIN(rest.len, strlen(start));

	return span_equal(span_of(rest.data, len), span_of(start, len));
}

static const char *check_ending(const struct check *check, struct span rest, bool running)
{
	if (check->ended)
		return rest.len ? "was added after the end" : NULL;
	if (check->has_mark ? check->result->chain.length < check->marked.length : !running)
		return "is missing: the record was cut short";
	return could_be_torn(check, rest) ? NULL : "was changed or forged";
}

int record_verify(const char *dir, const char *id, const struct public_key *user,
		  struct verification *result, struct err *err)
{
	AUTO(check_free) struct check check = { .id = id, .user = user, .result = result };
	AUTO(record_reader_close) struct record_reader reader = { 0 };
	AUTO(record_line_free) struct record_line line = { 0 };
	AUTO_FREE char *mark_path = store_mark_path(dir, id);
	const char *problem = NULL;
	bool running;
	int r = 0;

	*result = (struct verification){ 0 };
	if (record_reader_open(&reader, dir, id, 0, err) < 0)
		return err_result(err);
	/* In this order, so that a writer which goes on or ends meanwhile raises no alarm. */
	running = log_has_writer(reader.fd);
	if (file_read(AT_FDCWD, mark_path, MARK_SIZE, &check.mark, err) < 0)
		buf_clear(&check.mark);
	while (!problem && (r = record_reader_next(&reader, &line, err)) > 0)
		problem = check_line(&check, &line);
	if (r < 0)
		return r;
	problem = problem ?: check_ending(&check, buf_span(&reader.pending), running);
	if (problem)
		snprintf(result->problem, sizeof(result->problem), "line %" PRIu64 " %s",
			 result->chain.length + 1, problem);
	result->state = problem       ? RECORD_TAMPERED
			: check.ended ? RECORD_COMPLETE
			: running     ? RECORD_RUNNING
				      : RECORD_INTERRUPTED;
	result->torn = result->state == RECORD_INTERRUPTED && reader.pending.len > 0;
	return 0;
}
