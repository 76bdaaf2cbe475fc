/* What the monitor does with a warden's findings. */
#include <poll.h>

#include "base/say.h"
#include "base/text.h"
#include "changes/warden.h"
#include "monitor/sandbox.h"

bool plan_needs_warden(const struct sandbox_plan *plan)
{
	const struct engine *engine;
	struct err unknown;

	return plan->view.live && engine_find(plan->engine.engine, &engine, &unknown) == 0 &&
	       engine->mounts_view;
}

void quarantine_note(struct sandbox *sandbox, const char *path)
{
	record_quarantine(&sandbox->record, path, NULL);
	if (sandbox->quarantined.len < QUARANTINED_MAX)
		strv_add(&sandbox->quarantined, path);
}

bool quarantine_last_round(struct sandbox *sandbox)
{
	uint64_t deadline_ms = clock_now_ms() + GIVE_UP_AFTER_MS;
	struct stage_report report;

	stager_flush(&sandbox->stager, true);
	while (fd_wait(sandbox->stager.control_fd, POLLIN, deadline_ms) == 0) {
		stager_receive(&sandbox->stager, &report);
		if (report.kind == STAGE_QUARANTINED)
			quarantine_note(sandbox, report.text);
		else if (report.kind != STAGE_FLUSHED)
			break;
		else if (text_equal(report.text, WARDEN_LAST_ROUND))
			return true;
	}
	if (sandbox->outcome.reason != REASON_FAILED)
		outcome_set(&sandbox->outcome, REASON_FAILED, EXIT_CORDON_FAILED,
			    "the workspace could not be checked for new sensitive paths");
	return false;
}
