#include "base/random.h"

#include <unistd.h>

#include "base/text.h"

void random_fill(void *out, size_t len)
{
	CHECK(getentropy(out, len) == 0);
}

char *random_hex(size_t len)
{
	uint8_t bytes[32];

	CHECK(len <= sizeof(bytes));
	random_fill(bytes, len);
	return text_hex(span_of(bytes, len));
}
