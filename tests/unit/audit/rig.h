/* Records in the current directory. */
#pragma once

#include "audit/entry.h"
#include "audit/store.h"
#include "audit/writer.h"
#include "scratch.h"

static inline void rig_open(struct record_writer *writer, const char *id)
{
	struct record_key key;
	struct err err;

	assert_ok(store_make_key(".", id, &key, &err), err);
	assert_ok(record_writer_open(writer, ".", id, &key, FORWARD_NONE, &err), err);
}

/* `fields` are pairs of a key and its text. */
static inline void rig_add_fields(struct record_writer *writer, enum entry_kind kind,
				  const char *const *fields)
{
	AUTO_JSON json_t *entry = entry_new(kind);
	struct err err;

	for (; *fields; fields += 2)
		entry_set_text(entry, fields[0], fields[1]);
	assert_ok(record_writer_add(writer, entry, &err), err);
}

#define rig_add(writer, kind, ...)                                                                 \
	rig_add_fields(writer, kind, (const char *const[]){ __VA_ARGS__, NULL })
