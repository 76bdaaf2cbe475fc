/* cordon run: a fresh sandbox for one command. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/random.h"
#include "base/say.h"
#include "changes/set.h"
#include "cli/commands.h"
#include "cli/policy_flags.h"
#include "cli/result.h"
#include "client/invocation.h"
#include "client/planning.h"
#include "client/policy_load.h"
#include "client/session.h"

#define ID_BYTES 6

struct run {
	/* As typed. */
	struct sandbox_request request;
	const char *result_path;
	struct strv env, argv;

	char *id;
	struct policy policy;
	struct sandbox_plan plan;
	struct command command;
	struct result result;
};

static void run_free(struct run *run)
{
	policy_request_free(&run->request.policy);
	strv_free(&run->env);
	strv_free(&run->argv);
	free(run->id);
	policy_free(&run->policy);
	sandbox_plan_free(&run->plan);
	command_free(&run->command);
}

static int parse(char *const *args, struct run *run, struct err *err)
{
	struct sandbox_request *request = &run->request;
	const struct option_spec options[] = {
		{ "from", "ID", "start on top of an earlier run's staged changes",
		  .value = &request->from },
		{ "env", "K=V", "set a variable, or with K alone pass yours on; may be repeated",
		  .values = &run->env },
		{ "user", "USER", "NAME, UID or UID:GID; default: you", .value = &request->user },
		{ "result", "FILE", "write what ran and how it ended, as JSON",
		  .value = &run->result_path },
		{ "quiet", NULL, "no progress and no summary of changes", .flag = &request->quiet },
	};
	const struct command_spec spec = {
		.name = "run",
		.usage = "[OPTIONS] -- COMMAND [ARG...]",
		.about =
			"Runs a command in a fresh microVM, with your tools and your project but no network\n"
			"and none of your other files. What it changes in the project is staged, not written.\n"
			"Exits with the command's status, or 128+N for signal N, 124 at the deadline,\n"
			"125 if Cordon refused or failed, 126 if not executable, 127 if not found.",
		.examples = "cordon run -- python3 -m pytest\n"
			    "cordon run --changes discard --memory 4G -- make check\n"
			    "cordon run --ro ~/datasets --env MODE=test -- ./evaluate.sh\n"
			    "cordon run -- bash",
		.options = options,
		.option_count = ARRAY_LEN(options),
		.operands_max = SIZE_MAX,
		.takes_command = true,
	};
	int r = policy_flags_parse(&spec, args, &request->policy, &run->argv, err);

	if (r == OPTIONS_PARSED && run->argv.len == 0)
		return err_set(err, EINVAL, "run needs a command, as in `cordon run -- make test`");
	return r;
}

static int settle_policy(struct run *run, struct err *err)
{
	if (policy_settle(&run->request.policy, &run->policy, err) < 0)
		return err_result(err);
	run->result.tier = tier_name(run->policy.tier);
	return 0;
}

static int plan(struct run *run, struct err *err)
{
	if (settle_policy(run, err) < 0 ||
	    plan_sandbox(&run->request, &run->policy, run->id, &run->plan, err) < 0)
		return err_result(err);
	return invocation_describe(&run->argv, &run->env, run->plan.view.cwd, &run->command, err);
}

static void end_early(struct run *run, enum reason reason, const struct err *err)
{
	outcome_set(&run->result.outcome, reason, EXIT_CORDON_FAILED, "%s", err->text);
}

static void attempt(struct run *run)
{
	struct err err;
	int r = plan_engine(&run->request, &run->policy, &run->plan, &err);

	run->result.outcome = (struct outcome){ 0 };
	if (r < 0)
		end_early(run, r == -ENOTSUP || r == -EINVAL ? REASON_REFUSED : REASON_FAILED,
			  &err);
	else if (session_run(&run->plan, &run->command, &run->result.outcome, &err) < 0)
		end_early(run, REASON_FAILED, &err);
	if (r < 0 || !run->plan.setup.stage)
		return;
	/* With --from the set starts as a copy, which is worth keeping only if a command ran. */
	if (run->plan.discard || run->result.outcome.never_started)
		(void)!set_remove(run->plan.stage.sets_dir, run->id, &err);
	else
		stage_plan_tidy(&run->plan.stage);
}

static void report_changes(struct run *run)
{
	const char *sets_dir = run->plan.stage.sets_dir;
	struct set_summary *summary = &run->result.summary;
	struct err err;
	int r = set_summarize(sets_dir, run->id, summary, &err);

	sets_expire(sets_dir);
	run->result.staged = r == 0;
	if (r < 0 && r != -ENOENT)
		say("changes are staged as %s, but cannot be summed up: %s", run->id, err.text);
	if (r < 0 || (run->request.quiet && summary->complete))
		return;

	AUTO_FREE char *text = set_summary_text(summary);

	say("staged %s as %s%s%s", text, run->id,
	    summary->complete ? "" : ", incomplete: up to the last flush",
	    summary->pending ? "; next: cordon diff, apply or discard" : "");
}

int command_run(char *const *args, struct err *err)
{
	AUTO(run_free) struct run run = { .id = random_hex(ID_BYTES) };
	struct outcome *outcome = &run.result.outcome;
	uint64_t start_ms = clock_now_ms();
	AUTO_CLOSE int result_fd = -1;
	struct err refusal;
	int r = parse(args, &run, &refusal);

	if (r == OPTIONS_HELPED)
		return 0;
	if (run.result_path && (result_fd = result_open(run.result_path, err)) < 0)
		return result_fd;
	run.result.id = run.id;
	run.result.plan = &run.plan;
	if (r < 0 || plan(&run, &refusal) < 0)
		end_early(&run, REASON_REFUSED, &refusal);
	else
		attempt(&run);
	if (outcome->stale)
		attempt(&run);
	if (*outcome->message)
		say("%s", outcome->message);
	if (run.plan.stage.sets_dir)
		report_changes(&run);
	run.result.duration_ms = clock_now_ms() - start_ms;
	if (result_fd >= 0 && result_write(result_fd, &run.result, err) < 0)
		return err_result(err);
	return outcome->exit_code;
}
