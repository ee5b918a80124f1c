// SPDX-License-Identifier: MIT
/*
 * Reductions on a butterfly over the slots of the order of operands. The two
 * members of a slot first fold into one. In each round, the slots that differ in
 * one digit then combine the whole vector (recursive multiplying) or a share each
 * (recursive splitting). A direct exchange has one round, and needs no fold.
 */
#include "collectives/algorithms/algorithms.h"
#include "collectives/reduce.h"

struct butterfly {
	const struct shunt_phase *phase;
	int slots;
	int slot;
	/* The other member of this slot, or -1, and whether this one sits the rounds out. */
	int twin;
	bool idle;
	size_t len;
	/* A block of the vector for each slot, or each member; NULL if it is not split. */
	const struct shunt_blocks *blocks;
};

struct range {
	size_t at;
	size_t len;
};

static int slots_of(const struct shunt_phase *phase)
{
	int size = phase->group->size;

	return phase->radix >= size ? size : shunt_order_slots(size);
}

static int first_of(const struct butterfly *fly, int slot)
{
	int size = fly->phase->group->size;

	return fly->slots == size ? slot : shunt_order_first(size, slot);
}

static int slot_of(const struct butterfly *fly, int member)
{
	int size = fly->phase->group->size;

	return fly->slots == size ? member : shunt_order_slot(size, member);
}

/* The member that acts for a slot. */
static int member_of(const struct butterfly *fly, int slot)
{
	int root = fly->phase->part.root;

	return root >= 0 && slot_of(fly, root) == slot ? root : first_of(fly, slot);
}

static struct butterfly hatch(const struct shunt_phase *phase, size_t len)
{
	struct butterfly fly = { phase, slots_of(phase), .len = len };
	int me = phase->group->me, first;

	fly.slot = slot_of(&fly, me);
	first = first_of(&fly, fly.slot);
	fly.twin = first_of(&fly, fly.slot + 1) - first == 2 ? 2 * first + 1 - me : -1;
	fly.idle = member_of(&fly, fly.slot) != me;
	return fly;
}

static int fan_at(const struct butterfly *fly, int span)
{
	return MIN(fly->phase->radix, fly->slots / span);
}

static int digit_of(const struct butterfly *fly, int slot, int span)
{
	return slot / span % fan_at(fly, span);
}

static int with_digit(const struct butterfly *fly, int span, int digit)
{
	return fly->slot + (digit - digit_of(fly, fly->slot, span)) * span;
}

/* The first block of a slot's share after the round of `last`. Low digits weigh most. */
static int first_block(const struct butterfly *fly, int slot, int last)
{
	int first = 0;

	for (int span = 1; span <= last && span < fly->slots; span *= fan_at(fly, span))
		first += digit_of(fly, slot, span) * (fly->slots / span / fan_at(fly, span));
	return first;
}

/* The slot whose share is `block` after the last round. */
static int owner_of(const struct butterfly *fly, int block)
{
	int slot = 0;

	for (int span = 1; span < fly->slots; span *= fan_at(fly, span))
		slot += block / (fly->slots / span / fan_at(fly, span)) % fan_at(fly, span) * span;
	return slot;
}

/* What a slot has combined after the round of `span`. */
static struct range share_of(const struct butterfly *fly, int slot, int span)
{
	int first = first_block(fly, slot, span);
	int end = first + fly->slots / span / fan_at(fly, span);

	if (!fly->blocks)
		return (struct range){ 0, fly->len };
	if (fly->phase->part.kind == SHUNT_REDUCE_SCATTER) {
		first = first_of(fly, first);
		end = first_of(fly, end);
	}
	return (struct range){ shunt_block_at(fly->blocks, first),
			       shunt_run_len(fly->blocks, first, end) };
}

static void reduce_round(const struct butterfly *fly, int span, shunt_at to, shunt_at from)
{
	const struct shunt_phase *phase = fly->phase;
	int fan = fan_at(fly, span), own = digit_of(fly, fly->slot, span);
	struct range mine = share_of(fly, fly->slot, span);
	struct shunt_step step = shunt_combine_begin(phase->builder, to + mine.at, from + mine.at,
						     mine.len, fan, own);

	for (int turn = 0; turn < fan; turn++) {
		int digit = shunt_partner(own, turn, fan), slot = with_digit(fly, span, digit);
		struct range theirs = share_of(fly, slot, span);

		if (digit == own)
			continue;
		shunt_step_recv(phase->builder, phase->group, member_of(fly, slot),
				shunt_operand_at(&step, digit), mine.len);
		shunt_step_send(phase->builder, phase->group, member_of(fly, slot),
				from + theirs.at, theirs.len);
	}
	shunt_combine_end(phase->builder, &step);
}

/* Leaves this slot's last share of the result in the vector at `work`. */
static void reduce_rounds(const struct butterfly *fly, shunt_at work)
{
	const struct shunt_phase *phase = fly->phase;
	shunt_at from = phase->part.src;

	if (fly->idle) {
		shunt_step_send(phase->builder, phase->group, fly->twin, from, fly->len);
		shunt_step_wait(phase->builder);
		return;
	}
	if (fly->twin >= 0) {
		int own = fly->twin < phase->group->me;
		struct shunt_step step =
			shunt_combine_begin(phase->builder, work, from, fly->len, 2, own);

		shunt_step_recv(phase->builder, phase->group, fly->twin,
				shunt_operand_at(&step, !own), fly->len);
		shunt_combine_end(phase->builder, &step);
		from = work;
	}
	for (int span = 1; span < fly->slots; span *= fan_at(fly, span), from = work)
		reduce_round(fly, span, work, from);
}

/* A vector in scratch memory, of which only what this member touches exists. */
static shunt_at workspace(const struct butterfly *fly)
{
	struct range range = share_of(fly, fly->slot, 1);

	if (fly->twin >= 0)
		range = (struct range){ 0, fly->idle ? 0 : fly->len };
	return shunt_scratch(fly->phase->builder, range.len) - range.at;
}

/* Undoes one round of splitting, towards the root or for all. Returns whether to go on. */
static bool gather_round(const struct butterfly *fly, int span, shunt_at work)
{
	const struct shunt_phase *phase = fly->phase;
	int fan = fan_at(fly, span), own = digit_of(fly, fly->slot, span), root = phase->part.root;
	int wanted = root < 0 ? -1 : digit_of(fly, slot_of(fly, root), span);
	struct range mine = share_of(fly, fly->slot, span);

	for (int turn = 0; turn < fan; turn++) {
		int digit = shunt_partner(own, turn, fan), slot = with_digit(fly, span, digit);
		struct range theirs = share_of(fly, slot, span);

		if (digit != own && (root < 0 || own == wanted))
			shunt_step_recv(phase->builder, phase->group, member_of(fly, slot),
					work + theirs.at, theirs.len);
		if (digit != own && (root < 0 || digit == wanted))
			shunt_step_send(phase->builder, phase->group, member_of(fly, slot),
					work + mine.at, mine.len);
	}
	shunt_step_wait(phase->builder);
	return root < 0 || own == wanted;
}

static void unfold(const struct butterfly *fly)
{
	const struct shunt_phase *phase = fly->phase;

	if (fly->twin >= 0)
		(fly->idle ? shunt_step_recv : shunt_step_send)(
			phase->builder, phase->group, fly->twin, phase->part.dst, fly->len);
	shunt_step_wait(phase->builder);
}

void shunt_multiplying_allreduce(const struct shunt_phase *phase)
{
	struct butterfly fly = hatch(phase, phase->part.len);

	reduce_rounds(&fly, phase->part.dst);
	unfold(&fly);
}

/* Reduce, and without a root allreduce. */
void shunt_splitting_reduce(const struct shunt_phase *phase)
{
	const struct shunt_part *part = &phase->part;
	struct butterfly fly = hatch(phase, part->len);
	struct shunt_blocks blocks = shunt_divide(phase->builder, part->len, fly.slots);
	shunt_at work;
	int span = 1;

	fly.blocks = &blocks;
	work = part->root < 0 || part->root == phase->group->me ? part->dst : workspace(&fly);
	reduce_rounds(&fly, work);
	while (span * fan_at(&fly, span) < fly.slots)
		span *= phase->radix;
	while (!fly.idle && span && gather_round(&fly, span, work))
		span /= phase->radix;
	if (part->root < 0)
		unfold(&fly);
}

/* Splitting leaves the shares in digit-reversed order, so each goes on to its members. */
static void deliver(const struct butterfly *fly, shunt_at work)
{
	const struct shunt_phase *phase = fly->phase;
	const struct shunt_blocks *blocks = &phase->part.blocks;
	int me = phase->group->me, source = member_of(fly, owner_of(fly, fly->slot));
	int slot = first_block(fly, fly->slot, fly->slots);

	if (source == me)
		shunt_step_copy(phase->builder, phase->part.dst, work + shunt_block_at(blocks, me),
				shunt_block_len(blocks, me));
	else
		shunt_step_recv(phase->builder, phase->group, source, phase->part.dst,
				shunt_block_len(blocks, me));
	for (int to = first_of(fly, slot); !fly->idle && to < first_of(fly, slot + 1); to++)
		if (to != me)
			shunt_step_send(phase->builder, phase->group, to,
					work + shunt_block_at(blocks, to),
					shunt_block_len(blocks, to));
	shunt_step_wait(phase->builder);
}

void shunt_splitting_reduce_scatter(const struct shunt_phase *phase)
{
	const struct shunt_part *part = &phase->part;
	struct butterfly fly = hatch(phase, part->blocks.total);
	shunt_at work;

	fly.blocks = &part->blocks;
	if (phase->radix >= phase->group->size && part->src != part->dst)
		work = part->dst - shunt_block_at(&part->blocks, fly.slot);
	else
		work = workspace(&fly);
	reduce_rounds(&fly, work);
	deliver(&fly, work);
}

/* Of a round that only some members, one for each fold, take part in. */
static double fold_cost(const struct shunt_phase *phase, double len)
{
	int folds = phase->group->size - slots_of(phase);

	return folds ? shunt_round_cost(phase->group, 1, folds, len) : 0;
}

double shunt_multiplying_cost(const struct shunt_phase *phase)
{
	struct butterfly fly = { phase, .slots = slots_of(phase) };
	double len = (double)phase->part.len, cost = 2 * fold_cost(phase, len);

	for (int span = 1; span < fly.slots; span *= fan_at(&fly, span)) {
		double fan = fan_at(&fly, span) - 1;

		cost += shunt_round_cost(phase->group, fan, fan * fly.slots, len);
	}
	return cost;
}

double shunt_splitting_cost(const struct shunt_phase *phase)
{
	const struct shunt_group *group = phase->group;
	struct butterfly fly = { phase, .slots = slots_of(phase) };
	enum shunt_kind kind = phase->part.kind;
	double len =
		(double)(kind == SHUNT_REDUCE_SCATTER ? phase->part.blocks.total : phase->part.len);
	double cost = (kind == SHUNT_ALLREDUCE ? 2 : 1) * fold_cost(phase, len);

	for (int span = 1; span < fly.slots; span *= fan_at(&fly, span)) {
		double fan = fan_at(&fly, span) - 1;

		len /= fan + 1;
		cost += (kind == SHUNT_ALLREDUCE ? 2 : 1) *
			shunt_round_cost(group, fan, fan * fly.slots, len);
		if (kind == SHUNT_REDUCE)
			cost += shunt_round_cost(group, fan, fan * span, len);
	}
	if (kind == SHUNT_REDUCE_SCATTER && phase->radix < group->size)
		cost += shunt_round_cost(group, 1, group->size, len);
	return cost;
}
