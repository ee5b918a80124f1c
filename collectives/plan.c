// SPDX-License-Identifier: MIT
/* Persistent plans. */
#include "collectives/check.h"

static int create(struct shunt_team *team, struct shunt_call *call, struct shunt_plan **result)
{
	struct shunt_runner *runner;
	struct shunt_recipe *recipe;
	struct shunt_plan *plan;
	int ret = shunt_runner_of(team, &runner)
			  ?: shunt_check_call(runner, team, call, call->args.kind);

	ret = ret ?: shunt_recipe_new(runner, call, &recipe);
	if (ret)
		return ret;
	plan = malloc(sizeof(*plan));
	if (!plan) {
		shunt_recipe_free(recipe);
		return shunt_fail_memory();
	}
	*plan = (struct shunt_plan){ .runner = runner, .recipe = recipe, .reducer = call->reducer };
	list_append(&runner->plans, &plan->link);
	team->users++;
	*result = plan;
	return 0;
}

int shunt_plan_create(struct shunt_team *team, const struct shunt_collective *collective,
		      struct shunt_plan **plan)
{
	struct shunt_call call = { 0 };
	int ret = plan ? shunt_read_collective(collective, &call.args)
		       : shunt_fail_null("the place for the plan");

	ret = ret ?: shunt_team_enter(team, 0, false);
	return ret ?: shunt_leave(team->ctx, create(team, &call, plan));
}

int shunt_plan_start(struct shunt_plan *plan, struct shunt_req **req)
{
	struct shunt_call call;
	struct shunt *ctx;

	if (!plan)
		return shunt_fail_null("the plan");
	ctx = plan->runner->team->ctx;
	call.args = plan->recipe->args;
	call.reducer = plan->reducer;
	return shunt_enter(ctx)
		       ?: shunt_leave(ctx, shunt_runner_submit(plan->runner, &call, plan, req));
}

int shunt_plan_free(struct shunt_plan *plan)
{
	struct shunt_team *team = plan ? plan->runner->team : NULL;
	int ret = plan ? shunt_enter(team->ctx) : shunt_fail_null("the plan");

	if (ret)
		return ret;
	if (plan->running)
		return shunt_leave(
			team->ctx,
			shunt_fail(-EBUSY, "the plan is running; wait for its request first"));
	team->users--;
	list_remove(&plan->link);
	shunt_recipe_free(plan->recipe);
	free(plan);
	return shunt_leave(team->ctx, 0);
}
