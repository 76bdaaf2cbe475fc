/*
 * A migration counts as complete only if QEMU said so, and a command as done only if its own answer
 * says so. Any other answer fails with a reason.
 */
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/io.h"
#include "engine/qemu/qmp.h"
#include "fuzz.h"

/* In an input, this stands for the ID of the command that it answers. */
#define ID_MARK "$ID"
#define ID_KEY "\"id\":\""
#define INPUT_MAX (100 * KIB)

/* QEMU's end, where it has yet to speak. */
static struct {
	int fd;
	struct span answer;
} waiting = { .fd = -1 };

static void say(int fd, struct span words)
{
	CHECK(write_all(fd, words.data, MIN(words.len, INPUT_MAX)) == 0 &&
	      shutdown(fd, SHUT_WR) == 0);
}

static void answer(void)
{
	AUTO(buf_free) struct buf words = { 0 };
	const uint8_t *at = waiting.answer.data, *end = at + waiting.answer.len, *mark;
	char request[KIB] = "";

	CHECK(read_some(waiting.fd, request, sizeof(request) - 1) > 0 && strstr(request, ID_KEY));

	const char *id = strstr(request, ID_KEY) + strlen(ID_KEY);

	while ((mark = memmem(at, (size_t)(end - at), ID_MARK, strlen(ID_MARK)))) {
		buf_add(&words, at, (size_t)(mark - at));
		buf_add(&words, id, strcspn(id, "\""));
		at = mark + strlen(ID_MARK);
	}
	buf_add(&words, at, (size_t)(end - at));
	say(waiting.fd, buf_span(&words));
	waiting.fd = -1;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
ssize_t __real_sendmsg(int fd, const struct msghdr *message, int flags);
ssize_t __wrap_sendmsg(int fd, const struct msghdr *message, int flags);

ssize_t __wrap_sendmsg(int fd, const struct msghdr *message, int flags)
{
	ssize_t sent = __real_sendmsg(fd, message, flags);

	if (waiting.fd >= 0)
		answer();
	return sent;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool holds(struct span text, const char *word)
{
	return memmem(text.data, text.len, word, strlen(word));
}

static void migrate(struct qmp *qmp, int theirs, struct span input)
{
	AUTO_FREE char *version = NULL;
	struct err err = { 0 };

	say(theirs, input);
	if (qmp_open(qmp, &version, &err) < 0 || qmp_await_migration(qmp, &err) < 0)
		CHECK(strstr(err.text, "QEMU"));
	else
		CHECK(version && (holds(input, "completed") || holds(input, "\\")));
}

/* Nothing said beforehand passes for the answer to a later command. */
static void speak_early(struct qmp *qmp, int theirs, struct span input)
{
	struct err err;

	say(theirs, input);
	CHECK(qmp_await_event_blind(qmp, "RESUME", &err) < 0 ||
	      (holds(input, "RESUME") && qmp_call_blind(qmp, "stop", NULL, -1, &err) < 0));
}

static bool has_success_line(struct span input)
{
	for (const uint8_t *end; (end = memchr(input.data, '\n', input.len));) {
		struct span line = span_of(input.data, (size_t)(end - input.data) + 1);

		if (holds(line, ID_MARK) && holds(line, "\"return\""))
			return true;
		input = span_of(end + 1, input.len - line.len);
	}
	return false;
}

static void speak_when_asked(struct qmp *qmp, int theirs, struct span input)
{
	struct err err = { 0 };

	waiting.fd = theirs;
	waiting.answer = input;
	if (qmp_call_blind(qmp, "stop", NULL, -1, &err) < 0)
		CHECK(strstr(err.text, "QEMU"));
	else
		CHECK(has_success_line(input));
	CHECK(waiting.fd < 0);
}

static void converse(void (*talk)(struct qmp *, int, struct span), struct span input,
		     uint64_t deadline_ms)
{
	AUTO(qmp_free) struct qmp qmp = { .deadline_ms = deadline_ms };
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;

	CHECK(socket_pair(SOCK_STREAM, &ours, &theirs) == 0);
	qmp.fd = ours;
	talk(&qmp, theirs, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	struct span input = span_of(data, len);

	converse(migrate, input, UINT64_MAX);
	converse(speak_early, input, UINT64_MAX);
	converse(speak_when_asked, input, UINT64_MAX);
	converse(speak_when_asked, input, 0);
	return 0;
}
