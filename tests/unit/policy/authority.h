/* Compares two policies by what their fields let a guest do, apart from the code that merges them.
 */
#pragma once

#include "base/text.h"
#include "policy/glob.h"
#include "policy/policy.h"

static inline bool same_text(const char *a, const char *b)
{
	return a && b ? text_equal(a, b) : a == b;
}

static inline bool all_among(const struct strv *some, const struct strv *all)
{
	for (size_t i = 0; i < some->len; i++)
		if (!strv_contains(all, some->items[i]))
			return false;
	return true;
}

static inline bool reaches(const struct policy *policy, const char *name, uint16_t port)
{
	struct destination to = { .port = port };

	CHECK(host_name_clean(name, to.name));
	return network_decide(&policy->network, &to).verdict == NETWORK_ALLOWED;
}

static inline bool hides(const struct policy *policy, const char *path)
{
	AUTO(globs_free) struct globs globs = { 0 };

	for (size_t i = 0; i < policy->hide.len; i++)
		globs_add(&globs, policy->hide.items[i]);
	return globs_cover(&globs, path, false);
}

static inline bool reaches_no_further(const struct policy *inner, const struct policy *outer)
{
	static const char *const names[] = { "a.test", "x.a.test", "y.x.a.test", "b.test" };
	static const uint16_t ports[] = { 22, 80, 443, 5432 };

	for (size_t p = 0; p < ARRAY_LEN(ports); p++) {
		if (network_has_host_port(&inner->network, ports[p]) >
		    network_has_host_port(&outer->network, ports[p]))
			return false;
		for (size_t n = 0; n < ARRAY_LEN(names); n++)
			if (reaches(inner, names[n], ports[p]) > reaches(outer, names[n], ports[p]))
				return false;
	}
	return true;
}

static inline bool is_no_wider(const struct policy *inner, const struct policy *outer)
{
	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		if (inner->boundaries[tier] & ~outer->boundaries[tier])
			return false;
	return inner->tier >= outer->tier && inner->lifetime_ms <= outer->lifetime_ms &&
	       inner->cpus <= outer->cpus && inner->memory <= outer->memory &&
	       inner->disk <= outer->disk && inner->changes <= outer->changes &&
	       inner->record_retention_ms >= outer->record_retention_ms &&
	       (!outer->record_forward || inner->record_forward == outer->record_forward) &&
	       (!outer->on_incident.action ||
		inner->on_incident.action == outer->on_incident.action) &&
	       all_among(&inner->read_only, &outer->read_only) &&
	       all_among(&inner->caches, &outer->caches) &&
	       all_among(&inner->reviewed_refs, &outer->reviewed_refs) &&
	       (inner->reviewed_refs.len || !outer->reviewed_refs.len) &&
	       same_text(inner->engine, outer->engine) && same_text(inner->qemu, outer->qemu) &&
	       same_text(inner->network.proxy, outer->network.proxy) &&
	       hides(inner, "key") >= hides(outer, "key") && reaches_no_further(inner, outer);
}
