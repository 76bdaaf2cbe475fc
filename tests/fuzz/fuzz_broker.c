/* The input is a request to a broker that may sign for one name. */
#include "broker/authority.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	static struct authority authority;
	AUTO(buf_free) struct buf answer = { 0 };
	struct err err;

	if (!authority.key)
		CHECK(authority_make(&authority, "fuzz", &err) == 0 &&
		      network_rules_add_text(&authority.policy.allow, RULE_ALLOW, "a.test,inspect",
					     "fuzz", &err) == 0);
	authority_answer(&authority, span_of(data, len), &answer);

	struct reader reader = reader_of(buf_span(&answer));

	if (read_bool(&reader)) {
		struct span certificate = read_blob(&reader);
		/* A dNSName, with its tag and length. */
		struct span name = span_of_text("\x82\6a.test");

		CHECK(memmem(certificate.data, certificate.len, name.data, name.len));
	}
	return 0;
}
