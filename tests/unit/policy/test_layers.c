#include "base/alloc.h"
#include "base/text.h"
#include "policy/layers.h"
#include "policy/shipped.h"
#include "unit.h"

#define HARDWARE BOUNDARY_BIT(BOUNDARY_HARDWARE)

static int try_add(struct policy *policy, const char *name, const char *text, unsigned flags,
		   struct err *err)
{
	return policy_add_file(policy, name, span_of_text(text), flags, err);
}

static void add(struct policy *policy, const char *name, const char *text, unsigned flags)
{
	struct err err;

	assert_ok(try_add(policy, name, text, flags, &err), err);
}

static void start(struct policy *policy, const char *organisation)
{
	policy_init(policy);
	add(policy, "org", organisation, FILE_MAY_BOUND);
}

static void each_key_is_bounded_by_its_ceiling(void **state)
{
	static const char *const cases[][4] = {
		/* The key's section, its ceiling, a value that fits, one that does not. */
		{ "tier", "agent", "adversarial", "reviewed" },
		{ "boundaries: {agent", "[hardware, emulated]}", "[emulated]}",
		  "[userspace-kernel]}" },
		{ "engine", "qemu", "QEMU", "gvisor" },
		{ "reviewed_refs", "[refs/a, refs/b]", "[refs/b]", "[refs/a, refs/c]" },
		{ "lifetime", "2h", "120m", "2h1s" },
		{ "cpus", "8", "8", "9" },
		{ "memory", "4G", "4096M", "4097M" },
		{ "disk", "1G", "64M", "8G" },
		{ "changes", "stage", "discard", "live" },
		{ "files: {read_only", "[/data/]}", "[/data, /data/a]}", "[/data2]}" },
		{ "files: {read_only", "[/data]}", "[]}", "[/data/../etc]}" },
		{ "network: {allow", "['*.a.test']}", "[x.a.test:443]}", "[x.a.test:22]}" },
		{ "network: {allow", "[a.test]}", "['@pip']}", "['a.test,private']}" },
		{ "network: {allow", "[a.test:80, a.test:443]}", "[a.test:80]}", "[a.test]}" },
		{ "network: {allow", "[]}", "[]}", "['@pip']}" },
		{ "network: {host_ports", "[22]}", "[22]}", "[23]}" },
		{ "network: {publish", "[8080]}", "['8080:80']}", "['80:8080']}" },
		{ "network: {ca_files", "[/ca]}", "[/ca/a.pem]}", "[/a.pem]}" },
		{ "network: {proxy", "http://p.test}", "http://p.test/}", "none}" },
		{ "network: {no_proxy", "[a.test]}", "[a.test]}", "['*']}" },
		{ "cache", "[pip]", "[pip]", "[npm]" },
		{ "on_incident", "log", "stop", NULL },
		{ "on_incident", "stop", "stop", "log" },
		{ "on_incident", "{notify: [/n, a, b]}", "{notify: [/n, a, b]}",
		  "{notify: [/n, 'a, b']}" },
		{ "record: {retention", "30d}", "31d}", "29d}" },
		{ "record: {forward", "syslog}", "syslog}", "none}" },
		{ "engines: {gvisor: {binary", "/r}}", "/r}}", "/r/s}}" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_FREE char *ceiling =
			xasprintf("\nceiling: {%s: %s}", cases[i][0], cases[i][1]);
		AUTO_FREE char *fitting = xasprintf("%s: %s", cases[i][0], cases[i][2]);
		AUTO_FREE char *beyond = xasprintf("%s: %s", cases[i][0], cases[i][3] ?: "");
		AUTO(policy_free) struct policy policy;
		struct err err;

		start(&policy, ceiling);
		add(&policy, "p", fitting, 0);
		if (cases[i][3])
			assert_refused(try_add(&policy, "p", beyond, 0, &err), err,
				       "exceeds the ceiling at org:2");
	}
}

static void defaults_give_way_to_a_ceiling_but_do_not_rise_to_it(void **state)
{
	AUTO(policy_free) struct policy policy;

	start(&policy, "ceiling: {lifetime: 5m, memory: 16G, boundaries: {agent: [hardware]},\n"
		       "  reviewed_refs: [refs/a], record: {forward: syslog}, cache: [pip]}");
	assert_int_equal(policy.lifetime_ms, 300000);
	assert_int_equal(policy.memory, 2 * GIB);
	assert_string_equal(policy_origin(&policy, "memory"), "org:1");
	assert_null(policy_origin(&policy, "disk"));
	assert_int_equal(policy.boundaries[TIER_AGENT], HARDWARE);
	assert_int_equal(policy.reviewed_refs.len, 1);
	assert_int_equal(policy.record_forward, FORWARD_SYSLOG);
	assert_int_equal(policy.caches.len, 0);
}

static void a_ceiling_leaves_its_files_allows_but_not_a_contradiction(void **state)
{
	AUTO(policy_free) struct policy policy;
	struct err err;

	start(&policy, "network: {allow: [a.test]}\nceiling: {network: {allow: []}}");
	assert_int_equal(policy.network.allow.len, 1);
	assert_refused(
		try_add(&policy, "user", "cpus: 3\nceiling: {cpus: 2}", FILE_MAY_BOUND, &err), err,
		"user:1: cpus: 3 exceeds the ceiling at user:2");
}

static void a_second_ceiling_cannot_lift_the_first(void **state)
{
	AUTO(policy_free) struct policy policy;
	struct err err;

	start(&policy, "ceiling: {cpus: 2, engine: qemu}");
	add(&policy, "user", "ceiling: {cpus: 8}", FILE_MAY_BOUND);
	assert_refused(policy_add_flag(&policy, "cpus", "3", &err), err, "ceiling at org:1");
	assert_refused(try_add(&policy, "user", "ceiling: {engine: gvisor}", FILE_MAY_BOUND, &err),
		       err, "ceiling at org:1");
}

static void a_ceilings_denies_are_in_force_and_come_last(void **state)
{
	AUTO(policy_free) struct policy policy;
	struct err err;

	start(&policy, "ceiling: {files: {hide: [key]}, network: {deny: [a.test]}}");
	add(&policy, "user", "ceiling: {files: {hide: ['!key']}}", FILE_MAY_BOUND);
	add(&policy, "p", "files: {hide: ['!key']}\nnetwork: {allow: [a.test, b.test]}", 0);
	assert_ok(policy_finish(&policy, (struct provenance){ 0 }, &err), err);
	assert_string_equal(policy.hide.items[policy.hide.len - 1], "key");
	assert_int_equal(network_decide_name(&policy.network, "a.test").verdict, NETWORK_DENIED);
	assert_int_equal(network_decide_name(&policy.network, "b.test").verdict, NETWORK_ALLOWED);
}

static void an_untrusted_file_may_only_tighten(void **state)
{
	static const char *const widening[] = {
		"tier: reviewed",
		"lifetime: 31m",
		"cpus: 5",
		"files: {hide: [a, '!b']}",
		"network: {allow: ['@pip']}",
		"on_incident: {notify: [/bin/true]}",
		"boundaries: {agent: [emulated]}",
		"engines: {qemu: {binary: /q}}",
		"record: {retention: 1s}",
		"profiles: {python: {}}",
		"ceiling: {engine: qemu}",
	};
	AUTO(policy_free) struct policy policy;
	struct err err;

	start(&policy, "lifetime: 30m");
	for (size_t i = 0; i < ARRAY_LEN(widening); i++)
		assert_int_equal(
			try_add(&policy, "p", widening[i], FILE_MAY_BOUND | FILE_UNTRUSTED, &err),
			-ENOKEY);
	add(&policy, "p",
	    "{version: 1, tier: adversarial, lifetime: 30m, cpus: 1, memory: 1G, disk: 1G,\n"
	    "files: {hide: [a]}, network: {deny: [a.test], allow: []}}",
	    FILE_UNTRUSTED);
	for (size_t i = 0; i < ARRAY_LEN(widening); i++)
		add(&policy, "p", widening[i], FILE_MAY_BOUND);
}

static void an_untrusted_file_cannot_gain_a_boundary_by_raising_the_tier(void **state)
{
	AUTO(policy_free) struct policy policy;
	struct err err;

	start(&policy, "boundaries: {agent: [hardware], adversarial: [hardware, emulated]}");
	assert_refused(try_add(&policy, "p", "tier: adversarial", FILE_UNTRUSTED, &err), err,
		       "accepts a boundary that agent does not");
	add(&policy, "p", "tier: adversarial", 0);
}

static void a_profile_is_all_its_definitions_and_only_when_named(void **state)
{
	AUTO(policy_free) struct policy policy;
	struct err err;

	start(&policy, policy_shipped_profiles);
	add(&policy, "user", "profiles: {Node: {cache: [go]}, big: {cpus: 9}}\nceiling: {cpus: 8}",
	    FILE_MAY_BOUND);
	assert_int_equal(policy.caches.len, 0);
	assert_ok(policy_add_profile(&policy, "node", &err), err);
	assert_int_equal(policy.caches.len, 2);
	assert_refused(policy_add_profile(&policy, "nod", &err), err, "did you mean 'node'?");
	assert_refused(policy_add_profile(&policy, "big", &err), err,
		       "--profile big: user:1: cpus: 9 exceeds");
}

static void provenance_sets_a_floor_that_flags_can_only_raise(void **state)
{
	static const struct {
		struct provenance provenance;
		enum tier floor;
	} cases[] = {
		{ { FROM_COMMAND_LINE }, TIER_REVIEWED },
		{ { FROM_CI }, TIER_REVIEWED },
		{ { FROM_HOOK }, TIER_AGENT },
		{ { FROM_SHELL }, TIER_AGENT },
		{ { FROM_MCP }, TIER_AGENT },
		{ { FROM_SERVE }, TIER_AGENT },
		{ { FROM_CI_FORK }, TIER_ADVERSARIAL },
		{ { FROM_PARENT, TIER_REVIEWED }, TIER_REVIEWED },
		{ { FROM_PARENT, TIER_AGENT }, TIER_AGENT },
		{ { FROM_PARENT, TIER_ADVERSARIAL }, TIER_ADVERSARIAL },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases) * TIER_COUNT; i++) {
		struct provenance provenance = cases[i / TIER_COUNT].provenance;
		enum tier floor = cases[i / TIER_COUNT].floor, asked = i % TIER_COUNT;
		AUTO_FREE char *text = xasprintf("tier: %s", tier_name(asked));
		AUTO(policy_free) struct policy by_file;
		AUTO(policy_free) struct policy by_flag;
		struct err err;

		start(&by_file, text);
		assert_ok(policy_finish(&by_file, provenance, &err), err);
		assert_int_equal(by_file.tier, MAX(asked, floor));
		assert_int_equal(by_file.network.inspect_all, by_file.tier == TIER_ADVERSARIAL);
		start(&by_flag, "");
		assert_ok(policy_add_flag(&by_flag, "tier", tier_name(asked), &err), err);
		assert_int_equal(policy_finish(&by_flag, provenance, &err),
				 asked < floor ? -EPERM : 0);
	}
}

static void only_the_adversarial_tier_refuses_live_changes(void **state)
{
	AUTO(policy_free) struct policy policy;
	struct err err;

	start(&policy, "changes: live");
	assert_ok(policy_finish(&policy, (struct provenance){ FROM_HOOK }, &err), err);
	assert_refused(policy_finish(&policy, (struct provenance){ FROM_CI_FORK }, &err), err,
		       "org:1: the tier adversarial (the floor for a CI job from a fork) does not");
}

static void values_reach_their_fields(void **state)
{
	AUTO(policy_free) struct policy policy;
	struct err err;

	start(&policy, "on_incident: {notify: [/n, a b]}\nnetwork:\n  proxy: http://u:pw@p.test:1\n"
		       "  host_ports: [22, 22]\n  publish: ['8080:80']\n  allow: [A.Test.]");
	assert_int_equal(policy.on_incident.action, ON_INCIDENT_NOTIFY);
	assert_string_equal(policy.on_incident.notify.items[1], "a b");
	assert_string_equal(policy.network.proxy, "http://u:pw@p.test:1");
	assert_int_equal(policy.network.host_port_count, 1);
	assert_int_equal(policy.network.published[0].guest, 80);
	assert_string_equal(policy.network.allow.items[0].name, "a.test");
	assert_string_equal(policy.network.allow.items[0].origin, "org:6");
	add(&policy, "user", "on_incident: stop", 0);
	assert_int_equal(policy.on_incident.notify.len, 0);
	assert_refused(policy_add_flag(&policy, "publish", "8080:81", &err), err,
		       "--publish: network.publish: the host's port 8080 is published twice");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_key_is_bounded_by_its_ceiling),
		cmocka_unit_test(defaults_give_way_to_a_ceiling_but_do_not_rise_to_it),
		cmocka_unit_test(a_ceiling_leaves_its_files_allows_but_not_a_contradiction),
		cmocka_unit_test(a_second_ceiling_cannot_lift_the_first),
		cmocka_unit_test(a_ceilings_denies_are_in_force_and_come_last),
		cmocka_unit_test(an_untrusted_file_may_only_tighten),
		cmocka_unit_test(an_untrusted_file_cannot_gain_a_boundary_by_raising_the_tier),
		cmocka_unit_test(a_profile_is_all_its_definitions_and_only_when_named),
		cmocka_unit_test(provenance_sets_a_floor_that_flags_can_only_raise),
		cmocka_unit_test(only_the_adversarial_tier_refuses_live_changes),
		cmocka_unit_test(values_reach_their_fields),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
