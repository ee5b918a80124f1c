// SPDX-License-Identifier: MIT
/* Calls that are described by a structure: persistent plans, and shunt_explain(). */
#include "collectives/check.h"

#define SRC_LISTED (SHUNT_KIND(SCATTERV) | SHUNT_KIND(ALLTOALLV))
#define DST_LISTED (SHUNT_KIND(GATHERV) | SHUNT_KIND(ALLGATHERV) | SHUNT_KIND(ALLTOALLV))

/* Takes the fields that the kind has, and leaves the others zero. */
static int read_collective(const struct shunt_collective *given, struct shunt_collective *args)
{
	enum shunt_kind kind;

	if (!given)
		return shunt_fail_null("the collective");
	if (given->size != sizeof(*given))
		return shunt_fail(
			-EINVAL,
			"the collective's size is %zu; set it to sizeof(struct shunt_collective), %zu",
			given->size, sizeof(*given));
	kind = given->kind;
	if ((unsigned int)kind > SHUNT_EXSCAN)
		return shunt_fail(-EINVAL, "%d is not a kind of collective", kind);
	*args = *given;
	if (!shunt_kind_in(kind, SHUNT_ROOTED))
		args->root = 0;
	if (kind == SHUNT_BARRIER)
		*args = (struct shunt_collective){ .size = sizeof(*args) };
	if (!shunt_kind_in(kind, SRC_LISTED))
		args->src_lens = args->src_offsets = NULL;
	if (!shunt_kind_in(kind, DST_LISTED))
		args->dst_offsets = NULL;
	if (!shunt_kind_in(kind, DST_LISTED | SHUNT_KIND(REDUCE_SCATTERV)))
		args->dst_lens = NULL;
	return 0;
}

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
	int ret = plan ? read_collective(collective, &call.args)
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

/* Lengths are not looked at either: every block of a v-form counts as `count`. */
static int describe(const struct shunt_runner *runner, struct shunt_call *call, const int *host_of,
		    int size, FILE *text)
{
	struct shunt_collective *args = &call->args;
	struct shunt_layout layout;
	struct shunt_setting setting = { &layout, &runner->model, 0, call->reducer.size, true };
	size_t *arrays;
	int ret;

	if (args->root < 0 || args->root >= size)
		return shunt_fail(-EINVAL, "the root, %d, is not among %d ranks", args->root, size);
	if (args->count > SHUNT_BUFFER_MAX / setting.element / size)
		return shunt_refuse_count(args);
	if (size > 1 && !host_of[size - 1] &&
	    !memcmp(host_of, host_of + 1, (size - 1) * sizeof(int))) {
		fprintf(text, "%s on the host: shared memory", shunt_kind_names[args->kind]);
		return 0;
	}
	arrays = malloc(2 * sizeof(*arrays) * size);
	if (!arrays)
		return shunt_fail_memory();
	for (int rank = 0; rank < size; rank++) {
		arrays[rank] = args->count;
		arrays[size + rank] = args->count * rank;
	}
	args->src_lens = args->dst_lens = arrays;
	args->src_offsets = args->dst_offsets = arrays + size;
	ret = shunt_layout_init(&layout, host_of, size);
	if (!ret) {
		ret = shunt_generate_text(&setting, args, text);
		shunt_layout_free(&layout);
	}
	free(arrays);
	return ret;
}

static int explain(struct shunt_team *team, struct shunt_call *call, int hosts, int ranks_per_host,
		   FILE *text)
{
	struct shunt_runner *runner;
	int size = hosts * ranks_per_host, *host_of;
	int ret = shunt_runner_of(team, &runner)
			  ?: shunt_check_reducer(runner, &call->args, call->args.kind,
						 &call->reducer);

	if (ret || !hosts)
		return ret ?: describe(runner, call, team->hosts, team->size, text);
	host_of = malloc(size * sizeof(*host_of));
	if (!host_of)
		return shunt_fail_memory();
	for (int rank = 0; rank < size; rank++)
		host_of[rank] = rank / ranks_per_host;
	ret = describe(runner, call, host_of, size, text);
	free(host_of);
	return ret;
}

int shunt_explain(struct shunt_team *team, const struct shunt_collective *collective, int hosts,
		  int ranks_per_host, char *text, size_t room)
{
	struct shunt_call call = { 0 };
	int ret = text && room ? read_collective(collective, &call.args)
			       : shunt_fail_null("the room for the text");
	FILE *stream;

	if (ret)
		return ret;
	if (hosts < 0 ||
	    (hosts && (ranks_per_host < 1 || ranks_per_host > SHUNT_RANKS_MAX / hosts)))
		return shunt_fail(-EINVAL,
				  "%d hosts with %d ranks each make no job of 1 to %d ranks", hosts,
				  ranks_per_host, SHUNT_RANKS_MAX);
	stream = fmemopen(text, room, "w");
	if (!stream)
		return shunt_fail_memory();
	ret = shunt_team_enter(team, 0, false)
		      ?: shunt_leave(team->ctx,
				     explain(team, &call, hosts, ranks_per_host, stream));
	if (!ftell(stream))
		fputs("a copy: there is one rank", stream);
	fclose(stream);
	text[room - 1] = '\0';
	return ret;
}
