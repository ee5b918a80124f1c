/* SPDX-License-Identifier: MIT */
/*
 * A team's runner takes its collective calls one at a time, in order. It is a
 * task of the core, so whichever thread makes progress advances it. All of this
 * runs under the context's lock.
 *
 * A failure is final: that call and all later ones fail, on every member.
 */
#ifndef SHUNT_COLLECTIVES_RUNNER_H
#define SHUNT_COLLECTIVES_RUNNER_H

#include "collectives/generate.h"
#include "collectives/history.h"
#include "collectives/node/stage.h"

struct shunt_call {
	struct shunt_collective args;
	/* Outside reductions only `size` is set, to 1. */
	struct shunt_reducer reducer;
	struct shunt_stage_call stage;
	uint64_t number;
	/* Also the tag of its messages. */
	uint64_t signature;
	struct list link;
	/* NULL for a blocking call, which lives on its caller's stack. */
	struct shunt_req *req;
	struct shunt_plan *plan;
	int outcome;
};

/* A schedule, with its own copy of the arguments that it was made for. */
struct shunt_recipe {
	struct list link;
	struct shunt_collective args;
	size_t element;
	struct shunt_schedule schedule;
	size_t arrays[];
};

struct shunt_plan {
	struct list link;
	struct shunt_runner *runner;
	struct shunt_recipe *recipe;
	struct shunt_reducer reducer;
	/* Starts that have not ended. */
	unsigned int running;
};

/* How far the first call in the queue has got. */
struct shunt_execution {
	/* NULL until it has begun. */
	const struct shunt_schedule *schedule;
	size_t next;
	/* Transfers. */
	size_t started;
	size_t ended;
	char *areas[SHUNT_AREAS];
	/* A call to the stage is under way; and it has met a neighbour's different one. */
	bool staging;
	bool disputed;
	struct shunt_collective stage_args;
	struct shunt_stage_call stage_call;
	struct shunt_flight {
		struct shunt_req *req;
		const struct shunt_step *step;
		struct shunt_status status;
	} window[SHUNT_WINDOW];
};

/* What is known of why the first call waits. */
struct shunt_inquiry {
	uint64_t look_at;
	/* Looks at the clock since the call last got further. */
	unsigned int looks;
	/* The member at the end of the chain of waiting, if `answered`. */
	int missing;
	bool answered;
	/* The awaited member has gone past the call. */
	bool passed;
};

struct shunt_runner {
	/* The stage, while a call can go straight to it: one host, no queue, no failure. */
	struct shunt_stage *shortcut;
	const struct shunt_kernels *kernels;
	struct shunt_history history;

	struct shunt_team *team;
	struct shunt_stage *stage;
	struct list queue;
	struct list spare_calls;
	struct list plans;
	struct shunt_task task;
	struct shunt_execution execution;
	struct shunt_inquiry inquiry;

	/* The first call that fails, or UINT64_MAX; with what, and why. */
	uint64_t broken_from;
	int error;
	char cause[SHUNT_ERROR_MAX];

	struct shunt_model model;
	/* Filled in for the first schedule. */
	struct shunt_layout layout;
	/* The latest used is last. */
	struct list recipes;
	unsigned int recipe_count;
	void *scratch;
	size_t scratch_len;
};

/* runner.c */

int shunt_runner_open(struct shunt_team *team);

static always_inline int shunt_runner_of(struct shunt_team *team, struct shunt_runner **runner)
{
	int ret = likely(team->collectives) ? 0 : shunt_runner_open(team);

	*runner = team->collectives;
	return ret;
}

/* Whether whole calls go to the stage, and need no schedule. */
static inline bool shunt_runner_is_local(const struct shunt_runner *runner)
{
	return runner->stage && runner->team->host_count == 1;
}

/* Gives a call with checked arguments its place in the team's order. */
static always_inline void shunt_call_number(struct shunt_runner *runner, struct shunt_call *call,
					    enum shunt_kind kind, int size)
{
	call->signature = shunt_history_add(
		&runner->history, shunt_shape_of(&call->args, kind, call->reducer.size, size));
	call->stage = (struct shunt_stage_call){ &call->args, &call->reducer,
						 (uint32_t)(call->signature >> 32) };
}

/* Numbers and runs a call, of which `args` and `reducer` are set. `plan` may be NULL. */
int shunt_runner_submit(struct shunt_runner *runner, struct shunt_call *call,
			struct shunt_plan *plan, struct shunt_req **req);
/* Finishes a blocking call that took the shortcut and got this far. */
int shunt_runner_resume(struct shunt_runner *runner, struct shunt_call *call, int outcome);

/* NULL if there is none. */
static inline struct shunt_call *shunt_first_call(struct shunt_runner *runner)
{
	return list_empty(&runner->queue) ? NULL
					  : list_first(&runner->queue, struct shunt_call, link);
}

/* execute.c. Each concerns the first call. */

enum shunt_progress {
	SHUNT_STUCK,
	SHUNT_MOVED,
	SHUNT_DONE
};

/* Returns how it went, or an error. */
int shunt_execute(struct shunt_runner *runner, struct shunt_call *call);
/* Takes over a call whose start on the stage has had this outcome. */
void shunt_execute_adopt(struct shunt_runner *runner, int outcome);
/* Gives the call up. False while its buffers are still in use. */
bool shunt_execute_abandon(struct shunt_runner *runner);
/* The rank of a member that a stuck call waits for, or -1. */
int shunt_execute_awaited(const struct shunt_runner *runner);
/* Whether that member has yet to take up its end of a transfer. Not while staging. */
bool shunt_execute_unmatched(const struct shunt_runner *runner);

/* inquiry.c */

/* Fails calls from `number` on with this thread's error text, and tells the other members. */
void shunt_runner_break(struct shunt_runner *runner, uint64_t number, int error);
/* For a call that is stuck. Returns whether that has broken the team. */
bool shunt_inquire(struct shunt_runner *runner, const struct shunt_call *call);
void shunt_inquiry_ask(struct shunt_runner *runner);
void shunt_inquiry_notice(struct shunt_team *team, int rank, const void *payload, size_t len);
void shunt_inquiry_describe(struct shunt_task *task, char *text, size_t room);

static inline void shunt_inquiry_reset(struct shunt_inquiry *inquiry)
{
	*inquiry = (struct shunt_inquiry){ .look_at = inquiry->look_at };
}

/* recipe.c */

void shunt_model_init(struct shunt_model *model, const struct shunt_team *team);
/* For checked arguments. Its schedule stays empty if the runner is local. */
int shunt_recipe_new(struct shunt_runner *runner, const struct shunt_call *call,
		     struct shunt_recipe **result);
void shunt_recipe_free(struct shunt_recipe *recipe);
/* From the cache, where it lasts until the next look-up. */
int shunt_recipe_find(struct shunt_runner *runner, const struct shunt_call *call,
		      struct shunt_recipe **recipe);
void shunt_recipes_drop(struct shunt_runner *runner);

#endif
