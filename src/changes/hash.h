/* The hash of a content that comes in pieces, with holes between them. */
#pragma once

#include <sodium.h>

#include "changes/set.h"

struct hasher {
	crypto_generichash_state state;
	uint64_t size; /* so far */
};

void hasher_start(struct hasher *hasher);
/* What lies between the last piece and `offset` is zeros. */
void hasher_add(struct hasher *hasher, uint64_t offset, struct span bytes);
/* So is what lies before `size`. More may be added afterwards. */
void hasher_finish(struct hasher *hasher, uint64_t size, uint8_t hash[CHANGE_HASH_SIZE]);

void hash_bytes(struct span bytes, uint8_t hash[CHANGE_HASH_SIZE]);
