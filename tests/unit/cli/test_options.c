#include "base/alloc.h"
#include "cli/options.h"
#include "unit.h"

/* Yields what `line` was read as, or the refusal. */
static char *parse(const char *line, bool takes_command)
{
	AUTO(strv_free) struct strv args = { 0 };
	AUTO(strv_free) struct strv env = { 0 };
	AUTO(strv_free) struct strv operands = { 0 };
	const char *memory = "";
	bool quiet = false;
	const struct option_spec options[] = {
		{ "quiet", .flag = &quiet },
		{ "memory", "SIZE", .value = &memory },
		{ "env", "K=V", .values = &env },
	};
	const struct command_spec spec = {
		.name = "try",
		.usage = "[ID]",
		.options = options,
		.option_count = ARRAY_LEN(options),
		.operands_max = takes_command ? SIZE_MAX : 1,
		.takes_command = takes_command,
	};
	struct err err;

	strv_split(&args, line, " ");
	if (options_parse(&spec, strv_array(&args), &operands, &err) < 0)
		return xstrdup(err.text);

	AUTO_FREE char *envs = strv_join(&env, ",");
	AUTO_FREE char *rest = strv_join(&operands, ",");

	return xasprintf("%s|%s|%s|%s", quiet ? "quiet" : "", memory, envs, rest);
}

static void assert_read_as(const char *line, bool takes_command, const char *expected)
{
	AUTO_FREE char *read = parse(line, takes_command);

	assert_string_equal(read, expected);
}

static void options_take_either_form_in_any_order(void **state)
{
	assert_read_as("", false, "|||");
	assert_read_as("--memory 1G id --memory=2G --quiet", false, "quiet|2G||id");
	assert_read_as("--env=A=1 --env B=2 --env=--x -", false, "||A=1,B=2,--x|-");
	assert_read_as("-- --quiet", false, "|||--quiet");
}

static void command_keeps_its_own_options(void **state)
{
	assert_read_as("--quiet ls --help -- --memory", true, "quiet|||ls,--help,--,--memory");
	assert_read_as("-- -- x", true, "|||--,x");
}

static void mistakes_are_explained(void **state)
{
	assert_read_as("--memroy=1G", false, "try has no option --memroy; did you mean --memory?");
	assert_read_as("-quiet", false, "try has no option -quiet; did you mean --quiet?");
	assert_read_as("--zzz", false, "try has no option --zzz; see `cordon try --help`");
	assert_read_as("--quiet=no", false, "--quiet takes no value");
	assert_read_as("--memory", false, "--memory needs a value: --memory SIZE");
	assert_read_as("--memory=", false, "--memory needs a value: --memory SIZE");
	assert_read_as("--memory -- ls", true, "--memory needs a value: --memory SIZE");
	assert_read_as("a b", false, "unexpected 'b'; usage: cordon try [ID]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(options_take_either_form_in_any_order),
		cmocka_unit_test(command_keeps_its_own_options),
		cmocka_unit_test(mistakes_are_explained),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
