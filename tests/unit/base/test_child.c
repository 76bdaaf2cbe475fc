#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/loop.h"
#include "base/text.h"
#include "unit.h"

static int run_script(struct launch *launch, const char *script, struct capture *capture,
		      struct err *err)
{
	strv_add_all(&launch->argv, "/bin/sh", "-c", script);
	return child_run(launch, NULL, capture, err);
}

static void child_gets_only_what_it_is_given(void **state)
{
	AUTO(launch_free) struct launch launch = { .cwd = "/usr" };
	AUTO(capture_free) struct capture capture = { 0 };
	AUTO_CLOSE int given = memory_file(span_of_text("given"));
	AUTO_CLOSE int withheld = dup2(given, 7);
	struct err err;

	setenv("WITHHELD", "1", 1);
	strv_add(&launch.env, "GIVEN=1");
	launch_pass_fd(&launch, given, 5);
	assert_ok(run_script(&launch, "echo $GIVEN$WITHHELD $PWD; ls /proc/$$/fd; cat <&5",
			     &capture, &err),
		  err);
	assert_string_equal(buf_text(&capture.out), "1 /usr\n0\n1\n2\n5\ngiven");
}

static void ignored_signal_is_not_inherited(void **state)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };
	struct err err;

	signal(SIGUSR1, SIG_IGN);
	assert_ok(run_script(&launch, "printf 'a\\nb\\n' >&2; kill -USR1 $$", &capture, &err), err);
	assert_int_equal(capture.status, 128 + SIGUSR1);
	assert_refused(capture_check(&capture, "sh", &err), err, "sh was killed by SIGUSR1: a; b");
}

static void failure_to_start_names_its_cause(void **state)
{
	AUTO(launch_free) struct launch launch = { 0 };
	struct child child = { 0 };
	struct err err;

	strv_add(&launch.argv, "/no/such/program");
	assert_refused(child_start(&launch, NULL, &child, &err), err, "/no/such/program: No such");
	assert_int_equal(err.code, ENOENT);
	assert_int_equal(child.pid, 0);
}

static void output_is_kept_up_to_the_limit(void **state)
{
	AUTO(launch_free) struct launch fits = { 0 };
	AUTO(launch_free) struct launch endless = { 0 };
	AUTO(capture_free) struct capture capture = { .limit = 100000 };
	struct err err;

	assert_ok(run_script(&fits, "seq 99999 >&2; head -c 100000 /dev/zero", &capture, &err),
		  err);
	assert_int_equal(capture.out.len, 100000);
	assert_true(capture.errors.len <= 4 * KIB);
	assert_true(text_ends_with(buf_text(&capture.errors), "99999\n"));
	assert_refused(run_script(&endless, "exec yes", &capture, &err), err,
		       "more than the limit");
}

static void program_is_stopped_at_its_deadline(void **state)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(capture_free) struct capture capture = { .deadline_ms = clock_now_ms() + 20 };
	struct err err;

	assert_refused(run_script(&launch, "exec sleep 600", &capture, &err), err, "took too long");
}

static void child_dies_with_its_parent(void **state)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO_CLOSE int read_end = -1;
	AUTO_CLOSE int write_end = -1;
	struct child parent, child;
	struct err err;

	assert_int_equal(pipe_pair(&read_end, &write_end), 0);
	strv_add_all(&launch.argv, "/bin/sleep", "600");
	launch_pass_fd(&launch, write_end, STDOUT_FILENO);
	if (child_fork(&parent, &err) == 0)
		_exit(child_start(&launch, NULL, &child, &err) < 0);
	fd_close(&write_end);
	assert_int_equal(child_wait(&parent), 0);
	assert_int_equal(fd_wait(read_end, POLLIN, clock_now_ms() + 300000), 0);
}

static struct {
	struct loop loop;
	struct watch timers[2];
	int calls;
} race;

static void close_both(struct watch *timer, uint32_t events)
{
	race.calls++;
	loop_close(&race.loop, &race.timers[0]);
	loop_close(&race.loop, &race.timers[1]);
}

static void watch_closed_during_a_turn_is_not_called(void **state)
{
	struct err err;

	assert_ok(loop_init(&race.loop, &err), err);
	for (size_t i = 0; i < 2; i++) {
		assert_ok(timer_open(&race.loop, &race.timers[i], close_both, &err), err);
		timer_set(&race.timers[i], NEVER);
	}
	loop_turn(&race.loop, 0);
	assert_int_equal(race.calls, 0);
	for (size_t i = 0; i < 2; i++) {
		timer_set(&race.timers[i], 0);
		assert_int_equal(fd_wait(race.timers[i].fd, POLLIN, NEVER), 0);
	}
	loop_turn(&race.loop, -1);
	assert_int_equal(race.calls, 1);
	loop_free(&race.loop);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(child_gets_only_what_it_is_given),
		cmocka_unit_test(ignored_signal_is_not_inherited),
		cmocka_unit_test(failure_to_start_names_its_cause),
		cmocka_unit_test(output_is_kept_up_to_the_limit),
		cmocka_unit_test(program_is_stopped_at_its_deadline),
		cmocka_unit_test(child_dies_with_its_parent),
		cmocka_unit_test(watch_closed_during_a_turn_is_not_called),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
