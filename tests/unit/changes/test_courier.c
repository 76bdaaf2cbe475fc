/*
 * The courier against the stage process's code, over an overlay in a user namespace. Such an
 * overlay cannot rename a directory of the host's, so that is left to the system tests.
 */
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/courier.h"
#include "rig.h"

#define COMMIT "git commit -q --allow-empty -m"
#define REPOSITORY "git init -q -b main; echo 1 >f; git add f; " COMMIT " first;"

/* The sandbox's PID 1, which runs each packet as a script and answers with its status. */
static struct child init;
static int init_fd = -1;

static void say_ready(void *fd)
{
	CHECK(write_all(*(int *)fd, "", 1) == 0);
}

static int mount_overlay(const struct rig *rig, const struct layer *layer)
{
	AUTO_FREE char *work = xasprintf("%s/work-%s", rig->dir, rig->id);
	AUTO_FREE char *options = xasprintf("userxattr,lowerdir=%s,upperdir=%s,workdir=%s",
					    layer->lower_dir, layer->upper_dir, work);

	return unshare(CLONE_NEWNS) || mkdir(work, 0700) || mkdir(layer->upper_dir, 0755) ||
	       mkdir(layer->lower_dir, 0755) ||
	       mount(rig->workspace, layer->lower_dir, NULL, MS_BIND, NULL) ||
	       mount("overlay", rig->workspace, "overlay", 0, options) ||
	       (mount("proc", "/proc", "proc", 0, NULL) &&
		mount("none", "/proc", "tmpfs", 0, NULL));
}

static _Noreturn void be_init(const struct rig *rig, int stream_fd, int fd)
{
	struct layer layer = { GUEST_WORKSPACE, rig->workspace,
			       xasprintf("%s/upper-%s", rig->dir, rig->id),
			       xasprintf("%s/lower-%s", rig->dir, rig->id) };
	static char script[64 * KIB];
	struct err err;
	ssize_t got;

	CHECK(getpid() == 1 && mount_overlay(rig, &layer) == 0);
	if (fork() == 0) {
		if (courier_run(&(struct guest_setup){ 0 }, &layer, 1, stream_fd, say_ready, &fd,
				&err) < 0)
			print_error("courier: %s\n", err.text);
		shutdown(fd, SHUT_RDWR);
		_exit(0);
	}
	close(stream_fd);
	while ((got = read_some(fd, script, sizeof(script) - 1)) > 0) {
		script[got] = '\0';

		uint8_t status = (uint8_t)rig_shell(rig->workspace, script);

		CHECK(write_all(fd, &status, 1) == 0);
	}
	_exit(0);
}

static void await_success(void)
{
	uint8_t status;

	assert_int_equal(read_some(init_fd, &status, 1), 1);
	assert_int_equal(status, 0);
}

static void end_sandbox(void)
{
	fd_close(&init_fd);
	if (init.pid)
		child_wait(&init);
}

static void start_sandbox(struct rig *rig, const char *id, const char *from)
{
	struct record_stream *stream = &rig->stage.stream;
	AUTO_CLOSE int couriers = -1;
	AUTO_CLOSE int inits = -1;

	end_sandbox();
	rig_start(rig, id, from);
	assert_int_equal(socket_pair(SOCK_STREAM, &stream->fd, &couriers), 0);
	assert_int_equal(socket_pair(SOCK_SEQPACKET, &init_fd, &inits), 0);
	if (child_fork(&init, &rig->err) == 0) {
		fds_close_others((int[]){ couriers, inits }, 2);
		CHECK(unshare(CLONE_NEWPID) == 0);
		if (fork() == 0)
			be_init(rig, couriers, inits);
		fds_close_others(NULL, 0);
		_exit(wait(NULL) < 0);
	}
	fd_close(&couriers);
	fd_close(&inits);
	if (from)
		assert_ok(stage_replay(&rig->stage, rig->sets, id, &rig->err), rig->err);
	record_send(stream, &(struct record){ RECORD_START, .version = RECORD_VERSION });
	assert_ok(record_stream_push(stream, &rig->err), rig->err);
	await_success();
}

static int teardown(void **state)
{
	end_sandbox();
	return rig_teardown(state);
}

static void inside(const char *script)
{
	assert_int_equal(write_all(init_fd, script, strlen(script)), 0);
	await_success();
}

static void flush(struct rig *rig, bool final)
{
	record_send(&rig->stage.stream, &(struct record){ RECORD_FLUSH, .final = final });
	assert_ok(record_stream_push(&rig->stage.stream, &rig->err), rig->err);
	assert_ok(rig_take_flush(rig, final), rig->err);
}

/* Such as "=refs/heads/main HEAD" for each bundle: its repository, and its refs. */
static void assert_bundles(struct rig *rig, const char *brief)
{
	AUTO(buf_free) struct buf found = { 0 };

	for (size_t i = 0; i < rig->set.bundle_count; i++) {
		const struct bundle *bundle = &rig->set.bundles[i];

		buf_printf(&found, "%s%s=", i ? "; " : "", bundle->repository);
		for (size_t k = 0; k < bundle->ref_count; k++)
			buf_printf(&found, "%s%s%s", k ? " " : "", path_name(bundle->refs[k].name),
				   bundle->refs[k].old_oid ? "" : "(new)");
	}
	assert_string_equal(buf_text(&rig->notices), "");
	assert_string_equal(buf_text(&found), brief);
}

static void each_kind_of_change_comes_back(void **state)
{
	struct rig *rig = *state;

	on_host(rig, "mkdir -p gone/sub swapped kept; touch edited run opened gone/sub/f kept/f "
		     "swapped/old to-dir");
	start_sandbox(rig, "a", NULL);
	inside("echo new >edited; chmod +x run; : >>opened; rm -r gone swapped to-dir;"
	       "mkdir empty swapped to-dir; touch swapped/new kept/g; ln -s /nowhere link;"
	       "printf x >\"$(printf 'odd\\n\\377')\"; mkfifo pipe");
	flush(rig, true);
	assert_set(rig,
		   "~edited +empty/ -gone -gone/sub -gone/sub/f +kept/g +link@ +odd\n\377 ~run "
		   "+swapped/new -swapped/old ~to-dir/");
	assert_content(rig, "edited", "new\n");
	assert_content(rig, "link", "/nowhere");
	assert_notice(rig, "not staged: pipe");
	assert_true(rig->set.complete);
}

static void later_flushes_send_only_what_is_new(void **state)
{
	struct rig *rig = *state;

	start_sandbox(rig, "a", NULL);
	inside("head -c 100000 /dev/urandom >big; echo 1 >again; mkdir d; echo >d/passing;"
	       "while [ $(date +%s) -le $(stat -c %Z d/passing) ]; do sleep 0.1; done; sleep 0.1");
	flush(rig, false);
	assert_set(rig, "+again +big +d/ +d/passing");
	assert_false(rig->set.complete);
	inside("echo 2 >again; rm -r d");
	flush(rig, true);
	assert_set(rig, "+again +big");
	assert_content(rig, "again", "2\n");
	assert_int_equal(rig->stage.spent_data, 2);
}

static void holes_travel_as_holes(void **state)
{
	struct rig *rig = *state;

	start_sandbox(rig, "a", NULL);
	inside("truncate -s 16M sparse; echo end >>sparse; truncate -s 1T vast");
	flush(rig, true);
	assert_set(rig, "+sparse");
	assert_int_equal(rig->set.changes[0].content.holes, 16 * MIB);
	assert_notice(rig, "not staged: vast: its holes");
}

static void only_a_final_flush_ends_commands(void **state)
{
	struct rig *rig = *state;

	start_sandbox(rig, "a", NULL);
	/* The lock is held for as long as the sleeper lives. */
	inside("exec 9>../lock; flock 9; sleep 600 &");
	flush(rig, false);
	inside("if flock -n ../lock true; then exit 1; fi");
	flush(rig, true);
	inside("flock -w 60 ../lock true");
}

static void commits_come_back_as_a_pack_of_new_objects(void **state)
{
	struct rig *rig = *state;
	AUTO_FREE char *path = path_join(rig->dir, "pack");
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	on_host(rig, REPOSITORY "git branch other");
	start_sandbox(rig, "a", NULL);
	inside("git status; git pack-refs --all");
	flush(rig, false);
	assert_bundles(rig, "");
	inside("git checkout -q other");
	flush(rig, false);
	assert_bundles(rig, "=HEAD");
	assert_string_equal(rig->set.bundles[0].branch, "refs/heads/other");
	inside("git checkout -q main");
	flush(rig, false);
	assert_bundles(rig, "");
	inside("echo 2 >f; " COMMIT " second f; git tag -am v1 v1; git rev-parse v1 >../tip");
	flush(rig, true);
	assert_set(rig, "~f");
	assert_bundles(rig, "=main v1(new) HEAD");
	assert_ok(set_copy_content(&rig->set, rig->set.bundles[0].content, fd, &rig->err),
		  rig->err);
	on_host(rig, "git index-pack --strict --stdin <../pack; git count-objects -v | grep -x "
		     "'in-pack: 4'; test $(git show $(cat ../tip):f) = 2");
}

static void odd_heads_and_unreadable_refs_lose_no_commit(void **state)
{
	struct rig *rig = *state;

	on_host(rig, REPOSITORY "printf '%040d\\n' 1 >.git/refs/heads/objects-not-seen");
	start_sandbox(rig, "a", NULL);
	inside("git checkout -q --detach; " COMMIT " detached");
	flush(rig, false);
	assert_bundles(rig, "=HEAD");
	assert_null(rig->set.bundles[0].branch);
	assert_true(rig->set.bundles[0].content.size > 0);
	inside("git branch kept; git checkout -q --orphan unborn");
	flush(rig, false);
	assert_bundles(rig, "=kept(new) HEAD");
	inside("seq -f 'create refs/tags/%g kept' 9000 | git update-ref --stdin");
	flush(rig, true);
	assert_notice(rig, "too many refs moved");
	assert_string_equal(rig->set.bundles[0].refs[0].name, "refs/heads/kept");
}

static void every_repository_in_the_tree_is_found(void **state)
{
	struct rig *rig = *state;

	on_host(rig,
		"mkdir ../lib nested idle; for d in ../lib nested idle .; do (cd $d; " REPOSITORY
		"); done; git -c protocol.file.allow=always submodule -q add ../lib 'su b';"
		"git worktree add -q linked");
	start_sandbox(rig, "a", NULL);
	inside("for d in nested 'su b' linked; do (cd \"$d\"; " COMMIT " more); done;"
	       "git worktree add -q added; mkdir fresh; cd fresh;" REPOSITORY);
	flush(rig, false);
	assert_bundles(rig,
		       "=added(new) linked HEAD; fresh=main(new) HEAD(new); linked=linked HEAD; "
		       "nested=main HEAD; su b=main HEAD");
	inside("rm -rf fresh; echo 2 >f; git stash -q 2>/dev/null");
	flush(rig, true);
	assert_int_equal(rig->set.bundle_count, 4);
	assert_notice(rig, "`git stash`");
}

static void replay_brings_files_commits_and_branch(void **state)
{
	struct rig *rig = *state;

	on_host(rig, "mkdir dir target; touch dir/x target/x;" REPOSITORY);
	start_sandbox(rig, "a", NULL);
	inside("git checkout -qb topic; echo 2 >f; " COMMIT
	       " second f; rm -r dir; ln -s target dir;"
	       "echo loose >loose; chmod 500 loose; mkdir fresh; cd fresh;" REPOSITORY);
	flush(rig, true);
	start_sandbox(rig, "b", "a");
	inside("test $(git branch --show-current) = topic; git diff --quiet HEAD;"
	       "git diff --quiet --cached; test $(stat -c %a loose) = 500; test -e target/x;"
	       "test $(git -C fresh log --format=%s) = first; rm loose;" COMMIT " third");
	flush(rig, true);
	assert_set(rig, "~dir@ -dir/x ~f +fresh/ +fresh/f");
	assert_bundles(rig, "=topic(new) HEAD; fresh=main(new) HEAD(new)");
	start_sandbox(rig, "c", "b");
	inside("test $(git rev-list --count HEAD) = 3; git fsck");
}

static void add_random_steps(struct buf *script, uint64_t *seed, int count)
{
	static const char *const paths[] = { "a",   "b",   "c",     "a/a",   "a/b",
					     "b/a", "b/b", "a/a/a", "a/b/c", "b/a/a" };
	static const char *const steps[] = {
		"mkdir -p $x",  "mkdir -p $x",         "echo $n >$x",  "echo $n >>$x",
		"rm -rf $x",    "rm -rf $x; mkdir $x", "mv -T $x $y",  "ln $x $y",
		"chmod 750 $x", "ln -sT none/$n $x",   "cp -aT $x $y", "touch -chd @$n $x",
	};

	for (int i = 0; i < count; i++) {
		buf_printf(script, "x=%s ", paths[draw(seed, ARRAY_LEN(paths))]);
		buf_printf(script, "y=%s ", paths[draw(seed, ARRAY_LEN(paths))]);
		buf_printf(script, "n=%d; ", (int)draw(seed, 1000));
		buf_printf(script, "{ %s; } 2>/dev/null || :\n",
			   steps[draw(seed, ARRAY_LEN(steps))]);
	}
}

#define LISTING                                                                                    \
	"{ find . -type f -printf '%p %m %T@ ' -exec cksum {} ';' -o -printf '%p %y %m %l\\n'; } " \
	"| sort"

static void any_tree_survives_flushes_and_replay(void **state)
{
	struct rig *rig = *state;
	AUTO(buf_free) struct buf script = { 0 };
	uint64_t seed = 2026;

	for (int round = 0; round < 12; round++) {
		AUTO_FREE char *first = xasprintf("first%d", round);
		AUTO_FREE char *second = xasprintf("second%d", round);

		add_random_steps(&script, &seed, 25);
		on_host(rig, buf_text(&script));
		start_sandbox(rig, first, NULL);
		for (int i = 0; i < 4; i++) {
			buf_clear(&script);
			add_random_steps(&script, &seed, 8);
			inside(buf_text(&script));
			flush(rig, i == 3);
			assert_string_equal(buf_text(&rig->notices), "");
		}
		for (size_t i = 0; i < rig->set.change_count; i++)
			assert_false(rig->set.changes[i].raced);
		inside(LISTING " >../listing");
		start_sandbox(rig, second, first);
		inside(LISTING " | diff ../listing - >&2");
		end_sandbox();
		buf_clear(&script);
	}
}

#define sandbox_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, teardown)

static void commits_that_cannot_be_packed_leave_the_set_incomplete(void **state)
{
	struct rig *rig = *state;

	on_host(rig, REPOSITORY);
	start_sandbox(rig, "a", NULL);
	inside("rm f; echo 2 >g; git add -A;" COMMIT " second;"
	       "rm -f .git/objects/$(git rev-parse HEAD:g | sed 's,..,&/,')");
	flush(rig, true);
	assert_notice(rig, "cannot send the commits");
	assert_set(rig, "-f +g");
	assert_false(rig->set.complete);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sandbox_test(each_kind_of_change_comes_back),
		sandbox_test(later_flushes_send_only_what_is_new),
		sandbox_test(holes_travel_as_holes),
		sandbox_test(only_a_final_flush_ends_commands),
		sandbox_test(commits_come_back_as_a_pack_of_new_objects),
		sandbox_test(odd_heads_and_unreadable_refs_lose_no_commit),
		sandbox_test(every_repository_in_the_tree_is_found),
		sandbox_test(replay_brings_files_commits_and_branch),
		sandbox_test(any_tree_survives_flushes_and_replay),
		sandbox_test(commits_that_cannot_be_packed_leave_the_set_incomplete),
	};

	rig_enter_namespaces();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
