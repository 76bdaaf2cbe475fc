/*
 * The signatures of a record, as docs/record.md describes them. The user's key signs only other
 * keys, one for each record, so a monitor can write no record but its own.
 */
#pragma once

#include <sodium.h>

#include "base/buf.h"
#include "base/json.h"

#define RECORD_VERSION 1
#define RECORD_LINE_MAX MIB

struct public_key {
	uint8_t bytes[crypto_sign_PUBLICKEYBYTES];
};

struct secret_key {
	uint8_t bytes[crypto_sign_SECRETKEYBYTES];
};

struct record_key {
	struct secret_key secret;
	struct public_key signer; /* the user's */
	uint8_t voucher[crypto_sign_BYTES];
};

/* How far a record has come. A zeroed chain is an empty record. */
struct chain {
	uint64_t length;
	uint8_t head[crypto_hash_sha256_BYTES]; /* of the last line, without its newline */
};

/* Exactly `len` bytes in lower-case hexadecimal, and nothing else. */
bool hex_decode(struct span text, void *out, size_t len);

struct public_key public_key_of(const struct secret_key *secret);
void record_key_make(const struct secret_key *user, const char *id, struct record_key *key);
/* From a record's first line. False unless `user` vouches for that key and that ID. */
bool record_key_check(const json_t *first, const struct public_key *user, const char *id,
		      struct public_key *key);

/* Appends the line that follows `chain`, without a newline. */
void line_seal(struct buf *out, const struct chain *chain, const struct record_key *key,
	       const char *id, uint64_t time_us, json_t *entry);
bool line_is_signed(struct span line, const struct public_key *key);
/* Whether the line names `chain` as what came before it. */
bool line_follows(const json_t *line, const struct chain *chain);
void chain_extend(struct chain *chain, struct span line);

/* A mark says, in a fixed size and beside the record, how long that was at the least. */
#define MARK_SIZE (16 + 2 * crypto_hash_sha256_BYTES + 2 * crypto_sign_BYTES + 3)

void mark_seal(struct buf *out, const struct chain *chain, const struct record_key *key);
bool mark_check(struct span mark, const struct public_key *key, struct chain *chain);
