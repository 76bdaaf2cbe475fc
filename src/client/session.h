/* One command in one fresh sandbox, with the caller's streams, terminal and signals. */
#pragma once

#include "monitor/outcome.h"
#include "monitor/plan.h"
#include "wire/command.h"

/*
 * Returns when the sandbox is gone. Signals that would end the caller stay blocked afterwards, so
 * that it can still report.
 */
MUST_USE int session_run(const struct sandbox_plan *plan, const struct command *command,
			 struct outcome *outcome, struct err *err);
