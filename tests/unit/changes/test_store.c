/* Sets on disk: what a reader sees after flushes, crashes, damage and compaction. */
#include <unistd.h>

#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "rig.h"

static void put_bytes(struct rig *rig, const char *path, struct span bytes)
{
	struct change change = { .path = (char *)path, .after = { ENTRY_FILE, 0644 } };

	assert_ok(writer_add_bytes(&rig->stage.writer, bytes, &change, &rig->err), rig->err);
	assert_ok(writer_put(&rig->stage.writer, &change, &rig->err), rig->err);
}

static void commit(struct rig *rig, bool complete)
{
	assert_ok(writer_commit(&rig->stage.writer, complete, &rig->err), rig->err);
}

static int reopen(struct rig *rig, enum set_access access)
{
	set_close(&rig->set);
	return set_open(rig->sets, "a", access, &rig->set, &rig->err);
}

static struct rig *with_two_flushes(void **state)
{
	struct rig *rig = *state;

	rig_start(rig, "a", NULL);
	put_bytes(rig, "first", span_of_text("1"));
	commit(rig, false);
	put_bytes(rig, "second", span_of_text("2"));
	commit(rig, true);
	return rig;
}

static void a_crash_keeps_the_last_flush(void **state)
{
	struct rig *rig = *state;

	rig_start(rig, "a", NULL);
	put_bytes(rig, "f", span_of_text("flushed"));
	commit(rig, false);
	for (int i = 0; i < 10000; i++)
		put_bytes(rig, "f", span_of_text("never flushed"));
	rig_stop(rig);
	assert_ok(reopen(rig, SET_OWN), rig->err);
	assert_content(rig, "f", "flushed");
	assert_false(rig->set.complete);
}

static void a_torn_flush_yields_the_one_before(void **state)
{
	struct rig *rig = with_two_flushes(state);

	assert_ok(reopen(rig, SET_READ), rig->err);
	assert_set(rig, "+first +second");
	assert_true(rig->set.complete);
	assert_int_equal(rig_shell(rig->sets, "truncate -s -1 a/log/journal"), 0);
	assert_ok(reopen(rig, SET_READ), rig->err);
	assert_set(rig, "+first");
	assert_false(rig->set.complete);
}

static void damage_is_named_and_the_set_can_be_removed(void **state)
{
	struct rig *rig = with_two_flushes(state);

	rig_stop(rig);
	assert_int_equal(rig_shell(rig->sets, ": >a/log/data.0"), 0);
	assert_refused(reopen(rig, SET_READ), rig->err, "cut short); `cordon discard a`");
	assert_int_equal(
		rig_shell(rig->sets,
			  "printf '\\7' | dd of=a/log/journal bs=1 seek=11 conv=notrunc 2>&1"),
		0);
	assert_refused(reopen(rig, SET_READ), rig->err, "format version 7");
	sets_sweep(rig->sets);
	assert_ok(set_remove(rig->sets, "a", &rig->err), rig->err);
	assert_refused(reopen(rig, SET_READ), rig->err, "no staged changes");
}

static void nothing_in_the_log_names_the_workspace_or_the_tier(void **state)
{
	struct rig *rig = with_two_flushes(state);

	rig_stop(rig);
	assert_int_equal(rig_shell(rig->sets, "! grep -rqe workspace -e agent a/log"), 0);
	assert_ok(reopen(rig, SET_HEADER), rig->err);
	assert_string_equal(rig->set.workspace, rig->workspace);
	assert_string_equal(rig->set.tier, "agent");
	assert_int_equal(rig_shell(rig->sets, "truncate -s -1 a/origin"), 0);
	assert_refused(reopen(rig, SET_HEADER), rig->err, "origin is damaged");
}

static void a_set_in_use_cannot_be_taken(void **state)
{
	struct rig *rig = with_two_flushes(state);

	assert_refused(reopen(rig, SET_OWN), rig->err, "still running");
	assert_refused(set_remove(rig->sets, "a", &rig->err), rig->err, "still running");
	rig_stop(rig);
	assert_ok(reopen(rig, SET_BORROW), rig->err);
	assert_refused(set_remove(rig->sets, "a", &rig->err), rig->err, "another cordon command");
	assert_ok(reopen(rig, SET_OWN), rig->err);
}

static void a_sweep_takes_only_empty_sets_that_have_ended(void **state)
{
	struct rig *rig = with_two_flushes(state);

	rig_start(rig, "ended", NULL);
	rig_start(rig, "running", NULL);
	sets_sweep(rig->sets);
	assert_int_equal(rig_shell(rig->sets, "test \"$(echo *)\" = 'a running'"), 0);
}

static void an_id_may_be_a_unique_prefix(void **state)
{
	struct rig *rig = *state;
	AUTO_FREE char *id = NULL;

	rig_start(rig, "abc", NULL);
	rig_start(rig, "abd", NULL);
	assert_refused(sets_resolve_id(rig->sets, "ab", &id, &rig->err), rig->err, "abc, abd");
	assert_refused(sets_resolve_id(rig->sets, "../sets/abc", &id, &rig->err), rig->err,
		       "no st");
	assert_ok(sets_resolve_id(rig->sets, " ABD", &id, &rig->err), rig->err);
	assert_string_equal(id, "abd");
}

static void rewriting_files_for_ever_takes_bounded_room(void **state)
{
	struct rig *rig = *state;
	AUTO_FREE uint8_t *bytes = xcalloc(MIB, 1);
	uint8_t last[4] = { 0 };
	uint64_t seed = 7;

	rig_start(rig, "a", NULL);
	for (uint8_t round = 1; round < 80; round++) {
		uint64_t which = round <= 4 ? round - 1U : draw(&seed, 4);

		memset(bytes, last[which] = round, MIB);
		put_bytes(rig, (char[]){ (char)('a' + which), 0 },
			  span_of(bytes, MIB - draw(&seed, 5000)));
		commit(rig, false);
		assert_ok(writer_compact(&rig->stage.writer, &rig->err), rig->err);
	}
	assert_int_equal(rig_shell(rig->sets, "test $(du -sm a | cut -f1) -le 24"), 0);
	assert_ok(reopen(rig, SET_READ), rig->err);
	assert_set(rig, "+a +b +c +d");
	for (size_t i = 0; i < ARRAY_LEN(last); i++) {
		struct content content = rig->set.changes[i].content;
		AUTO(buf_free) struct buf stored = { 0 };

		assert_ok(set_read_content(&rig->set, content, MIB, &stored, &rig->err), rig->err);
		assert_memory_equal(stored.data, memset(bytes, last[i], MIB), content.size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_crash_keeps_the_last_flush),
		rig_test(a_torn_flush_yields_the_one_before),
		rig_test(damage_is_named_and_the_set_can_be_removed),
		rig_test(nothing_in_the_log_names_the_workspace_or_the_tier),
		rig_test(a_set_in_use_cannot_be_taken),
		rig_test(a_sweep_takes_only_empty_sets_that_have_ended),
		rig_test(an_id_may_be_a_unique_prefix),
		rig_test(rewriting_files_for_ever_takes_bounded_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
