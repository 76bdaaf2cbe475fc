#include "wire/change.h"

#include <sys/stat.h>

#include "base/alloc.h"

enum entry_type entry_type_of(mode_t mode)
{
	if (S_ISREG(mode))
		return ENTRY_FILE;
	if (S_ISDIR(mode))
		return ENTRY_DIR;
	if (S_ISLNK(mode))
		return ENTRY_SYMLINK;
	return mode ? ENTRY_OTHER : ENTRY_ABSENT;
}

int time_compare(struct timespec a, struct timespec b)
{
	if (a.tv_sec != b.tv_sec)
		return a.tv_sec < b.tv_sec ? -1 : 1;
	return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

void bundle_free(struct bundle *bundle)
{
	for (size_t i = 0; i < bundle->ref_count; i++) {
		free(bundle->refs[i].name);
		free(bundle->refs[i].new_oid);
		free(bundle->refs[i].old_oid);
	}
	free(bundle->refs);
	free(bundle->repository);
	free(bundle->branch);
	*bundle = (struct bundle){ 0 };
}

void bundle_add_ref(struct bundle *bundle, const char *name, const char *new_oid,
		    const char *old_oid)
{
	*ARRAY_PUSH(bundle->refs, bundle->ref_count) =
		(struct bundle_ref){ xstrdup(name), xstrdup(new_oid),
				     old_oid ? xstrdup(old_oid) : NULL };
}

void bundle_put(struct buf *out, const struct bundle *bundle)
{
	put_string(out, bundle->repository);
	put_string(out, bundle->branch);
	put_le32(out, (uint32_t)bundle->ref_count);
	for (size_t i = 0; i < bundle->ref_count; i++) {
		put_string(out, bundle->refs[i].name);
		put_string(out, bundle->refs[i].new_oid);
		put_string(out, bundle->refs[i].old_oid);
	}
}

void bundle_read(struct reader *reader, struct bundle *bundle)
{
	bundle->repository = read_string(reader);
	bundle->branch = read_optional_string(reader);
	for (uint32_t left = read_le32(reader); left > 0 && !reader->failed; left--) {
		struct bundle_ref *ref = ARRAY_PUSH(bundle->refs, bundle->ref_count);

		ref->name = read_string(reader);
		ref->new_oid = read_string(reader);
		ref->old_oid = read_optional_string(reader);
	}
}

void record_free(struct record *record)
{
	free(record->path);
	bundle_free(&record->bundle);
	*record = (struct record){ 0 };
}

static void put_entry(struct buf *out, const struct record *record)
{
	put_string(out, record->path);
	put_u8(out, (uint8_t)record->entry_type);
	put_le16(out, (uint16_t)record->mode);
	put_time(out, record->mtime);
	put_le64(out, record->size);
	put_u8(out, (uint8_t)record->saw.type);
	put_le16(out, (uint16_t)record->saw.mode);
	put_le32(out, record->saw.inode);
	put_le64(out, record->saw.size);
	buf_add(out, record->bytes.data, record->bytes.len);
}

static void read_entry(struct reader *reader, struct record *record)
{
	record->path = read_string(reader);
	record->entry_type = read_enum(reader, ENTRY_TYPE_COUNT);
	record->mode = read_le16(reader);
	record->mtime = read_time(reader);
	record->size = read_le64(reader);
	record->saw.type = read_enum(reader, ENTRY_TYPE_COUNT);
	record->saw.mode = read_le16(reader);
	record->saw.inode = read_le32(reader);
	record->saw.size = read_le64(reader);
	if (record->entry_type == ENTRY_SYMLINK)
		record->bytes = read_span(reader, reader->rest.len);
}

static void put_body(struct buf *out, const struct record *record)
{
	switch (record->type) {
	case RECORD_ENTRY:
		put_entry(out, record);
		break;
	case RECORD_BUNDLE:
		bundle_put(out, &record->bundle);
		break;
	case RECORD_DATA:
		put_le64(out, record->offset);
		buf_add(out, record->bytes.data, record->bytes.len);
		break;
	case RECORD_NOTICE:
		buf_add(out, record->bytes.data, record->bytes.len);
		break;
	case RECORD_FORGET:
	case RECORD_FORGET_BUNDLE:
		put_string(out, record->path);
		break;
	case RECORD_START:
		put_le32(out, record->version);
		break;
	case RECORD_FLUSH:
		put_u8(out, record->final);
		break;
	case RECORD_MISSED:
		put_u8(out, record->of_files);
		break;
	default:
		break;
	}
}

static void read_body(struct reader *reader, struct record *record)
{
	switch (record->type) {
	case RECORD_ENTRY:
		read_entry(reader, record);
		break;
	case RECORD_BUNDLE:
		bundle_read(reader, &record->bundle);
		break;
	case RECORD_DATA:
		record->offset = read_le64(reader);
		record->bytes = read_span(reader, MAX(reader->rest.len, 1));
		break;
	case RECORD_NOTICE:
		record->bytes = read_span(reader, reader->rest.len);
		break;
	case RECORD_FORGET:
	case RECORD_FORGET_BUNDLE:
		record->path = read_string(reader);
		break;
	case RECORD_START:
		record->version = read_le32(reader);
		break;
	case RECORD_FLUSH:
		record->final = read_bool(reader);
		break;
	case RECORD_MISSED:
		record->of_files = read_bool(reader);
		break;
	default:
		break;
	}
}

void record_put(struct buf *out, const struct record *record)
{
	size_t start = out->len;

	put_u8(out, (uint8_t)record->type);
	put_le32(out, 0);
	put_body(out, record);

	size_t end = out->len;

	/* The length is known only now. */
	for (size_t i = 0; i < sizeof(uint32_t); i++)
		out->data[start + 1 + i] = (uint8_t)((end - start - RECORD_HEADER_SIZE) >> (8 * i));
}

int record_parse(struct span in, struct record *record, struct err *err)
{
	struct reader reader = reader_of(in);
	uint8_t type = read_u8(&reader);
	uint32_t len = read_le32(&reader);

	if (reader.failed)
		return 0;
	if (type >= RECORD_TYPE_COUNT)
		return err_set(err, EBADMSG, "a change record has the unknown type %u", type);
	if (len > RECORD_BODY_MAX)
		return err_set(err, EBADMSG, "a change record of %u bytes is over the limit of 1M",
			       len);
	if (len > reader.rest.len)
		return 0;
	reader = reader_of(read_span(&reader, len));
	record->type = type;
	read_body(&reader, record);
	if (!reader_done(&reader))
		return err_set(err, EBADMSG, "a change record of type %u is malformed", type);
	return (int)(RECORD_HEADER_SIZE + len);
}
