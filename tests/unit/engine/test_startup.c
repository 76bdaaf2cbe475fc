/* The conversations with QEMU and with the guest that start a VM, against scripted answers. */
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/io.h"
#include "engine/qemu/qmp.h"
#include "engine/wake.h"
#include "unit.h"
#include "wire/frame.h"
#include "wire/message.h"

#define GREETING                                                                                   \
	"{\"QMP\":{\"version\":{\"qemu\":{\"micro\":3,\"minor\":2,\"major\":7},\"package\":\"Debian 1\"}}}\r\n"
#define DONE "{\"return\":{}}\r\n"
#define MIGRATION(status) "{\"event\":\"MIGRATION\",\"data\":{\"status\":\"" status "\"}}\r\n"

struct peer {
	struct qmp qmp;
	int fd;
};

/* A peer that has said all it will say. The deadline has passed, so nothing waits. */
static struct peer peer_saying(struct span words)
{
	struct peer peer = { 0 };

	assert_int_equal(socket_pair(SOCK_STREAM, &peer.qmp.fd, &peer.fd), 0);
	assert_int_equal(write_all(peer.fd, words.data, words.len), 0);
	return peer;
}

static void peer_close(struct peer *peer)
{
	qmp_free(&peer->qmp);
	fd_close(&peer->qmp.fd);
	fd_close(&peer->fd);
}

static void version_includes_the_package(void **state)
{
	AUTO(peer_close) struct peer peer = peer_saying(span_of_text(GREETING DONE));
	AUTO_FREE char *version = NULL;
	struct err err;

	assert_ok(qmp_open(&peer.qmp, &version, &err), err);
	assert_string_equal(version, "7.2.3 (Debian 1)");
}

static void event_before_an_answer_is_not_lost(void **state)
{
	AUTO(peer_close)
	struct peer peer =
		peer_saying(span_of_text(MIGRATION("active") DONE MIGRATION("completed") DONE));
	struct err err;

	assert_ok(qmp_call(&peer.qmp, "stop", NULL, -1, &err), err);
	assert_false(peer.qmp.migrated);
	assert_ok(qmp_call(&peer.qmp, "cont", NULL, -1, &err), err);
	assert_ok(qmp_await_migration(&peer.qmp, &err), err);
}

static void bad_answers_from_qemu_are_told_apart(void **state)
{
	static char endless[70 * KIB];
	static const char *const cases[][2] = {
		{ "", "did not answer in time" },
		{ "hello\n", "not JSON" },
		{ "[]\n", "names no version" },
		{ GREETING "{\"error\":{\"desc\":\"no way\"}}\n", "QEMU refused: no way" },
		{ GREETING MIGRATION("failed"), "could not transfer" },
		{ endless, "too long" },
	};
	struct err err;

	memset(endless, ' ', sizeof(endless) - 1);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(peer_close) struct peer peer = peer_saying(span_of_text(cases[i][0]));

		assert_refused(qmp_open(&peer.qmp, NULL, &err), err, cases[i][1]);
	}
}

static int wake(struct guest_message answer, uint8_t seed[WAKE_SEED_SIZE], struct err *err)
{
	AUTO(buf_free) struct buf body = { 0 };
	AUTO(buf_free) struct buf bytes = { 0 };
	uint8_t heard[KIB];

	guest_message_put(&body, &answer);
	frame_put(&bytes, &(struct frame){ FRAME_MESSAGE, 0, buf_span(&body) });

	AUTO(peer_close) struct peer peer = peer_saying(buf_span(&bytes));
	int r = guest_wake(peer.qmp.fd, 0, err);
	ssize_t len = read_some(peer.fd, heard, sizeof(heard));

	assert_true(len > WAKE_SEED_SIZE);
	memcpy(seed, heard + len - WAKE_SEED_SIZE, WAKE_SEED_SIZE);
	return r;
}

static void each_guest_is_woken_with_its_own_seed(void **state)
{
	struct guest_message awake = { GUEST_AWAKE, PROTOCOL_VERSION };
	uint8_t one[WAKE_SEED_SIZE], other[WAKE_SEED_SIZE];
	struct err err;

	assert_ok(wake(awake, one, &err), err);
	assert_ok(wake(awake, other, &err), err);
	assert_memory_not_equal(one, other, WAKE_SEED_SIZE);
}

static void guest_that_is_not_awake_is_refused(void **state)
{
	struct guest_message newer = { GUEST_AWAKE, PROTOCOL_VERSION + 1 };
	struct guest_message early = { GUEST_READY };
	struct guest_message failed = { GUEST_FAILED, .text = span_of_text("no disk") };
	uint8_t seed[WAKE_SEED_SIZE];
	struct err err;

	assert_refused(wake(newer, seed, &err), err, "does not match");
	assert_refused(wake(early, seed, &err), err, "does not match");
	assert_refused(wake(failed, seed, &err), err, "no disk");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_includes_the_package),
		cmocka_unit_test(event_before_an_answer_is_not_lost),
		cmocka_unit_test(bad_answers_from_qemu_are_told_apart),
		cmocka_unit_test(each_guest_is_woken_with_its_own_seed),
		cmocka_unit_test(guest_that_is_not_awake_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
