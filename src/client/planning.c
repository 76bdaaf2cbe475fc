#include "client/planning.h"

#include "base/alloc.h"
#include "base/say.h"
#include "base/text.h"
#include "view/plan.h"

static int choose_changes(const struct sandbox_request *request, bool *stage, struct err *err)
{
	const char *mode = request->changes ?: "stage";

	*stage = text_equal(mode, "stage");
	if (text_equal(mode, "live"))
		return err_set(
			err, EINVAL,
			"this Cordon cannot do --changes live; use stage, then `cordon apply`");
	if (!*stage && !text_equal(mode, "discard"))
		return err_set(err, EINVAL, "--changes is stage or discard, not '%s'", mode);
	return 0;
}

static int plan_stage(const struct sandbox_request *request, const struct policy *policy,
		      const char *id, struct sandbox_plan *plan, struct err *err)
{
	AUTO_FREE char *from_name = NULL;
	enum tier from_tier = TIER_REVIEWED;

	if (stage_plan_make(id, plan->view.workspace, tier_name(policy->tier), request->from,
			    policy->disk, &plan->stage, &from_name, err) < 0 ||
	    (from_name && tier_parse(from_name, &from_tier, err) < 0))
		return err_result(err);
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
		.workspace = request->workspace,
		.read_only = &request->read_only,
		.hide = &policy->hide,
		.hide_secrets = policy->tier != TIER_REVIEWED,
		.user = request->user,
	};
	AUTO(strv_free) struct strv notices = { 0 };
	const struct engine *engine;
	bool stage;

	if (choose_changes(request, &stage, err) < 0 ||
	    (request->engine && engine_find(request->engine, &engine, err) < 0))
		return err_result(err);
	plan->lifetime_ms = policy->lifetime_ms;
	plan->setup.hostname = xasprintf("cordon-%s", id);
	if (view_plan(&view, &plan->view, &plan->setup, &notices, err) < 0)
		return err_result(err);
	/* An earlier set reaches the guest by the same way that changes leave it. */
	plan->setup.stage = stage || request->from;
	plan->discard = !stage;
	if (plan->setup.stage && plan_stage(request, policy, id, plan, err) < 0)
		return err_result(err);
	for (size_t i = 0; !request->quiet && i < notices.len; i++)
		say("%s", notices.items[i]);
	return 0;
}

static int refuse_boundary(const struct policy *policy, struct err *err)
{
	const char *tier = tier_name(policy->tier);
	AUTO(strv_free) struct strv names = { 0 };

	for (unsigned boundary = 0; boundary < BOUNDARY_COUNT; boundary++)
		if (policy->boundaries[policy->tier] & BOUNDARY_BIT(boundary))
			strv_add(&names, boundary_name(boundary));

	AUTO_FREE char *accepted = strv_join(&names, ", ");
	AUTO_FREE char *key = xasprintf("boundaries.%s", tier);

	return err_set(
		err, ENOTSUP,
		"the tier %s accepts only %s (%s), but %s. To accept emulation instead, put `boundaries: {%s: [hardware, emulated]}` in your policy",
		tier, accepted, policy_origin(policy, key) ?: "its default", err->text, tier);
}

int plan_engine(const struct sandbox_request *request, const struct policy *policy,
		struct sandbox_plan *plan, struct err *err)
{
	const struct engine *engine = engines[0];
	int r;

	engine_plan_free(&plan->engine);
	if (request->engine && engine_find(request->engine, &engine, err) < 0)
		return err_result(err);
	r = engine->prepare(policy, policy->boundaries[policy->tier], request->quiet, &plan->engine,
			    err);
	if (r < 0)
		return r == -ENOTSUP ? refuse_boundary(policy, err) : r;
	if (plan->engine.shortfall && !request->engine && !policy->boundaries_set[policy->tier])
		say("the boundary is %s, not hardware: %s. To accept that, give --engine %s or set `boundaries` in your policy",
		    boundary_name(plan->engine.boundary), plan->engine.shortfall, engine->name);
	return 0;
}
