#include "changes/hash.h"

void hasher_start(struct hasher *hasher)
{
	hasher->size = 0;
	crypto_generichash_init(&hasher->state, NULL, 0, CHANGE_HASH_SIZE);
}

void hasher_add(struct hasher *hasher, uint64_t offset, struct span bytes)
{
	static const uint8_t zeros[16 * KIB];

	CHECK(offset >= hasher->size);
	while (hasher->size < offset) {
		size_t len = MIN(offset - hasher->size, sizeof(zeros));

		crypto_generichash_update(&hasher->state, zeros, len);
		hasher->size += len;
	}
	if (bytes.len)
		crypto_generichash_update(&hasher->state, bytes.data, bytes.len);
	hasher->size += bytes.len;
}

void hasher_finish(struct hasher *hasher, uint64_t size, uint8_t hash[CHANGE_HASH_SIZE])
{
	hasher_add(hasher, size, span_of("", 0));

	crypto_generichash_state spent = hasher->state;

	crypto_generichash_final(&spent, hash, CHANGE_HASH_SIZE);
}

void hash_bytes(struct span bytes, uint8_t hash[CHANGE_HASH_SIZE])
{
	struct hasher hasher;

	hasher_start(&hasher);
	hasher_add(&hasher, 0, bytes);
	hasher_finish(&hasher, bytes.len, hash);
}
