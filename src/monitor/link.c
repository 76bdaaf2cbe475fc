#include "monitor/link.h"

#include "wire/message.h"

void packet_close(struct packet *packet)
{
	for (size_t i = 0; i < packet->fd_count; i++)
		fd_close(&packet->fds[i]);
}

int packet_receive(int link_fd, struct packet *packet, struct err *err)
{
	ssize_t len;

	/* A peer that closes with packets unread causes one ECONNRESET, ahead of its last words. */
	do
		len = receive_with_fds(link_fd, packet->bytes, sizeof(packet->bytes), packet->fds,
				       &packet->fd_count);
	while (len < 0 && (errno == ECONNRESET || errno == EINTR));
	if (len == 0)
		return err_set(err, EPIPE, "the link to the monitor closed");
	if (len < 0)
		return err_sys(err, "cannot read the link to the monitor");
	packet->fields = reader_of(span_of(packet->bytes, (size_t)len));
	packet->type = read_enum(&packet->fields, PACKET_TYPE_COUNT);
	if (packet->fields.failed)
		return err_set(err, EBADMSG, "cordon-monitor does not match this Cordon");
	return 0;
}

int packet_read_file(const struct packet *packet, struct buf *out, struct err *err)
{
	if (packet->fd_count == 0)
		return err_set(err, EBADMSG, "a request came without its file");
	/* Leaves room for the header of the message that takes it to the guest. */
	if (read_to_end(packet->fds[0], HOST_MESSAGE_MAX - KIB, out) < 0)
		return err_sys(err, "cannot read a request");
	return 0;
}

int packet_send(int link_fd, enum packet_type type, struct span fields)
{
	AUTO(buf_free) struct buf bytes = { 0 };

	put_u8(&bytes, (uint8_t)type);
	buf_add(&bytes, fields.data, fields.len);
	return send_with_fds(link_fd, buf_span(&bytes), NULL, 0);
}

int packet_send_file(int link_fd, enum packet_type type, struct span file, const int *fds,
		     size_t fd_count)
{
	AUTO_CLOSE int file_fd = memory_file(file);
	int all[FDS_MAX] = { file_fd };
	uint8_t byte = (uint8_t)type;

	CHECK(fd_count < FDS_MAX);
	for (size_t i = 0; i < fd_count; i++)
		all[i + 1] = fds[i];
	return file_fd < 0 ? -1 : send_with_fds(link_fd, span_of(&byte, 1), all, fd_count + 1);
}
