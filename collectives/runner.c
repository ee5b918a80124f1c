// SPDX-License-Identifier: MIT
/* A team's queue of collective calls. */
#include "collectives/runner.h"

#include "core/region.h"

static void update_shortcut(struct shunt_runner *runner)
{
	bool clear = list_empty(&runner->queue) && runner->broken_from == UINT64_MAX;

	runner->shortcut = clear && shunt_runner_is_local(runner) ? runner->stage : NULL;
}

static void finish(struct shunt_runner *runner, struct shunt_call *call, bool failed)
{
	call->outcome = failed ? shunt_fail(runner->error, "%s", runner->cause) : 0;
	runner->execution.schedule = NULL;
	list_remove(&call->link);
	if (call->plan)
		call->plan->running--;
	if (call->req) {
		shunt_req_finish(call->req, call->outcome);
		list_append(&runner->spare_calls, &call->link);
	}
}

static enum shunt_progress advance_call(struct shunt_runner *runner, struct shunt_call *call)
{
	if (likely(call->number < runner->broken_from)) {
		int progress = shunt_execute(runner, call);

		if (progress > SHUNT_STUCK)
			shunt_inquiry_reset(&runner->inquiry);
		if (progress == SHUNT_DONE) {
			finish(runner, call, false);
			return SHUNT_DONE;
		}
		if (progress < 0)
			shunt_runner_break(runner, call->number, progress);
		else if (!shunt_inquire(runner, call))
			return progress;
	}
	if (call->number < runner->broken_from || !shunt_execute_abandon(runner))
		return SHUNT_STUCK;
	finish(runner, call, true);
	return SHUNT_DONE;
}

static bool advance(struct shunt_task *task)
{
	struct shunt_runner *runner = container_of(task, struct shunt_runner, task);
	struct shunt_call *call;
	bool moved = false;

	while ((call = shunt_first_call(runner))) {
		enum shunt_progress progress = advance_call(runner, call);

		if (progress != SHUNT_DONE)
			return moved || progress == SHUNT_MOVED;
		moved = true;
	}
	list_remove(&task->link);
	update_shortcut(runner);
	return moved;
}

/* The call is the latest that has been numbered. */
static void enqueue(struct shunt_runner *runner, struct shunt_call *call)
{
	call->number = runner->history.calls;
	runner->shortcut = NULL;
	if (list_empty(&runner->queue))
		list_append(&runner->team->ctx->tasks, &runner->task.link);
	list_append(&runner->queue, &call->link);
}

static int await(struct shunt_runner *runner, struct shunt_call *call)
{
	struct shunt_waiter waiter = { .timeout_ms = -1 };

	runner->team->users++;
	while (!list_empty(&call->link))
		shunt_wait_step(runner->team->ctx, &waiter);
	runner->team->users--;
	/* Another thread may have finished it, and set its own text. */
	return call->outcome ? shunt_fail(call->outcome, "%s", runner->cause) : 0;
}

int shunt_runner_resume(struct shunt_runner *runner, struct shunt_call *call, int outcome)
{
	call->req = NULL;
	call->plan = NULL;
	enqueue(runner, call);
	shunt_execute_adopt(runner, outcome);
	return await(runner, call);
}

/* A copy of `call` with a request, to outlive the caller's stack; or NULL. */
static struct shunt_call *detach(struct shunt_runner *runner, const struct shunt_call *call)
{
	struct shunt_team *team = runner->team;
	struct shunt_call *copy;

	if (list_empty(&runner->spare_calls)) {
		copy = malloc(sizeof(*copy));
		if (!copy)
			return NULL;
		list_append(&runner->spare_calls, &copy->link);
	}
	copy = list_first(&runner->spare_calls, struct shunt_call, link);
	copy->req = shunt_req_new(team->ctx, SHUNT_REQ_TASK, NULL, &team->users);
	if (!copy->req)
		return NULL;
	list_remove(&copy->link);
	copy->req->task = &runner->task;
	copy->args = call->args;
	copy->reducer = call->reducer;
	return copy;
}

int shunt_runner_submit(struct shunt_runner *runner, struct shunt_call *call,
			struct shunt_plan *plan, struct shunt_req **req)
{
	struct shunt_team *team = runner->team;
	int ret = shunt_req_admit(team->ctx, req);

	if (ret)
		return ret;
	call->req = NULL;
	if (req) {
		call = detach(runner, call);
		if (!call)
			return shunt_fail_memory();
		*req = call->req;
	}
	call->plan = plan;
	if (plan)
		plan->running++;
	shunt_call_number(runner, call, call->args.kind, team->size);
	enqueue(runner, call);
	if (unlikely(team->dead))
		shunt_runner_break(runner, call->number, shunt_peer_error(team->dead));
	if (call == shunt_first_call(runner))
		advance(&runner->task);
	if (!req)
		return await(runner, call);
	shunt_pause(team->ctx);
	return 0;
}

static void release(struct shunt_team *team, bool quiet)
{
	struct shunt_runner *runner = team->collectives;

	if (runner->stage)
		shunt_stage_close(runner->stage, quiet);
	list_remove(&runner->task.link);
	list_for_each(call, &runner->queue, struct shunt_call, link)
		if (call->req)
			free(call);
	list_for_each(call, &runner->spare_calls, struct shunt_call, link)
		free(call);
	list_for_each(plan, &runner->plans, struct shunt_plan, link) {
		shunt_recipe_free(plan->recipe);
		free(plan);
	}
	shunt_recipes_drop(runner);
	shunt_layout_free(&runner->layout);
	if (quiet)
		shunt_region_free(team->ctx, runner->scratch);
	free(runner);
}

int shunt_runner_open(struct shunt_team *team)
{
	static const struct shunt_team_hooks hooks = { shunt_inquiry_notice, release };
	struct shunt_runner *runner = calloc(1, sizeof(*runner));
	int ret = runner ? shunt_stage_open(team, &runner->stage) : shunt_fail_memory();

	if (ret) {
		free(runner);
		return ret;
	}
	runner->kernels = shunt_kernels_best();
	runner->team = team;
	runner->task.advance = advance;
	runner->task.describe = shunt_inquiry_describe;
	runner->broken_from = UINT64_MAX;
	list_init(&runner->task.link);
	list_init(&runner->queue);
	list_init(&runner->spare_calls);
	list_init(&runner->plans);
	list_init(&runner->recipes);
	shunt_model_init(&runner->model, team);
	update_shortcut(runner);
	team->collectives = runner;
	team->hooks = &hooks;
	return 0;
}
