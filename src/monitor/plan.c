#include "monitor/plan.h"

#include "base/alloc.h"
#include "base/text.h"
#include "version.h"

void sandbox_plan_free(struct sandbox_plan *plan)
{
	view_free(&plan->view);
	guest_setup_free(&plan->setup);
	stage_plan_free(&plan->stage);
	engine_plan_free(&plan->engine);
}

void sandbox_plan_put(struct buf *out, const struct sandbox_plan *plan)
{
	put_string(out, CORDON_VERSION);
	put_le64(out, plan->lifetime_ms);
	view_put(out, &plan->view);
	guest_setup_put(out, &plan->setup);
	if (plan->setup.stage)
		stage_plan_put(out, &plan->stage);
	put_u8(out, plan->discard);
	engine_plan_put(out, &plan->engine);
}

int sandbox_plan_parse(struct span in, struct sandbox_plan *plan, struct err *err)
{
	struct reader reader = reader_of(in);
	AUTO_FREE char *version = read_string(&reader);

	plan->lifetime_ms = read_le64(&reader);
	view_read(&reader, &plan->view);
	guest_setup_read(&reader, &plan->setup);
	if (plan->setup.stage)
		stage_plan_read(&reader, &plan->stage);
	plan->discard = read_bool(&reader);
	engine_plan_read(&reader, &plan->engine);
	if (!reader_done(&reader) || !text_equal(version, CORDON_VERSION))
		return err_set(
			err, EBADMSG,
			"cordon-monitor does not match this Cordon; build or install it again");
	return 0;
}
