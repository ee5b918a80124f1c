// SPDX-License-Identifier: MIT
/* Appends steps to a schedule, and keeps its transfers within the window. */
#include "collectives/algorithms/builder.h"

#include <stdlib.h>

struct shunt_kept {
	struct shunt_kept *next;
	uint64_t bytes[];
};

void shunt_schedule_free(struct shunt_schedule *schedule)
{
	while (schedule->kept) {
		struct shunt_kept *kept = schedule->kept;

		schedule->kept = kept->next;
		free(kept);
	}
	free(schedule->steps);
	*schedule = (struct shunt_schedule){ 0 };
}

void *shunt_keep(struct shunt_builder *builder, size_t len)
{
	struct shunt_kept *kept = malloc(sizeof(*kept) + len);

	if (!kept) {
		builder->failed = true;
		return NULL;
	}
	kept->next = builder->schedule->kept;
	builder->schedule->kept = kept;
	return kept->bytes;
}

static void add(struct shunt_builder *builder, const struct shunt_step *step)
{
	struct shunt_schedule *schedule = builder->schedule;

	if (builder->dry || builder->failed)
		return;
	if (schedule->count == builder->room) {
		size_t room = MAX(2 * builder->room, 8);
		struct shunt_step *steps = reallocarray(schedule->steps, room, sizeof(*steps));

		if (!steps) {
			builder->failed = true;
			return;
		}
		schedule->steps = steps;
		builder->room = room;
	}
	schedule->steps[schedule->count++] = *step;
}

static void end_round(struct shunt_builder *builder)
{
	struct shunt_schedule *schedule = builder->schedule;
	unsigned int fan = 0;

	if (builder->dry)
		return;
	for (size_t i = builder->round; i < schedule->count; i++)
		fan += schedule->steps[i].action == SHUNT_STEP_SEND;
	for (; builder->round < schedule->count; builder->round++)
		if (schedule->steps[builder->round].action == SHUNT_STEP_SEND)
			schedule->steps[builder->round].send.fan = fan;
}

static void wait_for(struct shunt_builder *builder, size_t transfers)
{
	end_round(builder);
	if (transfers > builder->ended)
		add(builder, &(struct shunt_step){ SHUNT_STEP_WAIT, .transfers = transfers });
	builder->ended = transfers;
}

void shunt_step_wait(struct shunt_builder *builder)
{
	wait_for(builder, builder->started);
	builder->turn = 0;
}

static void transfer(struct shunt_builder *builder, const struct shunt_group *group, int member,
		     struct shunt_step *step)
{
	if (builder->started - builder->ended == SHUNT_WINDOW)
		wait_for(builder, builder->ended + SHUNT_WINDOW / 4);
	step->peer = group->ranks ? group->ranks[member] : member;
	if (member == group->stand_in)
		step->peer = group->stand_in_rank;
	add(builder, step);
	builder->started++;
}

void shunt_step_send(struct shunt_builder *builder, const struct shunt_group *group, int member,
		     shunt_at from, size_t len)
{
	transfer(builder, group, member,
		 &(struct shunt_step){ SHUNT_STEP_SEND, .from = from, .len = len,
				       .send.turn = builder->turn++ });
}

void shunt_step_recv(struct shunt_builder *builder, const struct shunt_group *group, int member,
		     shunt_at to, size_t len)
{
	transfer(builder, group, member,
		 &(struct shunt_step){ SHUNT_STEP_RECV, .to = to, .len = len });
}

void shunt_step_copy_strided(struct shunt_builder *builder, shunt_at to, ptrdiff_t to_stride,
			     shunt_at from, ptrdiff_t from_stride, size_t len, size_t times)
{
	if (to != from && len && times)
		add(builder,
		    &(struct shunt_step){ SHUNT_STEP_COPY, .to = to, .from = from, .len = len,
					  .copy = { times, to_stride, from_stride } });
}

void shunt_step_copy(struct shunt_builder *builder, shunt_at to, shunt_at from, size_t len)
{
	shunt_step_copy_strided(builder, to, 0, from, 0, len, 1);
}

void shunt_step_stage(struct shunt_builder *builder, const struct shunt_part *part)
{
	struct shunt_part *copy = shunt_keep(builder, sizeof(*copy));

	if (!copy)
		return;
	*copy = *part;
	add(builder, &(struct shunt_step){ SHUNT_STEP_STAGE, .part = copy });
}

shunt_at shunt_scratch(struct shunt_builder *builder, size_t len)
{
	shunt_at at = SHUNT_AT(SCRATCH) + builder->scratch_top;

	/* Even empty areas get different addresses, since equal ones mean in place. */
	builder->scratch_top += roundup(MAX(len, 1), CACHE_LINE);
	builder->schedule->scratch_len = MAX(builder->schedule->scratch_len, builder->scratch_top);
	return at;
}

struct shunt_step shunt_combine_begin(struct shunt_builder *builder, shunt_at to, shunt_at from,
				      size_t len, int operands, int own)
{
	/* A lone other operand can land where the result goes. */
	shunt_at others =
		operands == 2 && to != from ? to : shunt_scratch(builder, len * (operands - 1));

	return (struct shunt_step){ SHUNT_STEP_REDUCE, .to = to, .from = from, .len = len,
				    .reduce = { others, operands, own } };
}

void shunt_combine_end(struct shunt_builder *builder, const struct shunt_step *step)
{
	shunt_step_wait(builder);
	if (step->len)
		add(builder, step);
	builder->schedule->operands = MAX(builder->schedule->operands, step->reduce.operands);
	if (step->reduce.others != step->to)
		builder->scratch_top = shunt_at_offset(step->reduce.others);
}

static size_t regrouped_len(const struct shunt_blocks *blocks, const int *order, const int *bounds,
			    int index)
{
	int end = bounds ? bounds[index + 1] : index + 1;
	size_t len = 0;

	for (int i = bounds ? bounds[index] : index; i < end; i++)
		len += shunt_block_len(blocks, order ? order[i] : i);
	return len;
}

struct shunt_blocks shunt_regroup(struct shunt_builder *builder, const struct shunt_blocks *blocks,
				  const int *order, const int *bounds, int count)
{
	size_t each = regrouped_len(blocks, order, bounds, 0), total = 0, *lens;
	int equal = 1;

	while (equal < count && regrouped_len(blocks, order, bounds, equal) == each)
		equal++;
	lens = equal < count ? shunt_keep(builder, 2 * sizeof(*lens) * count) : NULL;
	if (!lens)
		return shunt_equal_blocks(each, count);
	for (int i = 0; i < count; i++) {
		lens[i] = regrouped_len(blocks, order, bounds, i);
		lens[count + i] = total;
		total += lens[i];
	}
	return (struct shunt_blocks){ .total = total, .lens = lens, .offsets = lens + count };
}

struct shunt_blocks shunt_divide(const struct shunt_builder *builder, size_t len, int count)
{
	size_t element = builder->setting.element;

	return (struct shunt_blocks){ howmany(len / element, (size_t)count) * element,
				      .total = len };
}
