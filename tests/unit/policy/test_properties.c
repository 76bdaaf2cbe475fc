/* Seeded, random stacks of layers. */
#include "authority.h"
#include "base/alloc.h"
#include "policy/layers.h"
#include "unit.h"

#define ROUNDS 2000

static const struct sample {
	const char *form; /* the value replaces the % */
	const char *flag;
	const char *values[6];
} samples[] = {
	{ "tier: %", "tier", { "reviewed", "agent", "adversarial" } },
	{ "lifetime: %", "lifetime", { "1m", "1h", "9h" } },
	{ "cpus: %", "cpus", { "1", "4", "9" } },
	{ "memory: %", "memory", { "1G", "2G", "9G" } },
	{ "disk: %", "disk", { "1G", "8G", "9G" } },
	{ "changes: %", "changes", { "discard", "stage", "live" } },
	{ "engine: %", "engine", { "qemu", "gvisor" } },
	{ "cache: [%]", "cache", { "pip", "npm" } },
	{ "boundaries: {agent: [%]}", NULL, { "hardware", "hardware, emulated", "emulated" } },
	{ "reviewed_refs: [%]", NULL, { "refs/a", "refs/a, refs/b", "refs/b" } },
	{ "on_incident: %", NULL, { "log", "stop", "{notify: [/n]}" } },
	{ "engines: {qemu: {binary: %}}", NULL, { "/q", "/r" } },
	{ "record: {retention: %,", NULL, { "1d", "99d" } },
	{ "forward: %}", NULL, { "none", "syslog", "journald" } },
	{ "files: {read_only: [%],", "ro", { "/a", "/b" } },
	{ "hide: [%]}", NULL, { "key", "'!key'", "'*'" } },
	{ "network: {allow: ['%'],", "allow", { "a.test", "*.a.test", "x.a.test:22", "*:*", "*" } },
	{ "deny: [%],", NULL, { "a.test", "'*.a.test:80'" } },
	{ "host_ports: [%],", "allow-host-port", { "22", "5432" } },
	{ "proxy: %}", NULL, { "none", "http://p.test" } },
};

static uint64_t seed = 1;

static size_t below(size_t limit)
{
	return draw(&seed, limit);
}

static const char *pick(const struct sample *sample)
{
	size_t count = 1;

	while (sample->values[count])
		count++;
	return sample->values[below(count)];
}

/* Has each key with a chance of one in `rarity`. A key that is left out leaves its braces. */
static char *fragment(size_t rarity)
{
	struct buf out = { 0 };

	buf_add_text(&out, "{");
	for (const struct sample *one = samples; one < samples + ARRAY_LEN(samples); one++) {
		const char *form = one->form, *hole = strchr(form, '%'), *brace = strchr(form, '{');
		bool continues = text_ends_with(form, ",");

		if (below(rarity) == 0)
			buf_printf(&out, "%.*s%s%s%s", (int)(hole - form), form, pick(one),
				   hole + 1, continues ? " " : ", ");
		else if (continues && brace)
			buf_printf(&out, "%.*s", (int)(brace + 1 - form), form);
		else if (!brace && text_ends_with(form, "}"))
			buf_add_text(&out, "}, ");
	}
	buf_add_text(&out, "}");
	return buf_take_text(&out);
}

/* False if it is refused, which must not be for its syntax. */
static bool adds(struct policy *policy, const char *before, const char *text, const char *after,
		 unsigned flags)
{
	AUTO_FREE char *whole = xasprintf("%s%s%s", before, text, after);
	struct err err;
	int r = policy_add_file(policy, "p", span_of_text(whole), flags, &err);

	if (r < 0 && r != -EPERM && r != -ENOKEY)
		fail_msg("%s in %s", err.text, whole);
	return r == 0;
}

static bool adds_any_layer(struct policy *policy)
{
	const struct sample *sample = &samples[below(ARRAY_LEN(samples))];
	AUTO_FREE char *text = fragment(12);
	struct err err;

	switch (below(4)) {
	case 0:
		return adds(policy, "", text, "", 0);
	case 1:
		return adds(policy, "ceiling: ", text, "", FILE_MAY_BOUND);
	case 2:
		return adds(policy, "profiles: {p: ", text, "}", 0) &&
		       policy_add_profile(policy, "p", &err) == 0;
	default:
		return !sample->flag ||
		       policy_add_flag(policy, sample->flag, pick(sample), &err) == 0;
	}
}

/* A ceiling that has every key, read as a plain policy, is the most that may come of it. */
static void no_file_profile_or_flag_exceeds_a_ceiling(void **state)
{
	size_t accepted = 0;

	for (size_t round = 0; round < ROUNDS; round++) {
		AUTO(policy_free) struct policy most;
		AUTO(policy_free) struct policy policy;
		AUTO_FREE char *ceiling = fragment(1);
		size_t layers = below(4);
		struct err err;

		policy_init(&most);
		policy_init(&policy);
		assert_true(adds(&most, "", ceiling, "", 0));
		assert_true(adds(&policy, "ceiling: ", ceiling, "", FILE_MAY_BOUND));
		while (layers > 0 && adds_any_layer(&policy))
			layers--;
		if (layers > 0 || policy_finish(&policy, (struct provenance){ 0 }, &err) < 0)
			continue;
		accepted++;
		if (!is_no_wider(&policy, &most))
			fail_msg("round %zu exceeds %s", round, ceiling);
	}
	assert_in_range(accepted, ROUNDS / 10, ROUNDS - ROUNDS / 10);
}

static void an_untrusted_file_never_widens_anything(void **state)
{
	size_t accepted = 0;

	for (size_t round = 0; round < ROUNDS; round++) {
		AUTO(policy_free) struct policy before;
		AUTO(policy_free) struct policy after;
		AUTO_FREE char *user = fragment(2);
		AUTO_FREE char *project = fragment(10);

		policy_init(&before);
		policy_init(&after);
		assert_true(adds(&before, "", user, "", 0) && adds(&after, "", user, "", 0));
		if (!adds(&after, "", project, "", FILE_UNTRUSTED))
			continue;
		accepted++;
		if (!is_no_wider(&after, &before) ||
		    after.on_incident.notify.len != before.on_incident.notify.len)
			fail_msg("%s widens %s", project, user);
	}
	assert_in_range(accepted, ROUNDS / 10, ROUNDS - ROUNDS / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_file_profile_or_flag_exceeds_a_ceiling),
		cmocka_unit_test(an_untrusted_file_never_widens_anything),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
