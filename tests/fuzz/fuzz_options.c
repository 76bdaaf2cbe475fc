/* Each line is an argument. A command is always the end of the line, exactly as it was typed. */
#include "base/alloc.h"
#include "base/text.h"
#include "cli/options.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO_FREE char *text = xstrndup((const char *)data, len);
	AUTO(strv_free) struct strv args = { 0 };
	AUTO(strv_free) struct strv env = { 0 };
	AUTO(strv_free) struct strv command = { 0 };
	const char *memory = NULL;
	bool quiet = false;
	const struct option_spec options[] = {
		{ "quiet", NULL, "", .flag = &quiet },
		{ "memory", "SIZE", "", .value = &memory },
		{ "env", "K=V", "", .values = &env },
	};
	const struct command_spec spec = { "run",    "",  "", "", options, ARRAY_LEN(options),
					   SIZE_MAX, true };
	struct err err;

	strv_split(&args, text, "\n");
	if (options_parse(&spec, strv_array(&args), &command, &err) != OPTIONS_PARSED)
		return 0;
	CHECK(command.len <= args.len && (!memory || *memory));
	for (size_t i = 0; i < command.len; i++)
		CHECK(text_equal(command.items[i], args.items[args.len - command.len + i]));
	return 0;
}
