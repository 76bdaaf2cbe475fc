#include "client/record_prune.h"

#include <inttypes.h>

#include "audit/store.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/io.h"
#include "base/program.h"
#include "base/units.h"
#include "client/policy_load.h"

static int prepare(const char *dir, struct launch *launch, struct err *err)
{
	AUTO(policy_free) struct policy policy = { 0 };
	char *program;

	policy_init(&policy);
	if (policy_load(&policy, err) < 0 || program_helper("cordon-record", &program, err) < 0)
		return err_result(err);
	strv_take(&launch->argv, program);
	strv_add_all(&launch->argv, "prune", dir);
	strv_addf(&launch->argv, "%" PRIu64, policy.record_retention_ms);
	return 0;
}

int record_prune(uint64_t *removed, struct err *err)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };
	AUTO_FREE char *dir = NULL;

	if (store_dir(&dir, err) < 0 || prepare(dir, &launch, err) < 0 ||
	    child_run(&launch, NULL, &capture, err) < 0 ||
	    capture_check(&capture, "cordon-record", err) < 0)
		return err_result(err);
	return parse_count(buf_text(&capture.out), removed, err);
}

void record_prune_if_due(void)
{
	AUTO(launch_free)
	struct launch launch = { .cwd = "/", .own_session = true, .outlives = true };
	AUTO_FREE char *dir = NULL;
	struct child child;
	struct err err;

	/* `cordon prune` is where a failure shows. */
	if (store_dir(&dir, &err) == 0 && store_prune_is_due(dir) &&
	    prepare(dir, &launch, &err) == 0 && child_start(&launch, NULL, &child, &err) == 0)
		fd_close(&child.pidfd);
}
