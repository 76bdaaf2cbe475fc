/* The stage process's checks, against a scripted guest. */
#include <sys/mount.h>
#include <unistd.h>

#include "base/io.h"
#include "base/path.h"
#include "changes/progress.h"
#include "rig.h"

#define OID "1111111111111111111111111111111111111111"

static const uint8_t piece[RECORD_DATA_STEP];

static struct rig *started(void **state)
{
	rig_start(*state, "a", NULL);
	return *state;
}

static void flush(struct rig *rig, bool final)
{
	assert_ok(guest_flushes(rig, final), rig->err);
}

static void guest_has(struct rig *rig, const char *path, enum entry_type type)
{
	guest_sends(rig, rig_entry(rig, path, type, 0755));
}

static void guest_links(struct rig *rig, const char *path, struct span text)
{
	struct record link = rig_entry(rig, path, ENTRY_SYMLINK, 0777);

	link.bytes = text;
	guest_sends(rig, link);
}

static void guest_begins(struct rig *rig, const char *path, uint64_t size)
{
	struct record entry = rig_entry(rig, path, ENTRY_FILE, 0644);

	entry.size = size;
	guest_sends(rig, entry);
}

static void guest_adds(struct rig *rig, uint64_t offset, size_t len)
{
	guest_sends(rig,
		    (struct record){ RECORD_DATA, .offset = offset, .bytes = span_of(piece, len) });
}

static void guest_fills(struct rig *rig, const char *path, uint64_t size, uint64_t data_size)
{
	guest_begins(rig, path, size);
	for (uint64_t at = 0; at < data_size; at += sizeof(piece))
		guest_adds(rig, at, sizeof(piece));
	guest_sends(rig, (struct record){ RECORD_END });
}

static void guest_commits(struct rig *rig, const char *repository, const char *ref)
{
	AUTO(record_free) struct record record = { RECORD_BUNDLE };

	record.bundle.repository = xstrdup(repository);
	bundle_add_ref(&record.bundle, "HEAD", OID, NULL);
	bundle_add_ref(&record.bundle, ref, OID, NULL);
	guest_sends(rig, record);
	guest_adds(rig, 0, 32);
	guest_sends(rig, (struct record){ RECORD_END });
}

static void paths_that_climb_out_or_name_git_are_refused(void **state)
{
	struct rig *rig = started(state);

	guest_writes(rig, "../outside", "x");
	guest_writes(rig, "/absolute", "x");
	guest_writes(rig, ".git/hooks/pre-commit", "x");
	guest_has(rig, "sub/.GIT", ENTRY_DIR);
	guest_has(rig, "", ENTRY_ABSENT);
	guest_writes(rig, ".gitignore", "kept");
	flush(rig, true);
	assert_set(rig, "+.gitignore");
	assert_content(rig, ".gitignore", "kept");
	assert_int_equal(rig->stage.writer.log.data_size, 4);
	assert_notice(rig, "not staged: ../outside: its path is not a plain one");
	assert_notice(rig, "not staged: /absolute: ");
	assert_notice(rig, "not staged: .git/hooks/pre-commit: .git never comes back as files");
	assert_notice(rig, "not staged: sub/.GIT: ");
}

static void nothing_is_staged_through_a_link(void **state)
{
	struct rig *rig = *state;

	on_host(rig, "mkdir ../elsewhere; echo secret >../elsewhere/f; ln -s ../elsewhere hosts");
	started(state);
	guest_links(rig, "guests", span_of_text("../elsewhere"));
	guest_writes(rig, "guests/deep/f", "x");
	guest_writes(rig, "hosts/f", "x");
	guest_links(rig, "nul", span_of("a\0b", 3));
	flush(rig, true);
	/* The host's link would be replaced by a directory, and only as a conflict. */
	assert_set(rig, "+guests@ ~hosts/! +hosts/f");
	assert_notice(rig, "guests/deep/f: it lies beneath something that is no directory");
	assert_notice(rig, "nul: no link can have its text");
}

static void devices_and_setuid_bits_stay_behind(void **state)
{
	struct rig *rig = *state;

	on_host(rig, "touch replaced; mkfifo fifo");
	started(state);
	guest_has(rig, "device", ENTRY_OTHER);
	guest_has(rig, "replaced", ENTRY_OTHER);
	guest_has(rig, "fifo", ENTRY_OTHER);
	guest_sends(rig, rig_entry(rig, "tool", ENTRY_FILE, 06755));
	guest_sends(rig, (struct record){ RECORD_END });
	flush(rig, true);
	assert_set(rig, "-replaced +tool");
	assert_int_equal(set_find(&rig->set, "tool")->after.mode, 0755);
	assert_notice(rig, "not staged: device: it is a device");
	assert_notice(rig, "without its setuid or setgid bit: tool");
}

static void host_edits_and_hidden_files_are_raced(void **state)
{
	struct rig *rig = *state;

	on_host(rig, "mkdir busy gone; for f in calm edited removed hidden; do echo 1 >$f; done");
	started(state);
	guest_writes(rig, "calm", "2");
	guest_writes(rig, "edited", "2");
	guest_writes(rig, "removed", "2");
	guest_writes(rig, "created", "2");
	guest_writes(rig, "busy/guests", "2");
	guest_writes(rig, "gone/f", "2");
	guest_sends(rig, (struct record){ RECORD_ENTRY, "hidden", ENTRY_FILE, 0644 });
	guest_sends(rig, (struct record){ RECORD_END });
	on_host(rig, "echo 3 >edited; rm -r removed gone; touch created busy/hosts");
	flush(rig, true);
	assert_set(rig, "+busy/guests ~calm ~created! ~edited! +gone/! +gone/f ~hidden! +removed!");
}

static void a_path_keeps_its_first_before(void **state)
{
	struct rig *rig = *state;

	on_host(rig, "printf one >f; touch -d @0 f");
	started(state);
	guest_writes(rig, "f", "two");
	flush(rig, false);
	on_host(rig, "printf 'the host has more' >f");
	guest_writes(rig, "f", "three");
	flush(rig, false);
	assert_int_equal(rig->set.changes[0].before.size, 3);
	guest_writes(rig, "f", "one");
	flush(rig, true);
	assert_set(rig, "");
}

static void a_cancelled_file_keeps_its_last_content(void **state)
{
	struct rig *rig = started(state);

	guest_writes(rig, "f", "whole");
	flush(rig, false);
	guest_begins(rig, "f", MIB);
	guest_adds(rig, 0, sizeof(piece));
	guest_sends(rig, (struct record){ RECORD_CANCEL });
	flush(rig, true);
	assert_content(rig, "f", "whole");
}

static void holes_past_the_limit_are_refused(void **state)
{
	struct rig *rig = started(state);

	guest_fills(rig, "terabyte", 1024 * GIB, MIB);
	guest_fills(rig, "endless", UINT64_MAX, 0);
	guest_fills(rig, "first", RIG_LIMIT * 3 / 4, 0);
	guest_fills(rig, "second", RIG_LIMIT * 3 / 4, 0);
	flush(rig, false);
	assert_set(rig, "+first");
	assert_notice(rig, "not staged: terabyte: its holes");
	guest_fills(rig, "second", RIG_LIMIT * 3 / 4, 0);
	guest_fills(rig, "first", RIG_LIMIT, 0);
	flush(rig, true);
	assert_set(rig, "+first");
	assert_int_equal(rig->set.changes[0].after.size, RIG_LIMIT);
}

static void data_past_the_limit_fails_and_keeps_the_last_flush(void **state)
{
	static const char *const second[] = { "other", "../refused", "full" };
	static const uint64_t sizes[] = { sizeof(piece), 2 * MIB, 2 * MIB };
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_LEN(second); i++) {
		rig_start(rig, path_name(second[i]), NULL);
		rig->stage.byte_limit = MIB;
		guest_fills(rig, "full", MIB, MIB);
		flush(rig, false);
		guest_fills(rig, second[i], sizes[i], sizes[i]);
		assert_refused(guest_flushes(rig, true), rig->err,
			       "limit of 1M, which --disk sets");
		assert_set(rig, "+full");
		assert_false(rig->set.complete);
	}
}

static void assert_broken(struct rig *rig, const char *words)
{
	AUTO_FREE char *next = xasprintf("%sx", rig->id);

	guest_sends(rig, (struct record){ RECORD_END });
	assert_refused(guest_flushes(rig, true), rig->err, words);
	assert_true(rig->set.empty && !rig->set.complete);
	rig_start(rig, next, NULL);
}

static void breaking_the_protocol_fails(void **state)
{
	struct rig *rig = started(state);

	guest_adds(rig, 0, 1);
	assert_broken(rig, "a record is out of place");
	guest_begins(rig, "longer than it said", 10);
	guest_adds(rig, 0, 11);
	assert_broken(rig, "a piece of a file is out of place");
	guest_begins(rig, "backwards", MIB);
	guest_adds(rig, 4 * KIB, KIB);
	guest_adds(rig, 0, KIB);
	assert_broken(rig, "a piece of a file is out of place");
	guest_begins(rig, "wraps", MIB);
	guest_adds(rig, UINT64_MAX, KIB);
	assert_broken(rig, "a piece of a file is out of place");
	guest_begins(rig, "crumbs", MIB);
	guest_adds(rig, 0, 1);
	guest_adds(rig, 1, 1);
	assert_broken(rig, "too small");
	guest_begins(rig, "open", 1);
	guest_begins(rig, "next", 1);
	assert_broken(rig, "a file has no end");
	guest_sends(rig, (struct record){ RECORD_NOTICE, .bytes = span_of(piece, KIB) });
	rig->script.len -= KIB / 2;
	assert_broken(rig, "ended early");
}

static void too_many_paths_fail(void **state)
{
	struct rig *rig = started(state);

	for (int i = 0; i <= SET_CHANGES_MAX; i++) {
		AUTO_FREE char *path = xasprintf("%x", i);

		guest_sends(rig, (struct record){ RECORD_ENTRY, path, ENTRY_DIR, 0755 });
	}
	assert_broken(rig, "limit of 1000000 paths");
}

static void endless_records_fail_and_notices_are_bounded(void **state)
{
	struct rig *rig = started(state);
	size_t lines = 0;

	for (int i = 0; i < FLUSH_RECORDS_MAX; i++)
		guest_sends(rig, (struct record){ RECORD_NOTICE, .bytes = span_of_text("hi") });
	assert_broken(rig, "limit of 3000000 records");
	assert_notice(rig, "the sandbox says: hi");
	assert_notice(rig, "there is more to say");
	for (size_t i = 0; i < rig->notices.len; i++)
		lines += rig->notices.data[i] == '\n';
	assert_int_equal(lines, STAGE_NOTICES_MAX + 1);
}

static void bundles_are_checked_and_bounded(void **state)
{
	struct rig *rig = started(state);

	guest_commits(rig, "../other", "refs/heads/main");
	guest_commits(rig, "", "refs/replace/" OID);
	for (int i = 0; i <= SET_BUNDLES_MAX; i++) {
		AUTO_FREE char *repository = xasprintf("r%d", i);

		guest_commits(rig, repository, "refs/heads/main");
	}
	flush(rig, true);
	assert_int_equal(rig->set.bundle_count, SET_BUNDLES_MAX);
	assert_int_equal(rig->set.bundles[0].content.size, 32);
	assert_notice(rig, "the commits in ../other: its path is not a plain one");
	assert_notice(rig, "the commits in the workspace: a ref is neither a branch nor a tag");
	assert_notice(rig, "the commits in r1024: 1024 repositories");
}

static void make_room(void *stage)
{
	struct rig *rig = CONTAINER_OF(stage, struct rig, stage);

	stage_await_room(stage);
	assert_int_equal(rig_shell(rig->sets, "rm filler"), 0);
}

static void a_full_disk_stalls_and_loses_nothing(void **state)
{
	struct rig *rig = *state;

	assert_int_equal(mount("tmpfs", rig->sets, "tmpfs", 0, "size=2m"), 0);
	started(state);
	rig->stage.writer.log.await_room = make_room;
	rig->stage.writer.log.context = &rig->stage;
	assert_int_equal(rig_shell(rig->sets, "head -c 1500k /dev/zero >filler"), 0);
	guest_fills(rig, "big", MIB, MIB);
	guest_writes(rig, "last", "here");
	flush(rig, true);
	assert_notice(rig, "is full");
	assert_set(rig, "+big +last");
	assert_content(rig, "last", "here");
	assert_int_equal(umount2(rig->sets, MNT_DETACH), 0);
}

static void replay_skips_what_was_applied_and_keeps_conflicts(void **state)
{
	struct rig *rig = *state;
	AUTO(progress_free) struct progress progress = { 0 };

	on_host(rig, "printf one >held");
	started(state);
	guest_writes(rig, "applied", "x");
	guest_writes(rig, "held", "guest");
	flush(rig, true);
	assert_ok(progress_load(&rig->set, &progress, &rig->err), rig->err);
	progress.changes[0] = PROGRESS_APPLIED;
	assert_ok(progress_save(&rig->set, &progress, &rig->err), rig->err);
	on_host(rig, "printf 'edited between the runs' >held");
	rig_start(rig, "b", "a");
	assert_ok(stage_replay(&rig->stage, rig->sets, "b", &rig->err), rig->err);
	assert_ok(set_remove(rig->sets, "a", &rig->err), rig->err);
	flush(rig, true);
	assert_set(rig, "~held");
	assert_content(rig, "held", "guest");
	assert_int_equal(rig->set.changes[0].before.size, 3);
}

static void removals_wait_while_a_file_is_lacking(void **state)
{
	struct rig *rig = *state;

	on_host(rig, "echo only >old");
	rig_start(rig, "a", NULL);
	guest_sends(rig, rig_entry(rig, "old", ENTRY_ABSENT, 0));
	guest_writes(rig, "other", "x");
	guest_sends(rig, (struct record){ RECORD_MISSED, .of_files = true });
	assert_ok(guest_flushes(rig, true), rig->err);
	assert_set(rig, "+other");
	assert_false(rig->set.complete);
	assert_notice(rig, "no removal is staged");

	guest_writes(rig, "new", "only");
	assert_ok(guest_flushes(rig, true), rig->err);
	assert_set(rig, "+new -old +other");
	assert_true(rig->set.complete);
}

static void a_refused_file_is_lacking_until_it_is_gone(void **state)
{
	struct rig *rig = *state;

	on_host(rig, "echo only >old");
	rig_start(rig, "a", NULL);
	guest_sends(rig, rig_entry(rig, "old", ENTRY_ABSENT, 0));
	guest_writes(rig, "GIT~1", "only");
	assert_ok(guest_flushes(rig, false), rig->err);
	assert_ok(guest_flushes(rig, true), rig->err);
	assert_set(rig, "");
	assert_false(rig->set.complete);

	guest_sends(rig, (struct record){ RECORD_FORGET, .path = "GIT~1" });
	assert_ok(guest_flushes(rig, true), rig->err);
	assert_set(rig, "-old");
	assert_true(rig->set.complete);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(paths_that_climb_out_or_name_git_are_refused),
		rig_test(nothing_is_staged_through_a_link),
		rig_test(devices_and_setuid_bits_stay_behind),
		rig_test(host_edits_and_hidden_files_are_raced),
		rig_test(a_path_keeps_its_first_before),
		rig_test(a_cancelled_file_keeps_its_last_content),
		rig_test(holes_past_the_limit_are_refused),
		rig_test(data_past_the_limit_fails_and_keeps_the_last_flush),
		rig_test(breaking_the_protocol_fails),
		rig_test(too_many_paths_fail),
		rig_test(endless_records_fail_and_notices_are_bounded),
		rig_test(bundles_are_checked_and_bounded),
		rig_test(a_full_disk_stalls_and_loses_nothing),
		rig_test(replay_skips_what_was_applied_and_keeps_conflicts),
		rig_test(removals_wait_while_a_file_is_lacking),
		rig_test(a_refused_file_is_lacking_until_it_is_gone),
	};

	rig_enter_namespaces();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
