/* cordon run --cluster: the caller's end of a batch run. See batch.h. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/random.h"
#include "base/say.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/launch.h"
#include "client/invocation.h"
#include "cluster/batch.h"
#include "cluster/commands.h"
#include "cluster/dispatch.h"
#include "cluster/escort.h"
#include "cluster/nomad.h"
#include "cluster/pack.h"
#include "harness/profile.h"
#include "jail/confine.h"
#include "jail/jail.h"
#include "view/plan.h"
#include "view/workspace.h"

/* The node hears none while the output is not being read, so the third ends the connection. */
#define SIGNALS_MAX 3

static const struct filter filter_escort = { .calls = { calls_wait, calls_held_sockets } };

struct submission {
	struct launcher launcher; /* for the options, the policy, the view and the result */
	struct batch_job job;
	uint8_t token[BATCH_TOKEN_BYTES];
	char *proof;
	sigset_t signals;
	struct dispatch dispatch;
	struct map sent;
	struct stager stager;
	struct child escort;
	int stage_fd, signals_fd, report_fd, words_fd;
};

static void submission_free(struct submission *run)
{
	child_kill(&run->escort);
	stager_stop(&run->stager);
	fd_close(&run->stage_fd);
	secure_close(&run->dispatch.link);
	secure_context_free(&run->dispatch.tls);
	launcher_free(&run->launcher);
	batch_job_free(&run->job);
	free(run->proof);
	map_clear(&run->sent, free);
}

static int check_options(const struct launcher *launcher, struct err *err)
{
	const struct policy_request *request = &launcher->request.policy;
	const struct {
		bool given;
		const char *name;
	} refused[] = {
		{ launcher->request.from, "--from" },
		{ launcher->snapshot_id, "--snapshot" },
		{ request->contract, "--contract" },
		{ strv_contains(&request->flags, "tier=reviewed"), "--tier reviewed" },
		{ profile_harness(&request->profiles), "an agent's --profile" },
	};

	for (size_t i = 0; i < ARRAY_LEN(refused); i++)
		if (refused[i].given)
			return err_set(err, ENOTSUP,
				       "%s cannot be honoured with --cluster; leave it out",
				       refused[i].name);
	return launcher->operands.len
		       ? 0
		       : err_set(err, EINVAL,
				 "run needs a command, as in `cordon run --cluster -- make test`");
}

static int plan_files(struct submission *run, struct err *err)
{
	struct launcher *launcher = &run->launcher;
	struct sandbox_plan *plan = &launcher->plan;
	AUTO(workspace_free) struct workspace workspace = { 0 };
	AUTO(strv_free) struct strv notices = { 0 };
	const struct view_request view = { .workspace = launcher->request.policy.workspace,
					   .read_only = &(struct strv){ 0 },
					   .hide = &launcher->policy.hide,
					   .hide_secrets = true };

	plan->setup.hostname = xstrdup("cordon");
	if (view_plan(&view, &plan->view, &plan->setup, &notices, err) < 0 ||
	    workspace_find(view.workspace, &workspace, NULL, err) < 0)
		return err_result(err);
	if (workspace.git_dir && !launcher->request.quiet &&
	    (!path_within(workspace.common_dir, workspace.path) || workspace.alternates.len))
		say("git will not work on the node: only the workspace goes there, and this repository's objects lie outside it");
	for (size_t i = 0; i < plan->setup.file_count; i++) {
		const struct guest_file *file = &plan->setup.files[i];

		if (text_equal(file->path, "/etc/gitconfig"))
			run->job.git_settings = xstrdup(file->text);
		if (text_equal(file->path, "/etc/gitignore"))
			run->job.git_ignore = xstrdup(file->text);
	}
	return 0;
}

static int plan(struct submission *run, struct err *err)
{
	struct launcher *launcher = &run->launcher;
	AUTO(command_free) struct command command = { 0 };
	struct batch_job *job = &run->job;

	launcher->request.policy.provenance.from = FROM_SERVE;
	if (check_options(launcher, err) < 0 || nomad_init(err) < 0 ||
	    policy_settle(&launcher->request.policy, &launcher->policy, err) < 0)
		return err_result(err);
	launcher->result.tier = tier_name(launcher->policy.tier);
	if (terms_take(&launcher->policy, job, err) < 0 ||
	    invocation_add_variables(&launcher->env, &job->env, err) < 0 ||
	    plan_files(run, err) < 0 || secure_as_client(&run->dispatch.tls, err) < 0)
		return err_result(err);

	const char *workspace = launcher->plan.view.workspace;
	AUTO_FREE char *cwd = invocation_choose_cwd(launcher->cwd, workspace);

	invocation_describe(&launcher->operands, cwd, &command);
	strv_extend(&job->argv, &launcher->operands);
	job->name = xstrdup(path_name(workspace));
	job->cwd = xstrdup(path_within(cwd, workspace) ?: cwd);
	job->user = launcher->request.user ? xstrdup(launcher->request.user) : NULL;
	job->cwd_typed = launcher->cwd;
	job->quiet = launcher->request.quiet;
	job->joined_output = command.joined_output;
	return 0;
}

static int catch_signals(struct submission *run, struct err *err)
{
	static const int wanted[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, 0 };

	signal(SIGPIPE, SIG_IGN);
	run->dispatch.signal_fd = signals_catch_heeded(wanted, &run->signals);
	return run->dispatch.signal_fd < 0 ? err_sys(err, "cannot watch for signals") : 0;
}

static uint8_t take_signal(const struct submission *run)
{
	struct signalfd_siginfo info;

	CHECK(read_some(run->dispatch.signal_fd, &info, sizeof(info)) == sizeof(info));
	return (uint8_t)info.ssi_signo;
}

/* Before the workspace is read, so that any later edit here counts as a conflict. */
static int start_stage(struct submission *run, struct err *err)
{
	struct launcher *launcher = &run->launcher;
	struct stage_plan *plan = &launcher->plan.stage;
	AUTO_CLOSE int theirs = -1;

	if (socket_pair(SOCK_STREAM, &run->stage_fd, &theirs) < 0)
		return err_sys(err, "cannot start the stage process");
	if (stage_plan_make(launcher->id, launcher->plan.view.workspace, launcher->result.tier,
			    NULL, launcher->policy.disk, plan, NULL, err) < 0 ||
	    stager_start(plan, theirs, &run->stager, err) < 0 ||
	    jail_await_start(&run->stager.child, err) < 0)
		return err_result(err);
	stager_flush(&run->stager, true);
	return 0;
}

static int hand_over(struct submission *run, struct err *err)
{
	const struct launcher *launcher = &run->launcher;
	AUTO(buf_free) struct buf job = { 0 };
	AUTO(buf_free) struct buf out = { 0 };
	int fd = run->dispatch.link.fd;
	uint8_t accepts;

	batch_job_put(&job, &run->job);
	buf_add(&out, run->token, sizeof(run->token));
	parcel_put(&out, PARCEL_JOB, buf_span(&job));
	if (write_all(fd, out.data, out.len) < 0 || read_full(fd, &accepts, 1) != 1)
		return err_set(err, EIO, "it did not take the job; nothing has run");
	if (!accepts)
		return 0;
	if (launcher->policy.changes == CHANGES_STAGE && start_stage(run, err) < 0)
		return err_result(err);
	if (!launcher->request.quiet)
		say("running as %s on the node %s", launcher->id,
		    address_text(&run->dispatch.endpoint.address).text);
	return pack_send(&launcher->plan.view, launcher->policy.disk, fd, &run->sent, err);
}

static int start_escort(struct submission *run, struct err *err)
{
	AUTO_CLOSE int signals_fd = -1;

	run->report_fd = memory_file((struct span){ 0 });
	run->words_fd = memory_file((struct span){ 0 });
	if (run->report_fd < 0 || run->words_fd < 0 || pipe_pair(&signals_fd, &run->signals_fd) < 0)
		return err_sys(err, "cannot start a helper");

	const struct escort escort = { run->dispatch.link.fd,
				       isatty(STDIN_FILENO) ? -1 : STDIN_FILENO,
				       { STDOUT_FILENO, STDERR_FILENO },
				       signals_fd,
				       run->stage_fd,
				       run->report_fd,
				       &run->sent };
	int r = child_fork(&run->escort, err);

	if (r != 0)
		return MIN(r, 0);
	fds_close_others(
		(int[]){ escort.node_fd, signals_fd, run->report_fd, run->words_fd, run->stage_fd },
		5);
	r = confine(&filter_escort, NULL, 0, err) ?: escort_run(&escort, err);
	if (r < 0)
		(void)!write_all(run->words_fd, err->text, strlen(err->text));
	_exit(-r);
}

/* True at its last word, which is a failure in `err` or else the flush. */
static bool hear_stage(struct submission *run, struct err *err)
{
	struct stage_report report;

	stager_receive(&run->stager, &report);
	if (report.kind == STAGE_FAILED)
		err_describe(err, EIO, "cannot stage the changes: %s", report.text);
	else if (report.kind != STAGE_FLUSHED)
		say("%s", report.text);
	return report.kind == STAGE_FAILED || report.kind == STAGE_FLUSHED;
}

/* Yields the escort's status, or -1 with the `number` of the signal that ended the wait. */
static int attend(struct submission *run, uint8_t *number, struct err *stage_err)
{
	struct pollfd sources[] = { { run->escort.pidfd, POLLIN, 0 },
				    { run->stager.started ? run->stager.control_fd : -1, POLLIN,
				      0 },
				    { run->dispatch.signal_fd, POLLIN, 0 } };
	unsigned stops = 0;

	while (sources[0].fd >= 0 || sources[1].fd >= 0) {
		poll(sources, ARRAY_LEN(sources), -1);
		if (sources[0].revents) {
			sources[0].fd = -1;
			/* Not closed, for the stage process may have yet to ask for the flush. */
			shutdown(run->stage_fd, SHUT_WR);
		}
		if (sources[1].revents && hear_stage(run, stage_err))
			sources[1].fd = -1;
		if (stage_err->code)
			child_doom(&run->escort);
		if (!sources[2].revents)
			continue;
		*number = take_signal(run);
		stops += *number != SIGUSR1 && *number != SIGUSR2;
		if (stops == SIGNALS_MAX)
			return -1;
		(void)!write_all(run->signals_fd, number, 1);
	}
	return child_wait(&run->escort);
}

static int take_report(struct submission *run, struct err *err)
{
	struct result *result = &run->launcher.result;
	AUTO(buf_free) struct buf bytes = { 0 };

	if (lseek(run->report_fd, 0, SEEK_SET) < 0 ||
	    read_to_end(run->report_fd, PARCEL_MAX, &bytes) < 0)
		return err_sys(err, "cannot read its report");
	return report_parse(buf_span(&bytes), &result->outcome, &result->info, &result->refusals,
			    err);
}

static int conclude(struct submission *run, struct err *err)
{
	struct outcome *outcome = &run->launcher.result.outcome;
	struct err stage_err = { 0 };
	char words[512] = "";
	uint8_t number = 0;
	int status = attend(run, &number, &stage_err);

	if (status < 0) {
		outcome_set(outcome, REASON_STOPPED, EXIT_SIGNAL_BASE + number,
			    "stopped without waiting for the node, so no changes came back");
		return 0;
	}

	int r = take_report(run, err);

	if (status == EPIPE)
		return err_set(
			err, EPIPE,
			"it was lost %s; the command is not run again, and no changes came back",
			r < 0 ? "before the command was known to have ended"
			      : "after the command had ended");
	if (status && !(stage_err.code && status == EXIT_SIGNAL_BASE + SIGKILL))
		return err_set(err, EIO, "%s",
			       pread(run->words_fd, words, sizeof(words) - 1, 0) > 0
				       ? words
				       : "a helper broke down");
	return stage_err.code ? err_set(err, EIO, "%s", stage_err.text) : r;
}

static int go(struct submission *run, struct err *err)
{
	struct launcher *launcher = &run->launcher;
	struct dispatch *dispatch = &run->dispatch;

	dispatch->proof = run->proof;
	dispatch->deadline_ms = clock_now_ms() + launcher->policy.lifetime_ms;
	dispatch->quiet = launcher->request.quiet;
	if (catch_signals(run, err) < 0 || dispatch_run(dispatch, err) < 0)
		return err_result(err);
	/* Until the node has the whole workspace, our end is the job's. */
	sigprocmask(SIG_UNBLOCK, &run->signals, NULL);

	int r = hand_over(run, err);

	sigprocmask(SIG_BLOCK, &run->signals, NULL);
	if (r < 0 || start_escort(run, err) < 0 || conclude(run, err) < 0)
		return err_wrap(err, "the node %s", address_text(&dispatch->endpoint.address).text);
	return 0;
}

/* The sandbox's ID and workspace are as they are known here. */
static void describe(struct launcher *launcher)
{
	struct sandbox_info *info = &launcher->result.info;
	const char *workspace = launcher->plan.view.workspace;

	if (info->id)
		launcher->result.tier = tier_name(info->tier);
	free(info->id);
	free(info->workspace);
	info->id = xstrdup(launcher->id);
	info->workspace = workspace ? xstrdup(workspace) : NULL;
}

int submit_command(char *const *args, struct err *err)
{
	AUTO(submission_free) struct submission run = { .stage_fd = -1 };
	struct launcher *launcher = &run.launcher;
	struct result *result = &launcher->result;
	const struct option_spec options[] = { { "cwd", "DIR", "", .value = &launcher->cwd },
					       { "cluster", NULL, "",
						 .flag = &launcher->cluster } };
	const struct command_spec spec = {
		"run", "", "", "", options, ARRAY_LEN(options), SIZE_MAX, .takes_command = true
	};
	struct err why;

	if (launcher_parse(launcher, spec, args, err) < 0)
		return err_result(err);
	result_begin(result);
	random_fill(run.token, sizeof(run.token));
	run.proof = batch_proof(run.token);
	launcher->id = xstrndup(run.proof, 2 * (size_t)SANDBOX_ID_BYTES);

	int r = plan(&run, &why);

	if (result_open(result, launcher->result_path, launcher->plan.view.workspace, false, err) <
	    0)
		return err_result(err);
	if (r < 0)
		result_refuse(result, &why);
	else if ((r = go(&run, &why)) == -EINTR)
		outcome_set(&result->outcome, REASON_STOPPED, EXIT_SIGNAL_BASE + take_signal(&run),
			    "%s", why.text);
	else if (r < 0)
		outcome_set(&result->outcome, REASON_FAILED, EXIT_CORDON_FAILED, "%s", why.text);
	describe(launcher);
	if (*result->outcome.message)
		say("%s", result->outcome.message);
	stager_stop(&run.stager);
	stage_plan_tidy(&launcher->plan.stage);
	if (launcher->plan.stage.sets_dir)
		result_report_changes(result, launcher->request.quiet);
	return result_finish(result, err);
}
