/* cordon doctor: what works on this host, what is missing, and the fix. */
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/options.h"
#include "client/examine.h"

static const char *const verdict_names[] = {
	[VERDICT_OK] = "ok",
	[VERDICT_LIMITED] = "limited",
	[VERDICT_MISSING] = "missing",
};

static int print_json(const struct finding *finding, struct err *err)
{
	AUTO_JSON json_t *object = json_object();

	json_set_text(object, "check", finding->check);
	json_set_text(object, "status", verdict_names[finding->verdict]);
	json_set_text(object, "detail", finding->detail);
	json_set_text(object, "fix", finding->fix);
	return json_write_line(STDOUT_FILENO, object, err);
}

static void print_text(const struct finding *finding)
{
	AUTO_FREE char *detail = text_escape(finding->detail);
	AUTO_FREE char *fix = text_escape(finding->fix ?: "");

	printf("%-8s %-13s %s\n", verdict_names[finding->verdict], finding->check, detail);
	if (*fix)
		printf("%-22s fix: %s\n", "", fix);
}

int command_doctor(char *const *args, struct err *err)
{
	bool json = false;
	const struct option_spec options[] = {
		{ "json", NULL, "one JSON object for each check", .flag = &json },
	};
	const struct command_spec spec = {
		.name = "doctor",
		.usage = "[--json]",
		.about = "Lists what works on this host, what is missing, and how to fix it.\n"
			 "Exits with 1 if something keeps `cordon run` from working.",
		.examples = "cordon doctor",
		.options = options,
		.option_count = ARRAY_LEN(options),
	};
	AUTO(findings_free) struct findings findings = { 0 };
	AUTO(strv_free) struct strv operands = { 0 };
	int r = options_parse(&spec, args, &operands, err);

	if (r != OPTIONS_PARSED)
		return MIN(r, 0);
	examine_host(&findings);
	for (size_t i = 0; i < findings.len; i++) {
		if (!json)
			print_text(&findings.items[i]);
		else if (print_json(&findings.items[i], err) < 0)
			return err_result(err);
	}
	return findings_include(&findings, VERDICT_MISSING) ? EXIT_FINDING : 0;
}
