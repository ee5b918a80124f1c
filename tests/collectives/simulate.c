// SPDX-License-Identifier: MIT
/*
 * The checker. No step depends on data, and transfers match in a fixed order, so
 * a run without hazards stands for every timing and every input. Here a transfer
 * happens only once both ends have started it, which is the worst case for
 * deadlock. Elements are digests of where they came from, and the operator is a
 * digest of its operands, so an equal result means an equal expression.
 */
#include "simulate.h"

#include <stdlib.h>
#include <string.h>

#include "collectives/reduce.h"

#define UNSET 0xee
#define BEING_WRITTEN UINT8_MAX

struct transfer {
	const struct shunt_step *step;
	bool done;
};

struct member {
	struct example_call call;
	struct shunt_schedule schedule;
	char *areas[SHUNT_AREAS];
	size_t lens[SHUNT_AREAS];
	/* For each byte: how many unfinished sends read it, or BEING_WRITTEN. */
	uint8_t *claims[SHUNT_AREAS];
	char *wanted;
	size_t next;
	size_t started;
	size_t ended;
	struct transfer window[SHUNT_WINDOW];
	/* For a barrier: a bit for each member that this one has heard from. */
	uint64_t *heard;
	bool ready;
};

struct simulation {
	const struct example *example;
	struct member *members;
	/* Ranks that may be able to go on. */
	int *ready;
	int ready_count;
	const void **operands;
	void *spare;
	/* Of `heard`: a member's, and then one for each place in its window. */
	size_t words;
	const char *fault;
};

static uint64_t digest(uint64_t one, uint64_t other)
{
	uint64_t value = (one ^ one >> 29) * 0x9e3779b97f4a7c15 + other;

	return (value ^ value >> 32) * 0xbf58476d1ce4e5b9;
}

static void fill(const struct example *example, void *buf, size_t count, uint64_t seed)
{
	for (size_t i = 0; i < count; i++)
		((uint64_t *)buf)[i] = digest(seed, i);
}

static void mix(void *out, const void *left, const void *right, size_t count, void *arg)
{
	for (size_t i = 0; i < count; i++)
		((uint64_t *)out)[i] =
			digest(((const uint64_t *)left)[i], ((const uint64_t *)right)[i]);
}

static const struct shunt_reducer reducer = { mix, NULL, sizeof(uint64_t) };

static void *allocate(size_t len, int byte)
{
	void *buf = malloc(len + 1);

	if (!buf)
		abort();
	return memset(buf, byte, len);
}

/* Checks that a range exists and that no unfinished transfer conflicts with its use. */
static char *use(struct simulation *run, struct member *member, shunt_at at, size_t len, bool write)
{
	enum shunt_area area = shunt_at_area(at);
	size_t offset = shunt_at_offset(at);
	uint8_t claims = 0;

	if (!len)
		return member->areas[SHUNT_AREA_SCRATCH];
	if (area >= SHUNT_AREAS || offset + len > member->lens[area]) {
		run->fault = "a step is out of bounds";
		return NULL;
	}
	for (size_t i = 0; i < len; i++)
		claims |= member->claims[area][offset + i];
	if (write ? claims : claims == BEING_WRITTEN)
		run->fault = "a step uses the buffer of an unfinished transfer";
	if (write && (area == SHUNT_AREA_SRC ||
		      (area == SHUNT_AREA_DST && run->example->kind == SHUNT_BCAST &&
		       member == &run->members[run->example->root])))
		run->fault = "a step writes to the source";
	return run->fault ? NULL : member->areas[area] + offset;
}

static shunt_at buffer_of(const struct shunt_step *step)
{
	return step->action == SHUNT_STEP_SEND ? step->from : step->to;
}

static char *address_of(const struct member *member, const struct shunt_step *step)
{
	return member->areas[shunt_at_area(buffer_of(step))] + shunt_at_offset(buffer_of(step));
}

static void claim(struct member *member, const struct shunt_step *step, int sign)
{
	int change = sign * (step->action == SHUNT_STEP_SEND ? 1 : BEING_WRITTEN);
	shunt_at at = buffer_of(step);

	for (size_t i = 0; i < step->len; i++)
		member->claims[shunt_at_area(at)][shunt_at_offset(at) + i] += change;
}

static void wake(struct simulation *run, struct member *member)
{
	if (!member->ready)
		run->ready[run->ready_count++] = (int)(member - run->members);
	member->ready = true;
}

static uint64_t *news_of(const struct simulation *run, const struct member *member,
			 const struct transfer *transfer)
{
	return member->heard + (1 + transfer - member->window) * run->words;
}

static void meet(struct simulation *run, struct member *sender, struct transfer *send,
		 struct member *receiver, struct transfer *recv)
{
	if (send->step->len != recv->step->len)
		run->fault = "a send and its receive differ in length";
	else if (send->step->len)
		memcpy(address_of(receiver, recv->step), address_of(sender, send->step),
		       send->step->len);
	memcpy(news_of(run, receiver, recv), news_of(run, sender, send),
	       run->words * sizeof(uint64_t));
	send->done = recv->done = true;
}

static void start(struct simulation *run, struct member *member, const struct shunt_step *step)
{
	struct transfer *mine = &member->window[member->started++ % SHUNT_WINDOW];
	bool sending = step->action == SHUNT_STEP_SEND;
	struct member *peer = &run->members[step->peer];

	if (member->started - member->ended > SHUNT_WINDOW)
		run->fault = "too many transfers are under way";
	if (run->fault || !use(run, member, buffer_of(step), step->len, !sending))
		return;
	*mine = (struct transfer){ .step = step };
	claim(member, step, 1);
	memcpy(news_of(run, member, mine), member->heard, run->words * sizeof(uint64_t));
	for (size_t i = peer->ended; i < peer->started; i++) {
		struct transfer *theirs = &peer->window[i % SHUNT_WINDOW];

		if (theirs->done || theirs->step->action == step->action ||
		    &run->members[theirs->step->peer] != member)
			continue;
		if (sending)
			meet(run, member, mine, peer, theirs);
		else
			meet(run, peer, theirs, member, mine);
		wake(run, peer);
		return;
	}
}

static bool wait(struct simulation *run, struct member *member, size_t transfers)
{
	for (; member->ended < transfers; member->ended++) {
		const struct transfer *transfer = &member->window[member->ended % SHUNT_WINDOW];

		if (member->ended == member->started || !transfer->done)
			return false;
		claim(member, transfer->step, -1);
		for (size_t i = 0; i < run->words; i++)
			member->heard[i] |= news_of(run, member, transfer)[i];
	}
	return true;
}

static bool overlap(shunt_at one, shunt_at other, size_t len)
{
	return one < other + len && other < one + len;
}

static void copy(struct simulation *run, struct member *member, const struct shunt_step *step)
{
	shunt_at to = step->to, from = step->from;

	for (size_t i = 0; i < step->copy.times && !run->fault; i++) {
		char *out = use(run, member, to, step->len, true);
		const char *in = use(run, member, from, step->len, false);

		if (overlap(to, from, step->len))
			run->fault = "a copy overlaps itself";
		else if (out && in)
			memcpy(out, in, step->len);
		to += step->copy.to_stride;
		from += step->copy.from_stride;
	}
}

static void reduce(struct simulation *run, struct member *member, const struct shunt_step *step)
{
	char *out = use(run, member, step->to, step->len, true);

	for (int i = 0; i < step->reduce.operands; i++) {
		shunt_at at = shunt_operand_at(step, i);

		run->operands[i] = use(run, member, at, step->len, false);
		if (at != step->to && overlap(at, step->to, step->len))
			run->fault = "a result overlaps part of an operand";
	}
	if (step->len % reducer.size || step->reduce.operands > member->schedule.operands)
		run->fault = "a reduction splits an element, or has more operands than it said";
	if (!run->fault)
		shunt_reduce_all(&reducer, out, run->operands, step->reduce.operands,
				 step->len / reducer.size, run->spare);
}

static void advance(struct simulation *run, struct member *member)
{
	for (; member->next < member->schedule.count && !run->fault; member->next++) {
		const struct shunt_step *step = &member->schedule.steps[member->next];

		if (step->action == SHUNT_STEP_COPY)
			copy(run, member, step);
		else if (step->action == SHUNT_STEP_REDUCE)
			reduce(run, member, step);
		else if (step->action != SHUNT_STEP_WAIT)
			start(run, member, step);
		else if (!wait(run, member, step->transfers))
			return;
	}
}

static void make_area(struct member *member, enum shunt_area area, size_t len)
{
	member->lens[area] = len;
	member->areas[area] = allocate(len, UNSET);
	member->claims[area] = allocate(len, 0);
}

static void set_up(struct simulation *run, struct shunt_setting *setting)
{
	const struct example *example = run->example;
	struct member *member = &run->members[setting->rank];
	struct example_call *call = &member->call;

	example_call(example, setting->rank, call);
	make_area(member, SHUNT_AREA_SRC, call->src_len);
	make_area(member, SHUNT_AREA_DST, call->dst_len);
	call->args.dst = member->areas[SHUNT_AREA_DST];
	call->args.src = member->areas[call->in_place ? SHUNT_AREA_DST : SHUNT_AREA_SRC];
	example_input(example, setting->rank, call);
	member->wanted = memcpy(allocate(call->dst_len, 0), call->args.dst, call->dst_len);
	if (shunt_generate(setting, &call->args, &member->schedule))
		abort();
	make_area(member, SHUNT_AREA_SCRATCH, member->schedule.scratch_len);
	member->heard = allocate((1 + SHUNT_WINDOW) * run->words * sizeof(uint64_t), 0);
	if (run->words)
		member->heard[setting->rank / 64] = UINT64_C(1) << setting->rank % 64;
	wake(run, member);
}

static const char *judge(const struct simulation *run, int rank, const char *solution)
{
	const struct member *member = &run->members[rank];
	size_t len = example_output(run->example, rank, &member->call, solution, member->wanted);
	int heard = 0;

	for (size_t i = 0; i < run->words; i++)
		heard += __builtin_popcountll(member->heard[i]);
	if (member->next < member->schedule.count)
		return "the ranks deadlock";
	if (member->ended < member->started)
		return "a transfer is left running";
	if (run->words && heard < run->example->size)
		return "a rank can leave the barrier before another arrives";
	return memcmp(member->wanted, member->call.args.dst, len) ? "the result is wrong" : NULL;
}

static void tear_down(struct member *member)
{
	for (int area = 0; area < SHUNT_AREAS; area++) {
		free(member->areas[area]);
		free(member->claims[area]);
	}
	shunt_schedule_free(&member->schedule);
	free(member->call.arrays);
	free(member->wanted);
	free(member->heard);
}

const char *simulate(struct example example, const struct shunt_model *model,
		     void (*tamper)(struct shunt_schedule *schedule, int rank))
{
	size_t size = example.size;
	struct simulation run = { &example,
				  allocate(size * sizeof(*run.members), 0),
				  allocate(size * sizeof(*run.ready), 0),
				  .operands = allocate(size * sizeof(*run.operands), 0),
				  .spare = allocate(shunt_reduce_spare(&reducer, example.size), 0),
				  .words = example.kind == SHUNT_BARRIER ? howmany(size, 64) : 0 };
	struct shunt_layout layout;
	struct shunt_setting setting = { &layout, .model = model };
	char *solution;

	example.element = reducer.size;
	example.fill = fill;
	example.reduce = mix;
	setting.element = shunt_kind_in(example.kind, SHUNT_REDUCTIONS) ? reducer.size : 1;
	if (shunt_layout_init(&layout, example.host_of, example.size))
		abort();
	for (; setting.rank < example.size; setting.rank++) {
		set_up(&run, &setting);
		if (tamper)
			tamper(&run.members[setting.rank].schedule, setting.rank);
	}
	while (run.ready_count) {
		struct member *member = &run.members[run.ready[--run.ready_count]];

		member->ready = false;
		advance(&run, member);
	}
	solution = example_solve(&example);
	for (int rank = 0; rank < example.size; rank++) {
		run.fault = run.fault ?: judge(&run, rank, solution);
		tear_down(&run.members[rank]);
	}
	shunt_layout_free(&layout);
	free(solution);
	free(run.members);
	free(run.ready);
	free(run.operands);
	free(run.spare);
	return run.fault;
}
