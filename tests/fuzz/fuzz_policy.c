/* A file is either refused by name, or leaves a policy that is within every bound. */
#include "base/text.h"
#include "fuzz.h"
#include "policy/layers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO(policy_free) struct policy policy;
	struct err err;

	policy_init(&policy);
	if (policy_add_file(&policy, "input", span_of(data, len), FILE_MAY_BOUND, &err) < 0) {
		CHECK(text_after(err.text, "input"));
		return 0;
	}
	for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
		unsigned accepted = policy.boundaries[tier];

		CHECK(accepted > 0 && accepted < BOUNDARY_BIT(BOUNDARY_COUNT));
		CHECK(tier == TIER_REVIEWED || !(accepted & BOUNDARY_BIT(BOUNDARY_SHARED_KERNEL)));
	}
	CHECK(policy.tier == TIER_AGENT || policy_origin(&policy, "tier"));
	CHECK(policy.cpus <= 64 && policy.memory >= 128 * MIB && policy.disk >= 64 * MIB);
	CHECK(policy.lifetime_ms >= 1000);
	CHECK(!policy.kernel || policy.kernel[0] == '/');
	for (size_t i = 0; i < policy.hide.len; i++)
		CHECK(policy_item_origin(&policy, "files.hide", i));
	return 0;
}
