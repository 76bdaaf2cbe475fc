#include "client/planning.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/say.h"
#include "client/inspection_plan.h"
#include "client/live_plan.h"
#include "client/network_plan.h"
#include "client/record_plan.h"
#include "view/plan.h"

static int plan_stage(const struct sandbox_request *request, const struct policy *policy,
		      const char *id, struct sandbox_plan *plan, struct err *err)
{
	AUTO_FREE char *from_name = NULL;
	enum tier from_tier = TIER_REVIEWED;

	if (stage_plan_make(id, plan->view.workspace, tier_name(policy->tier), request->from,
			    policy->disk, &plan->stage, &from_name, err) < 0 ||
	    (from_name && tier_parse(from_name, &from_tier, err) < 0))
		return err_result(err);
	if (request->from && policy->tier == TIER_REVIEWED && policy->reviewed_refs.len)
		return err_set(
			err, EPERM,
			"the tier reviewed needs a clean tree (reviewed_refs, %s), but --from adds staged changes; give --tier agent",
			policy_origin(policy, "reviewed_refs"));
	if (from_tier > policy->tier)
		return err_set(
			err, EPERM,
			"%s was made at the tier %s and cannot be continued at a lower one; give --tier %s",
			request->from, from_name, from_name);
	return 0;
}

int plan_sandbox(const struct sandbox_request *request, const struct policy *policy, const char *id,
		 struct sandbox_plan *plan, struct err *err)
{
	const struct view_request view = {
		.workspace = request->policy.workspace,
		.read_only = &policy->read_only,
		.hide = &policy->hide,
		.hide_secrets = policy->tier != TIER_REVIEWED,
		.live = policy->changes == CHANGES_LIVE,
		.user = request->user,
		.caches = &policy->caches,
		.mirrors = &policy->mirrors,
	};
	AUTO(strv_free) struct strv notices = { 0 };
	const struct engine *engine;
	bool stage = policy->changes == CHANGES_STAGE;

	if (view.live && request->from)
		return err_set(
			err, EINVAL,
			"--from needs staged changes; for live ones, first run `cordon apply %s`",
			request->from);
	if (policy->engine && engine_find(policy->engine, &engine, err) < 0)
		return err_result(err);
	if (cordon_subdir(DIR_RUNTIME, "sandboxes", &plan->runtime_dir, err) < 0)
		return err_result(err);
	plan->id = xstrdup(id);
	plan->tier = policy->tier;
	plan->disk = policy->disk;
	plan->lifetime_ms = policy->lifetime_ms;
	plan->setup.hostname = xasprintf("cordon-%s", id);
	if (view_plan(&view, &plan->view, &plan->setup, &notices, err) < 0 ||
	    network_plan(policy, plan, err) < 0 || plan_inspection(&plan->network, plan, err) < 0)
		return err_result(err);
	plan->view.byte_limit = policy->disk;
	if (view.live && live_plan(&plan->view, err) < 0)
		return err_result(err);
	/* An earlier set reaches the guest by the same way that changes leave it. */
	plan->setup.stage = stage || request->from;
	plan->discard = !stage;
	if (plan->setup.stage && plan_stage(request, policy, id, plan, err) < 0)
		return err_result(err);
	if (record_plan_make(policy, id, &plan->record, err) < 0)
		return err_result(err);
	for (size_t i = 0; !request->quiet && i < notices.len; i++)
		say("%s", notices.items[i]);
	return 0;
}
