/* Both ends of the inspector's messages. The gateway and the monitor read untrusted bytes here. */
#include "gateway/inspect/inspector.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/io.h"

#define REPORT_MAX (6 * INSPECT_FIELD_MAX)

void inspect_target_free(struct inspect_target *target)
{
	for (size_t i = 0; i < target->rule_count; i++) {
		strv_free(&target->rules[i].methods);
		strv_free(&target->rules[i].paths);
		free(target->rules[i].name);
	}
	free(target->rules);
	free(target->host);
	*target = (struct inspect_target){ 0 };
}

void inspect_target_put(struct buf *out, const struct inspect_target *target)
{
	put_le64(out, target->connection);
	put_string(out, target->host);
	put_le16(out, target->port);
	put_le32(out, (uint32_t)target->rule_count);
	for (size_t i = 0; i < target->rule_count; i++) {
		put_u8(out, target->rules[i].deny);
		put_strv(out, &target->rules[i].methods);
		put_strv(out, &target->rules[i].paths);
		put_string(out, target->rules[i].name);
	}
}

void inspect_target_read(struct reader *reader, struct inspect_target *target)
{
	target->connection = read_le64(reader);
	target->host = read_string(reader);
	target->port = read_le16(reader);
	for (uint32_t count = read_le32(reader); count && !reader->failed; count--) {
		struct inspect_rule *rule = ARRAY_PUSH(target->rules, target->rule_count);

		rule->deny = read_bool(reader);
		read_strv(reader, &rule->methods);
		read_strv(reader, &rule->paths);
		rule->name = read_string(reader);
	}
}

int inspector_hand_over(int link_fd, const struct inspect_target *target, int guest_fd,
			struct err *err)
{
	AUTO(buf_free) struct buf packet = { 0 };
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;

	inspect_target_put(&packet, target);
	if (packet.len > INSPECT_TARGET_MAX)
		return err_set(err, E2BIG, "the rules for %s are too many to inspect by",
			       target->host);
	if (socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &ours, &theirs) < 0 ||
	    send_with_fds(link_fd, buf_span(&packet), (int[]){ guest_fd, theirs }, 2) < 0)
		return err_sys(err, "cannot hand a connection to the inspector");
	return fd_take(&ours);
}

enum tether_news tether_read(int tether_fd, struct tether_totals *totals)
{
	uint8_t bytes[32];
	ssize_t len = recv(tether_fd, bytes, sizeof(bytes), 0);

	/* A peer that closes with packets unread causes one ECONNRESET, ahead of its last words. */
	if (len < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
		return TETHER_QUIET;

	struct reader reader = reader_of(span_of(bytes, (size_t)MAX(len, 0)));
	uint8_t type = read_enum(&reader, TETHER_PACKET_END + 1);
	uint64_t sent = read_le64(&reader);
	uint64_t received = read_le64(&reader);

	if (!reader_done(&reader))
		return TETHER_ENDED;
	*totals = (struct tether_totals){ sent, received };
	return type == TETHER_PACKET_DIAL ? TETHER_DIAL : TETHER_ENDED;
}

/* An inspector that asks without reading the answers must not stall the gateway. */
static void answer(int tether_fd, struct span packet, const int *fds, size_t fd_count)
{
	struct pollfd room = { tether_fd, POLLOUT };

	if (poll(&room, 1, 0) != 1 || send_with_fds(tether_fd, packet, fds, fd_count) < 0)
		shutdown(tether_fd, SHUT_RDWR);
}

void tether_give(int tether_fd, int upstream_fd)
{
	uint8_t type = TETHER_PACKET_SOCKET;

	answer(tether_fd, span_of(&type, 1), &upstream_fd, 1);
}

void tether_fail(int tether_fd, bool refused, const char *why)
{
	AUTO(buf_free) struct buf packet = { 0 };

	put_u8(&packet, refused ? TETHER_PACKET_REFUSED : TETHER_PACKET_FAILED);
	buf_add(&packet, why, strnlen(why, TETHER_PACKET_MAX - 1));
	answer(tether_fd, buf_span(&packet), NULL, 0);
}

void inspect_report_free(struct inspect_report *report)
{
	free(report->host);
	free(report->method);
	free(report->path);
	free(report->rule);
	free(report->reason);
	*report = (struct inspect_report){ 0 };
}

static void put_field(struct buf *out, const char *text)
{
	put_blob(out, span_of(text, text ? strnlen(text, INSPECT_FIELD_MAX) : 0));
}

void inspect_report_put(struct buf *out, const struct inspect_report *report)
{
	AUTO(buf_free) struct buf body = { 0 };

	put_le64(&body, report->connection);
	put_u8(&body, (uint8_t)report->verdict);
	put_field(&body, report->host);
	put_le16(&body, report->port);
	put_field(&body, report->method);
	put_field(&body, report->path);
	put_field(&body, report->rule);
	put_field(&body, report->reason);
	put_blob(out, buf_span(&body));
}

static char *read_field(struct reader *reader)
{
	char *text = read_string(reader);

	reader->failed |= strlen(text) > INSPECT_FIELD_MAX;
	return text;
}

int inspect_report_parse(struct span in, struct inspect_report *report, struct err *err)
{
	struct reader outer = reader_of(in);
	uint32_t len = read_le32(&outer);
	struct reader reader = reader_of(read_span(&outer, len));

	if (len > REPORT_MAX)
		return err_set(err, EBADMSG, "the inspector sent a report that is too long");
	if (outer.failed)
		return 0;
	report->connection = read_le64(&reader);
	report->verdict = read_enum(&reader, INSPECT_VERDICT_COUNT);
	report->host = read_field(&reader);
	report->port = read_le16(&reader);
	report->method = read_field(&reader);
	report->path = read_field(&reader);
	report->rule = read_field(&reader);
	report->reason = read_field(&reader);
	if (reader_done(&reader))
		return (int)(in.len - outer.rest.len);
	inspect_report_free(report);
	return err_set(err, EBADMSG, "the inspector sent a malformed report");
}
