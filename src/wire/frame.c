#include "wire/frame.h"

#include "base/codec.h"

int frame_parse(struct span in, size_t message_max, struct frame *frame, struct err *err)
{
	const struct {
		size_t least, most;
	} lengths[FRAME_TYPE_COUNT] = {
		[FRAME_MESSAGE] = { 1, message_max },
		[FRAME_DATA] = { 1, FRAME_DATA_MAX },
		[FRAME_CREDIT] = { 4, 4 },
	};
	struct reader reader = reader_of(in);
	uint8_t type = read_u8(&reader);
	uint32_t stream = read_le32(&reader);
	uint32_t len = read_le32(&reader);

	if (reader.failed)
		return 0;
	if (type >= FRAME_TYPE_COUNT)
		return err_set(err, EBADMSG, "a frame of the unknown type %u", type);
	if (len < lengths[type].least || len > lengths[type].most)
		return err_set(err, EBADMSG, "a frame of %u bytes, where type %u has %zu to %zu",
			       len, type, lengths[type].least, lengths[type].most);
	if ((type == FRAME_MESSAGE) != (stream == 0))
		return err_set(err, EBADMSG, "a frame of type %u on stream %u", type, stream);

	struct span body = read_span(&reader, len);

	if (reader.failed)
		return 0;
	*frame = (struct frame){ type, stream, body };
	return (int)(FRAME_HEADER_SIZE + len);
}

void frame_put_header(struct buf *out, enum frame_type type, uint32_t stream, size_t body_len)
{
	put_u8(out, (uint8_t)type);
	put_le32(out, stream);
	put_le32(out, (uint32_t)body_len);
}

void frame_put(struct buf *out, const struct frame *frame)
{
	frame_put_header(out, frame->type, frame->stream, frame->body.len);
	buf_add(out, frame->body.data, frame->body.len);
}
