#include "audit/event.h"

#include <stdio.h>

static const char *const act_names[NET_ACT_COUNT] = {
	[NET_LOOKUP] = "lookup",     [NET_CONNECT] = "connect", [NET_REQUEST] = "request",
	[NET_DATAGRAM] = "datagram", [NET_INBOUND] = "inbound", [NET_CLOSE] = "close",
	[NET_RESPONSE] = "response",
};

static const char *const verdict_names[NET_VERDICT_COUNT] = {
	[NET_ALLOWED] = "allowed",     [NET_DENIED] = "denied",
	[NET_UNLISTED] = "unlisted",   [NET_PRIVATE] = "private",
	[NET_HOST_PORT] = "host-port", [NET_OUT_OF_SCOPE] = "out-of-scope",
	[NET_REFUSED] = "refused",
};

const char *net_act_name(enum net_act act)
{
	return act_names[act];
}

const char *net_verdict_name(enum net_verdict verdict)
{
	return verdict_names[verdict];
}

void net_event_set(char *field, size_t size, const char *text)
{
	snprintf(field, size, "%s", text ? text : "");
}

void net_event_put(struct buf *out, const struct net_event *event)
{
	put_u8(out, (uint8_t)event->act);
	put_u8(out, (uint8_t)event->verdict);
	put_le16(out, event->port);
	put_le16(out, event->status);
	put_le32(out, event->repeats);
	put_le64(out, event->connection);
	put_le64(out, event->sent);
	put_le64(out, event->received);
	put_string(out, event->host);
	put_string(out, event->address);
	put_string(out, event->method);
	put_string(out, event->path);
	put_string(out, event->rule);
	put_string(out, event->origin);
	put_string(out, event->detail);
}

static void read_text(struct reader *reader, char *field, size_t size)
{
	struct span text = read_blob(reader);

	if (text.len >= size || (text.len > 0 && memchr(text.data, '\0', text.len)))
		reader->failed = true;
	else if (text.len > 0)
		memcpy(field, text.data, text.len);
}

void net_event_read(struct reader *reader, struct net_event *event)
{
	memset(event, 0, sizeof(*event));
	event->act = read_enum(reader, NET_ACT_COUNT);
	event->verdict = read_enum(reader, NET_VERDICT_COUNT);
	event->port = read_le16(reader);
	event->status = read_le16(reader);
	event->repeats = read_le32(reader);
	event->connection = read_le64(reader);
	event->sent = read_le64(reader);
	event->received = read_le64(reader);
	read_text(reader, event->host, sizeof(event->host));
	read_text(reader, event->address, sizeof(event->address));
	read_text(reader, event->method, sizeof(event->method));
	read_text(reader, event->path, sizeof(event->path));
	read_text(reader, event->rule, sizeof(event->rule));
	read_text(reader, event->origin, sizeof(event->origin));
	read_text(reader, event->detail, sizeof(event->detail));
}

int net_event_parse(struct span in, struct net_event *event, struct err *err)
{
	struct reader reader = reader_of(in);

	net_event_read(&reader, event);
	return reader_done(&reader) ? 0 : err_set(err, EBADMSG, "a network event is malformed");
}
