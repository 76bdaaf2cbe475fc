/* A rule's clean spelling reads as the same rule, and so does its copy. */
#include "base/alloc.h"
#include "base/text.h"
#include "fuzz.h"
#include "policy/network.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO_FREE char *text = len ? xstrndup((const char *)data, len) : xstrdup("");
	AUTO(network_rules_free) struct network_rules rules = { 0 };
	struct err err;

	if (network_rules_add_text(&rules, RULE_DENY, text, "", &err) < 0)
		return 0;

	AUTO_FREE char *clean = network_rule_host(rules.items);

	CHECK(network_rules_add_text(&rules, RULE_DENY, clean, "", &err) == 0);
	network_rules_add_copy(&rules, &rules.items[1]);

	AUTO_FREE char *again = network_rule_host(&rules.items[2]);

	CHECK(text_equal(clean, again));
	CHECK(network_rule_fits(&rules.items[0], &rules.items[2]));
	CHECK(network_rule_fits(&rules.items[2], &rules.items[0]));
	return 0;
}
