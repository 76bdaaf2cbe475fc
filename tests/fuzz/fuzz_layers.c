/* Whatever an untrusted file says, it is refused or widens nothing. */
#include "../unit/policy/authority.h"
#include "fuzz.h"
#include "policy/layers.h"

static void start(struct policy *policy)
{
	static const char user[] = "files: {hide: [key]}\non_incident: stop\n"
				   "network: {allow: ['*.a.test'], deny: [x.a.test]}";
	struct err err;

	policy_init(policy);
	CHECK(policy_add_file(policy, "user", span_of_text(user), 0, &err) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO(policy_free) struct policy before;
	AUTO(policy_free) struct policy after;
	struct err err;

	start(&before);
	start(&after);
	if (policy_add_file(&after, "input", span_of(data, len), FILE_UNTRUSTED, &err) == 0)
		CHECK(is_no_wider(&after, &before));
	return 0;
}
