// SPDX-License-Identifier: MIT
/* The executor: runs the steps of a schedule as far as they go without waiting. */
#include "collectives/runner.h"
#include "core/message.h"
#include "core/region.h"

/* A call on one host is a single step for the stage. */
static struct shunt_step whole_call_step = { .action = SHUNT_STEP_STAGE };
static const struct shunt_schedule whole_call = { .steps = &whole_call_step, .count = 1 };

static char *address_of(const struct shunt_execution *run, shunt_at at)
{
	/* An empty block, or one that this rank does not have, may lie anywhere. */
	if (shunt_at_area(at) >= SHUNT_AREAS)
		return NULL;
	return (char *)((uintptr_t)run->areas[shunt_at_area(at)] + shunt_at_offset(at));
}

/* After the schedule's own scratch memory comes room for its reductions to work in. */
static size_t operands_len(const struct shunt_schedule *schedule)
{
	return roundup(schedule->operands * sizeof(void *), CACHE_LINE);
}

/* It comes from the heap, so a NIC registers it once and local peers read it directly. */
static int reserve_scratch(struct shunt_runner *runner, const struct shunt_call *call,
			   const struct shunt_schedule *schedule)
{
	struct shunt *ctx = runner->team->ctx;
	size_t len = schedule->scratch_len;
	void *scratch;
	int ret;

	if (schedule->operands)
		len += operands_len(schedule) +
		       shunt_reduce_spare(&call->reducer, schedule->operands);
	if (likely(len <= runner->scratch_len))
		return 0;
	len = MAX(len, runner->scratch_len + runner->scratch_len / 4);
	ret = shunt_region_alloc(ctx, len, &scratch);
	if (ret)
		return ret;
	shunt_region_free(ctx, runner->scratch);
	runner->scratch = scratch;
	runner->scratch_len = len;
	return 0;
}

static void rewind_to(struct shunt_execution *run, const struct shunt_schedule *schedule)
{
	run->schedule = schedule;
	run->next = run->started = run->ended = 0;
}

static int begin(struct shunt_runner *runner, const struct shunt_call *call)
{
	struct shunt_execution *run = &runner->execution;
	struct shunt_recipe *recipe = call->plan ? call->plan->recipe : NULL;
	int ret;

	if (shunt_runner_is_local(runner)) {
		rewind_to(run, &whole_call);
		return 0;
	}
	ret = recipe ? 0 : shunt_recipe_find(runner, call, &recipe);
	ret = ret ?: reserve_scratch(runner, call, &recipe->schedule);
	if (ret)
		return ret;
	rewind_to(run, &recipe->schedule);
	run->areas[SHUNT_AREA_SRC] = (char *)call->args.src;
	run->areas[SHUNT_AREA_DST] = call->args.dst;
	run->areas[SHUNT_AREA_SCRATCH] = runner->scratch;
	return 0;
}

static int start_transfer(struct shunt_runner *runner, const struct shunt_call *call,
			  const struct shunt_step *step)
{
	struct shunt_execution *run = &runner->execution;
	struct shunt_flight *flight = &run->window[run->started++ % SHUNT_WINDOW];
	/* A port that one call leaves with less to do gets more from the next. */
	struct shunt_manner manner = { .waiting = !call->req,
				       .fan = (uint16_t)step->send.fan,
				       .turn = step->send.turn + (uint32_t)call->number };

	flight->step = step;
	flight->status.len = step->len;
	if (step->action == SHUNT_STEP_SEND)
		return shunt_start_send(runner->team, SHUNT_LANE_COLLECTIVE,
					address_of(run, step->from), step->len, step->peer,
					call->signature, manner, &flight->req);
	return shunt_start_recv(runner->team, SHUNT_LANE_COLLECTIVE, address_of(run, step->to),
				step->len, step->peer, call->signature, 0, &flight->status,
				&flight->req);
}

static int wrong_length(struct shunt_runner *runner, const struct shunt_call *call,
			const struct shunt_flight *flight)
{
	char text[SHUNT_CALL_TEXT_MAX];

	return shunt_fail(
		-EINVAL,
		SHUNT_MISMATCH
		"in call %ju on this team, %s, rank %d sends %zu bytes but rank %d expects %zu",
		(uintmax_t)call->number, shunt_history_text(&runner->history, call->number, text),
		flight->step->peer, flight->status.len, runner->team->rank, flight->step->len);
}

static int await_transfers(struct shunt_runner *runner, const struct shunt_call *call,
			   size_t transfers)
{
	struct shunt_execution *run = &runner->execution;

	while (run->ended < transfers) {
		struct shunt_flight *flight = &run->window[run->ended % SHUNT_WINDOW];
		int ret;

		if (flight->req && shunt_req_pending(flight->req))
			return SHUNT_STUCK;
		run->ended++;
		ret = flight->req ? shunt_req_reap(flight->req) : 0;
		if (unlikely(flight->status.len != flight->step->len))
			return wrong_length(runner, call, flight);
		if (ret)
			return ret;
	}
	return SHUNT_DONE;
}

static void copy(const struct shunt_execution *run, const struct shunt_step *step)
{
	char *to = address_of(run, step->to);
	const char *from = address_of(run, step->from);

	for (ptrdiff_t i = 0; i < (ptrdiff_t)step->copy.times; i++)
		memcpy(to + i * step->copy.to_stride, from + i * step->copy.from_stride, step->len);
}

static void reduce(const struct shunt_execution *run, const struct shunt_reducer *reducer,
		   const struct shunt_step *step)
{
	char *room = run->areas[SHUNT_AREA_SCRATCH] + run->schedule->scratch_len;
	const void **operands = (void *)room;

	for (int i = 0; i < step->reduce.operands; i++)
		operands[i] = address_of(run, shunt_operand_at(step, i));
	shunt_reduce_all(reducer, address_of(run, step->to), operands, step->reduce.operands,
			 step->len / reducer->size, room + operands_len(run->schedule));
}

/* Puts a phase on this host, which is a rooted one, into the form of a public call. */
static void translate(struct shunt_runner *runner, const struct shunt_call *call,
		      const struct shunt_part *part)
{
	struct shunt_execution *run = &runner->execution;
	struct shunt_collective *args = &run->stage_args;
	int me = runner->team->neighbour_index;
	bool root = me == part->root, outward = shunt_kind_in(part->kind, SHUNT_FROM_ROOT);
	shunt_at src = part->src, dst = part->dst;

	*args = (struct shunt_collective){ sizeof(*args), part->kind, call->args.type,
					   call->args.op, part->root, .count = part->len };
	if (part->kind == SHUNT_REDUCE)
		args->count /= call->reducer.size;
	if (part->kind == SHUNT_GATHER || part->kind == SHUNT_SCATTER) {
		args->count = shunt_block_len(&part->blocks, me);
		/* The v-form follows the plain one. */
		args->kind += !!part->blocks.lens;
		*(outward ? &args->src_lens : &args->dst_lens) = root ? part->blocks.lens : NULL;
		*(outward ? &args->src_offsets : &args->dst_offsets) =
			root ? part->blocks.offsets : NULL;
		if (outward && dst == src + shunt_block_at(&part->blocks, me))
			dst = root ? src : dst;
		if (!outward && src == dst + shunt_block_at(&part->blocks, me))
			src = root ? dst : src;
	}
	if (part->kind != SHUNT_BCAST && (root || !outward))
		args->src = address_of(run, src);
	if (root || outward)
		args->dst = address_of(run, dst);
	run->stage_call = call->stage;
	run->stage_call.args = args;
}

static int take_outcome(struct shunt_runner *runner, int outcome)
{
	struct shunt_execution *run = &runner->execution;

	run->staging = outcome != SHUNT_STAGE_DONE;
	run->disputed = outcome == SHUNT_STAGE_MISMATCH;
	if (unlikely(run->disputed))
		shunt_inquiry_ask(runner);
	if (outcome == SHUNT_STAGE_DONE)
		return SHUNT_DONE;
	if (unlikely(outcome < 0))
		return outcome;
	return outcome == SHUNT_STAGE_STUCK ? SHUNT_STUCK : SHUNT_MOVED;
}

static int run_stage(struct shunt_runner *runner, const struct shunt_call *call,
		     const struct shunt_part *part)
{
	struct shunt_execution *run = &runner->execution;
	/* While it spins, transfers stand still. */
	bool blocking = !call->req && run->ended == run->started;

	if (unlikely(run->disputed))
		return SHUNT_STUCK;
	if (run->staging)
		return take_outcome(runner, shunt_stage_advance(runner->stage, blocking));
	if (part)
		translate(runner, call, part);
	return take_outcome(
		runner,
		shunt_stage_start(runner->stage, part ? &run->stage_call : &call->stage, blocking));
}

void shunt_execute_adopt(struct shunt_runner *runner, int outcome)
{
	rewind_to(&runner->execution, &whole_call);
	take_outcome(runner, outcome);
}

static int run_step(struct shunt_runner *runner, const struct shunt_call *call,
		    const struct shunt_step *step)
{
	switch (step->action) {
	case SHUNT_STEP_WAIT:
		return await_transfers(runner, call, step->transfers);
	case SHUNT_STEP_STAGE:
		return run_stage(runner, call, step->part);
	case SHUNT_STEP_COPY:
		copy(&runner->execution, step);
		runner->team->ctx->stats.bytes_rearranged += step->len * step->copy.times;
		return SHUNT_DONE;
	case SHUNT_STEP_REDUCE:
		reduce(&runner->execution, &call->reducer, step);
		return SHUNT_DONE;
	default:
		return start_transfer(runner, call, step) ?: SHUNT_DONE;
	}
}

int shunt_execute(struct shunt_runner *runner, struct shunt_call *call)
{
	struct shunt_execution *run = &runner->execution;
	int ret = run->schedule ? 0 : begin(runner, call);
	size_t before = run->next + run->ended;

	if (ret)
		return ret;
	for (; run->next < run->schedule->count; run->next++) {
		ret = run_step(runner, call, &run->schedule->steps[run->next]);
		if (ret != SHUNT_DONE)
			return ret ?: run->next + run->ended != before;
	}
	return SHUNT_DONE;
}

bool shunt_execute_abandon(struct shunt_runner *runner)
{
	struct shunt_execution *run = &runner->execution;

	for (size_t i = run->ended; i < run->started; i++)
		if (run->window[i % SHUNT_WINDOW].req)
			shunt_withdraw(run->window[i % SHUNT_WINDOW].req);
	if (run->staging && !shunt_stage_abandon(runner->stage))
		return false;
	run->staging = false;
	for (; run->ended < run->started; run->ended++) {
		struct shunt_req *req = run->window[run->ended % SHUNT_WINDOW].req;

		if (req && shunt_req_pending(req))
			return false;
		if (req)
			shunt_req_reap(req);
	}
	return true;
}

int shunt_execute_awaited(const struct shunt_runner *runner)
{
	const struct shunt_execution *run = &runner->execution;

	if (run->staging)
		return runner->team->neighbours[shunt_stage_awaited(runner->stage)].rank;
	return run->ended < run->started ? run->window[run->ended % SHUNT_WINDOW].step->peer : -1;
}

bool shunt_execute_unmatched(const struct shunt_runner *runner)
{
	const struct shunt_execution *run = &runner->execution;
	const struct shunt_req *req = run->window[run->ended % SHUNT_WINDOW].req;

	return req->state == SHUNT_REQ_POSTED ||
	       (req->kind == SHUNT_REQ_SEND && req->message.offered);
}
