// SPDX-License-Identifier: MIT
/* Algorithms in which all members move blocks at once: Bruck's two, and direct exchange. */
#include "collectives/algorithms/algorithms.h"

/* Scratch memory beyond which an alltoall in place waits for its sends. */
#define IN_PLACE_ROOM MIB

/* Moves `count` blocks from `first` on, in two messages if they wrap around. */
static void carry_run(const struct shunt_phase *phase, typeof(shunt_step_send) *step, int member,
		      int first, int count)
{
	const struct shunt_blocks *blocks = &phase->part.blocks;
	int end = MIN(first + count, phase->group->size);

	step(phase->builder, phase->group, member, phase->part.dst + shunt_block_at(blocks, first),
	     shunt_run_len(blocks, first, end));
	if (first + count > end && blocks->total)
		step(phase->builder, phase->group, member, phase->part.dst,
		     shunt_run_len(blocks, 0, first + count - end));
}

/*
 * Before the round of `span`, a member has that many blocks from its own on. With
 * empty blocks this is the dissemination barrier. A root has every block already.
 */
void shunt_bruck_allgather(const struct shunt_phase *phase)
{
	const struct shunt_part *part = &phase->part;
	int size = phase->group->size, me = phase->group->me;
	size_t own = shunt_block_len(&part->blocks, me);

	for (long span = 1; span < size; span *= phase->radix) {
		for (int port = 1; port < shunt_fan(phase, span); port++) {
			int distance = port * (int)span, count = MIN((int)span, size - distance);
			int from = (me + distance) % size, to = (me - distance + size) % size;

			if (me != part->root)
				carry_run(phase, shunt_step_recv, from, from, count);
			if (to != part->root && span == 1)
				shunt_step_send(phase->builder, phase->group, to, part->src, own);
			else if (to != part->root)
				carry_run(phase, shunt_step_send, to, me, count);
		}
		if (span == 1)
			shunt_step_copy(phase->builder,
					part->dst + shunt_block_at(&part->blocks, me), part->src,
					own);
		shunt_step_wait(phase->builder);
	}
}

double shunt_bruck_allgather_cost(const struct shunt_phase *phase)
{
	double size = phase->group->size, each = (double)phase->part.blocks.total / size, cost = 0;

	for (long span = 1; span < phase->group->size; span *= phase->radix) {
		double fan = shunt_fan(phase, span) - 1;
		double blocks = MIN((double)span, (size - (double)span) / fan);

		cost += shunt_round_cost(phase->group, fan, fan * size, blocks * each);
	}
	return cost;
}

/*
 * Copies between a message and those blocks in `work` whose number has `digit` at
 * `span`. Returns the message's length.
 */
static size_t shuffle(const struct shunt_phase *phase, shunt_at message, shunt_at work, long span,
		      int digit, enum shunt_action direction)
{
	size_t each = phase->part.blocks.each, period = span * phase->radix;
	size_t left = phase->group->size - digit * span;
	size_t runs = left / period, run = span * each;
	size_t tail = MIN(left % period, (size_t)span) * each;
	ptrdiff_t stride = (ptrdiff_t)(period * each);

	work += digit * run;
	if (direction == SHUNT_STEP_SEND) {
		shunt_step_copy_strided(phase->builder, message, (ptrdiff_t)run, work, stride, run,
					runs);
		shunt_step_copy(phase->builder, message + runs * run, work + runs * stride, tail);
	} else {
		shunt_step_copy_strided(phase->builder, work, stride, message, (ptrdiff_t)run, run,
					runs);
		shunt_step_copy(phase->builder, work + runs * stride, message + runs * run, tail);
	}
	return runs * run + tail;
}

/* Block i of `work` has to travel i members on, and does so one digit of i a round. */
void shunt_bruck_alltoall(const struct shunt_phase *phase)
{
	struct shunt_builder *builder = phase->builder;
	const struct shunt_part *part = &phase->part;
	int size = phase->group->size, me = phase->group->me;
	size_t each = part->blocks.each, total = part->blocks.total, before = me * each;
	shunt_at work = shunt_scratch(builder, total);
	shunt_at out = shunt_scratch(builder, total);
	shunt_at in = shunt_scratch(builder, total);

	shunt_step_copy(builder, work, part->src + before, total - before);
	shunt_step_copy(builder, work + total - before, part->src, before);
	for (long span = 1; span < size; span *= phase->radix) {
		size_t at = 0;

		for (int digit = 1; digit < shunt_fan(phase, span); digit++) {
			size_t len = shuffle(phase, out + at, work, span, digit, SHUNT_STEP_SEND);
			int distance = digit * (int)span;

			shunt_step_recv(builder, phase->group, (me - distance + size) % size,
					in + at, len);
			shunt_step_send(builder, phase->group, (me + distance) % size, out + at,
					len);
			at += len;
		}
		shunt_step_wait(builder);
		at = 0;
		for (int digit = 1; digit < shunt_fan(phase, span); digit++)
			at += shuffle(phase, in + at, work, span, digit, SHUNT_STEP_RECV);
	}
	shunt_step_copy_strided(builder, part->dst + before, -(ptrdiff_t)each, work,
				(ptrdiff_t)each, each, me + 1);
	shunt_step_copy_strided(builder, part->dst + total - each, -(ptrdiff_t)each,
				work + before + each, (ptrdiff_t)each, each, size - me - 1);
}

double shunt_bruck_alltoall_cost(const struct shunt_phase *phase)
{
	double size = phase->group->size, total = (double)phase->part.blocks.total;
	double cost = shunt_copy_cost(size, 2 * total);

	for (long span = 1; span < phase->group->size; span *= phase->radix) {
		double fan = shunt_fan(phase, span) - 1, len = total / (fan + 1);

		cost += shunt_round_cost(phase->group, fan, fan * size, len) +
			shunt_copy_cost(2 * size / (double)span, 2 * fan * len);
	}
	return cost;
}

/* Members meet in pairs, so in place a block needs saving only while its swap lasts. */
void shunt_direct_alltoall(const struct shunt_phase *phase)
{
	struct shunt_builder *builder = phase->builder;
	const struct shunt_part *part = &phase->part;
	int size = phase->group->size, me = phase->group->me;
	size_t bottom = builder->scratch_top;

	for (int turn = 0; turn < size; turn++) {
		int peer = shunt_partner(me, turn, size);
		shunt_at from = part->src + shunt_block_at(&part->src_blocks, peer);
		size_t len = shunt_block_len(&part->src_blocks, peer);

		if (peer == me)
			continue;
		/* Partners have the same turn, so what a member receives is spread evenly too. */
		builder->turn = (unsigned int)turn;
		if (part->src == part->dst) {
			shunt_at saved;

			if (builder->scratch_top - bottom >= IN_PLACE_ROOM) {
				shunt_step_wait(builder);
				builder->scratch_top = bottom;
			}
			saved = shunt_scratch(builder, len);
			shunt_step_copy(builder, saved, from, len);
			from = saved;
		}
		shunt_step_recv(builder, phase->group, peer,
				part->dst + shunt_block_at(&part->blocks, peer),
				shunt_block_len(&part->blocks, peer));
		shunt_step_send(builder, phase->group, peer, from, len);
	}
	shunt_step_copy(builder, part->dst + shunt_block_at(&part->blocks, me),
			part->src + shunt_block_at(&part->src_blocks, me),
			shunt_block_len(&part->blocks, me));
	shunt_step_wait(builder);
}

double shunt_direct_alltoall_cost(const struct shunt_phase *phase)
{
	double size = phase->group->size;

	return shunt_round_cost(phase->group, size - 1, (size - 1) * size,
				(double)phase->part.blocks.total / size);
}
