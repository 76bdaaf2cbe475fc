/* A stored line or mark, which anybody may have edited: nothing unsigned passes or acts. */
#include "audit/entry.h"
#include "audit/refusals.h"
#include "audit/seal.h"
#include "base/alloc.h"
#include "base/text.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO_JSON json_t *entry = json_loadb((const char *)data, len, 0, NULL);
	AUTO(refusals_free) struct refusals refusals = { 0 };
	struct public_key user, key;
	struct secret_key secret;
	struct chain chain = { 0 };

	crypto_sign_seed_keypair(user.bytes, secret.bytes, (uint8_t[crypto_sign_SEEDBYTES]){ 1 });
	CHECK(!line_is_signed(span_of(data, len), &user));
	CHECK(!mark_check(span_of(data, len), &user, &chain));
	if (!json_is_object(entry))
		return 0;
	CHECK(!record_key_check(entry, &user, "a", &key));
	line_follows(entry, &chain);
	time_format(entry_time(entry));
	refusals_add(&refusals, entry);
	free(refusals_text(&refusals, 1));

	AUTO_FREE char *text = entry_describe(entry);
	AUTO_FREE char *escaped = text_escape(text);

	CHECK(text_equal(text, escaped));
	return 0;
}
