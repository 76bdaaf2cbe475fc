/* cordon cp: copy into or out of a running sandbox. */
#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "client/transfer.h"

/* As for scp(1), a colon after a slash is part of a name. Yields the path inside, or NULL. */
static const char *path_inside(const char *operand)
{
	size_t len = strcspn(operand, ":/");

	if (len == 0 || operand[len] != ':')
		return NULL;
	return operand[len + 1] ? operand + len + 1 : ".";
}

int command_cp(char *const *args, struct err *err)
{
	static const struct command_spec spec = {
		.name = "cp",
		.usage = "SOURCE ID:DESTINATION | ID:SOURCE DESTINATION",
		.about =
			"Copies a file or a tree into or out of a running sandbox, or into a directory there.\n"
			"A relative path inside starts at the workspace. Links stay links. A tree that comes\n"
			"out is never mixed into one that exists.",
		.examples = "cordon cp ~/data.csv 3f9a:/tmp\n"
			    "cordon cp 3f9a:build/report.html .",
		.operands_max = 2,
	};
	AUTO(strv_free) struct strv operands = { 0 };
	AUTO(handle_close) struct handle handle = { 0 };
	int r = options_parse(&spec, args, &operands, err);

	if (r != OPTIONS_PARSED)
		return MIN(r, 0);
	if (operands.len < 2 || !path_inside(operands.items[0]) == !path_inside(operands.items[1]))
		return err_set(
			err, EINVAL,
			"cp needs a source and a destination, and exactly one of them as ID:PATH");

	const char *source = operands.items[0], *destination = operands.items[1];
	const char *inside = path_inside(source) ? source : destination;
	AUTO_FREE char *id = xstrndup(inside, strcspn(inside, ":"));

	if (handle_open(id, &handle, err) < 0)
		return err_result(err);
	if (inside == source)
		return transfer_out(&handle, path_inside(source), destination, err);
	return transfer_in(&handle, source, path_inside(destination), err);
}
