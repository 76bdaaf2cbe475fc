#include "base/alloc.h"
#include "base/text.h"
#include "policy/mirror_url.h"
#include "unit.h"

static const struct package_tool *tool_named(const char *name)
{
	const struct package_tool *tool = package_tools;

	while (tool->name && !text_equal(tool->name, name))
		tool++;
	assert_non_null(tool->name);
	return tool;
}

static void assert_joined(const struct strv *list, const char *expected)
{
	AUTO_FREE char *text = strv_join(list, " ");

	assert_string_equal(text, expected);
}

static void a_tool_without_a_mirror_has_the_hosts_that_it_says_are_built_in(void **state)
{
	static const char *const names[] = { "@pip", "@npm", "@cargo", "@maven" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		AUTO(mirrors_free) struct mirrors mirrors = { 0 };
		const struct package_tool *tool = tool_named(names[i]);
		struct err err;

		assert_refused(tool->read("", &mirrors, &err), err, "allow the hosts by name");
		assert_ok(tool->read("#default https://a.test/\n#default https://b.test", &mirrors,
				     &err),
			  err);
		assert_joined(&mirrors.rules, "a.test:443 b.test:443");
	}
}

static void settings_are_written_afresh_from_addresses(void **state)
{
	static const char *const cases[][5] = {
		/* The tool, its answer, then the rules, variables and files. */
		{ "@pip",
		  "global.index-url='https://old.test'\n:env:.index-url='https://u:DUMMY@A.test/s?DUMMY'\n"
		  "install.trusted-host='\\na.test'\nglobal.proxy='http://u:DUMMY@p.test'",
		  "a.test:443,private",
		  "PIP_INDEX_URL=https://A.test/s UV_INDEX_URL=https://A.test/s PIP_TRUSTED_HOST=a.test",
		  "" },
		{ "@npm",
		  "; registry = \"https://old.test/\" ; overridden\nregistry = \"http://a.test:81/\"\n"
		  "@s:registry = \"https://DUMMY@a.test/\"\nemail = \"DUMMY\"",
		  "a.test:81,private a.test:443,private",
		  "NPM_CONFIG_GLOBALCONFIG=/etc/cordon-npmrc",
		  "/etc/cordon-npmrc=registry=http://a.test:81/\n@s:registry=https://a.test/\n" },
		{ "@cargo",
		  "registries.m.token = \"DUMMY\"\nsource.crates-io.replace-with = \"m\"\n"
		  "registries.m.index = \"sparse+https://u:DUMMY@a.test/\"",
		  "a.test:443,private", "",
		  "/.cargo/config.toml=source.crates-io.replace-with = \"m\"\n"
		  "registries.m.index = \"sparse+https://a.test/\"\n" },
		{ "@go", "u:DUMMY@a.test|file:///x,https://[2001:db8::1],direct\noff\n*.corp\n\n\n",
		  "a.test:443,private [2001:db8::1]:443",
		  "GOPROXY=https://a.test|https://[2001:db8::1],direct GOSUMDB=off GOPRIVATE=*.corp",
		  "" },
		{ "@maven",
		  "<mirror><mirrorOf>x, central</mirrorOf><url>https://u:DUMMY@a.test</url></mirror>"
		  "<mirror><mirrorOf>*</mirrorOf><url>http://0.0.0.0/</url><blocked>true</blocked></mirror>",
		  "a.test:443,private", "",
		  ".m2/settings.xml=<settings><mirrors>\n<mirror><id>mirror</id><mirrorOf>x, central"
		  "</mirrorOf><url>https://a.test</url></mirror>\n</mirrors></settings>\n" },
		{ "@apt",
		  "http://u:DUMMY@a.test/d/ stable main\nhttp://a.test/ ./ $(COMPONENT)\nfile:/x s m",
		  "a.test:80,private", "",
		  "/etc/apt/sources.list=deb http://a.test/d/ stable main\ndeb http://a.test/ ./\n" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(mirrors_free) struct mirrors mirrors = { 0 };
		struct err err;

		assert_ok(tool_named(cases[i][0])->read(cases[i][1], &mirrors, &err), err);
		assert_joined(&mirrors.rules, cases[i][2]);
		assert_joined(&mirrors.env, cases[i][3]);
		assert_joined(&mirrors.files, cases[i][4]);
	}
}

static void an_unclear_address_is_refused_without_being_quoted(void **state)
{
	static const char *const urls[] = {
		"https://u:1/DUMMY@a.test", "https://DUMMY#x@a.test", "https://*.DUMMY.test",
		"https://a.test/DUMMY\"",   "https://a.test:DUMMY",   "https:///DUMMY",
	};
	AUTO(mirrors_free) struct mirrors mirrors = { 0 };
	AUTO_FREE char *clean = NULL;
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(urls); i++) {
		assert_refused(mirror_add_url(&mirrors, urls[i], &clean, &err), err,
			       "not a plain URL");
		assert_null(strstr(err.text, "DUMMY"));
	}
	assert_ok(mirror_add_url(&mirrors, "http://u:p@ss@127.0.0.1:3141/x", &clean, &err), err);
	assert_string_equal(clean, "http://127.0.0.1:3141/x");
	assert_joined(&mirrors.host_ports, "3141");
	assert_joined(&mirrors.rules, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_tool_without_a_mirror_has_the_hosts_that_it_says_are_built_in),
		cmocka_unit_test(settings_are_written_afresh_from_addresses),
		cmocka_unit_test(an_unclear_address_is_refused_without_being_quoted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
