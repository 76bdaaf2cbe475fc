/* Events as text: their times, destinations, descriptions and remedies. */
#include "audit/destination.h"
#include "audit/entry.h"
#include "audit/refusals.h"
#include "base/alloc.h"
#include "unit.h"

static void times_agree_with_the_c_library(void **state)
{
	uint64_t seed = 1;

	for (int i = 0; i < 20000; i++) {
		uint64_t us = 1 + draw(&seed, 9000000000ULL * 1000000);
		time_t seconds = (time_t)(us / 1000000);
		char expected[32];

		strftime(expected, sizeof(expected), "%FT%TZ", gmtime(&seconds));
		assert_string_equal(time_format_short(us).text, expected);
		assert_int_equal(time_parse(time_format(us).text), us);
	}
	assert_int_equal(time_parse("1970-01-02"), 86400000000);
	assert_int_equal(time_parse("1970-01-01 00:01"), 60000000);
	assert_int_equal(time_parse("2026-01-31T09:30+02:00"), 0);
	assert_int_equal(time_parse("2h"), 0);
}

static void names_fall_together_under_their_domain(void **state)
{
	static const char *const cases[][2] = {
		{ "c2VjcmV0.1.Evil.Example.", "evil.example" },
		{ "shop.company.co.uk", "company.co.uk" },
		{ "a.co.example", "co.example" },
		{ "intranet", "intranet" },
		{ "192.0.2.7", "192.0.2.7" },
		{ "::ffff:192.0.2.7", "::ffff:192.0.2.7" },
		{ "a\n.example", "a\\n.example" },
		{ "", "(no name)" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_FREE char *destination = destination_of(cases[i][0]);

		assert_string_equal(destination, cases[i][1]);
	}
}

static void options_are_offered_only_where_they_help_and_are_safe(void **state)
{
	static const struct {
		enum net_verdict verdict;
		const char *host;
		uint16_t port;
		const char *option;
	} cases[] = {
		{ NET_UNLISTED, "a.example", 443, "--allow a.example" },
		{ NET_UNLISTED, "a.example", 22, "--allow a.example:22" },
		{ NET_UNLISTED, "2001:db8::1", 22, "--allow '[2001:db8::1]:22'" },
		{ NET_HOST_PORT, "localhost", 5432, "--allow-host-port 5432" },
		{ NET_DENIED, "a.example", 443, "" },
		{ NET_PRIVATE, "a.example", 443, "" },
		{ NET_UNLISTED, "*.example", 443, "" },
		{ NET_UNLISTED, "$(id).example", 443, "" },
		{ NET_UNLISTED, "a.example --tier reviewed", 443, "" },
		{ NET_UNLISTED, "--quiet", 443, "" },
		{ NET_UNLISTED, "0.0.0.0/0", 443, "" },
		{ NET_UNLISTED, "@pip", 443, "" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct net_event event = { NET_CONNECT, cases[i].verdict, cases[i].port };

		NET_EVENT_SET(event.host, cases[i].host);

		AUTO_JSON json_t *entry = entry_of_net(&event);
		AUTO_FREE char *option = refusal_option(entry);

		assert_string_equal(option ?: "", cases[i].option);
	}
}

static void assert_reads(const struct net_event *event, const char *expected)
{
	AUTO_JSON json_t *entry = entry_of_net(event);
	AUTO_FREE char *text = entry_describe(entry);

	assert_string_equal(text, expected);
}

static void descriptions_leave_out_what_is_absent(void **state)
{
	assert_reads(&(struct net_event){ NET_LOOKUP, NET_UNLISTED, .host = "a\x1b[2J" },
		     "a\\x1b[2J refused: no rule allows it");
	assert_reads(&(struct net_event){ NET_CONNECT, NET_ALLOWED, 443, .host = "a.example",
					  .rule = "*.example", .origin = "p.yaml:3" },
		     "a.example:443 allowed, by *.example (p.yaml:3)");
	assert_reads(&(struct net_event){ NET_CLOSE, NET_ALLOWED, 22, .host = "::1", .sent = 5 },
		     "[::1]:22, sent 5, received 0");
}

static void the_summary_joins_a_lookup_and_its_connections(void **state)
{
	const struct net_event events[] = {
		{ NET_LOOKUP, NET_UNLISTED, .host = "a.example" },
		{ NET_CONNECT, NET_UNLISTED, 443, .host = "a.example" },
		{ NET_LOOKUP, NET_UNLISTED, .host = "crowding.a.example" },
		{ NET_CONNECT, NET_ALLOWED, 443, .host = "fine.example" },
		{ NET_LOOKUP, NET_DENIED, .host = "b.example", .origin = "p.yaml:3" },
		{ NET_LOOKUP, NET_UNLISTED, .host = "c.example" },
	};
	AUTO(refusals_free) struct refusals refusals = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(events); i++) {
		AUTO_JSON json_t *entry = entry_of_net(&events[i]);

		refusals_add(&refusals, entry);
	}

	AUTO_FREE char *text = refusals_text(&refusals, 2);

	assert_string_equal(text, "a.example (2 times), b.example (denied at p.yaml:3) and 2 more");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_agree_with_the_c_library),
		cmocka_unit_test(names_fall_together_under_their_domain),
		cmocka_unit_test(options_are_offered_only_where_they_help_and_are_safe),
		cmocka_unit_test(descriptions_leave_out_what_is_absent),
		cmocka_unit_test(the_summary_joins_a_lookup_and_its_connections),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
