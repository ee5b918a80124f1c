// SPDX-License-Identifier: MIT
/*
 * The pipelined chain, for long bcasts and for scans, and the scan by recursive
 * doubling. In a chain, the wait for each piece also ends the send of the last.
 */
#include "collectives/algorithms/algorithms.h"

static double pipeline_cost(const struct shunt_phase *phase, double pieces)
{
	const struct shunt_group *group = phase->group;
	double turns = MAX(group->hops, 1) + pieces - 1;

	return turns * shunt_round_cost(group, 1, pieces * MAX(group->hops, 1) / turns,
					(double)phase->part.len / pieces);
}

static size_t best_pieces(const struct shunt_phase *phase)
{
	size_t most = phase->part.len / phase->builder->setting.model->piece, pieces = 1;

	while (2 * pieces <= most &&
	       pipeline_cost(phase, 2 * (double)pieces) < pipeline_cost(phase, (double)pieces))
		pieces *= 2;
	return pieces;
}

double shunt_chain_cost(const struct shunt_phase *phase)
{
	return pipeline_cost(phase, (double)best_pieces(phase));
}

void shunt_chain_bcast(const struct shunt_phase *phase)
{
	const struct shunt_group *group = phase->group;
	const struct shunt_part *part = &phase->part;
	int pieces = (int)best_pieces(phase), next = (group->me + 1) % group->size;
	struct shunt_blocks blocks = shunt_divide(phase->builder, part->len, pieces);

	for (int piece = 0; piece < pieces; piece++) {
		shunt_at at = part->dst + shunt_block_at(&blocks, piece);
		size_t len = shunt_block_len(&blocks, piece);

		if (group->me != part->root) {
			shunt_step_recv(phase->builder, group,
					(group->me + group->size - 1) % group->size, at, len);
			shunt_step_wait(phase->builder);
		}
		if (next != part->root)
			shunt_step_send(phase->builder, group, next, at, len);
	}
}

/* Puts before the operand at `from` the one that `member` sends. */
static void prepend(const struct shunt_phase *phase, int member, shunt_at to, shunt_at from,
		    size_t len)
{
	struct shunt_step step = shunt_combine_begin(phase->builder, to, from, len, 2, 1);

	shunt_step_recv(phase->builder, phase->group, member, shunt_operand_at(&step, 0), len);
	shunt_combine_end(phase->builder, &step);
}

/* Returns where the piece to pass on is: at `spare` in an exscan. */
static shunt_at scan_piece(const struct shunt_phase *phase, shunt_at src, shunt_at dst, size_t len,
			   shunt_at spare)
{
	const struct shunt_group *group = phase->group;
	struct shunt_step step;

	if (group->me == 0)
		return src;
	if (phase->part.kind == SHUNT_SCAN) {
		prepend(phase, group->me - 1, dst, src, len);
		return dst;
	}
	if (group->me == group->size - 1) {
		shunt_step_recv(phase->builder, group, group->me - 1, dst, len);
		return dst;
	}
	/* Beginning as if in place keeps the arriving operand apart from the result. */
	step = shunt_combine_begin(phase->builder, src, src, len, 2, 1);
	step.to = spare;
	shunt_step_recv(phase->builder, group, group->me - 1, step.reduce.others, len);
	shunt_combine_end(phase->builder, &step);
	shunt_step_copy(phase->builder, dst, step.reduce.others, len);
	return spare;
}

/* Combines from left to right. */
void shunt_chain_scan(const struct shunt_phase *phase)
{
	const struct shunt_group *group = phase->group;
	const struct shunt_part *part = &phase->part;
	int pieces = (int)best_pieces(phase);
	struct shunt_blocks blocks = shunt_divide(phase->builder, part->len, pieces);
	shunt_at spare =
		shunt_scratch(phase->builder, part->kind == SHUNT_EXSCAN ? blocks.each : 0);

	for (int piece = 0; piece < pieces; piece++) {
		size_t at = shunt_block_at(&blocks, piece), len = shunt_block_len(&blocks, piece);
		shunt_at onward = scan_piece(phase, part->src + at, part->dst + at, len, spare);

		if (group->me < group->size - 1)
			shunt_step_send(phase->builder, group, group->me + 1, onward, len);
	}
	if (group->me == 0 && part->kind == SHUNT_SCAN)
		shunt_step_copy(phase->builder, part->dst, part->src, part->len);
	shunt_step_wait(phase->builder);
}

/* An exscan is a scan among the members after the first, each with its predecessor's operand. */
void shunt_doubling_scan(const struct shunt_phase *phase)
{
	struct shunt_builder *builder = phase->builder;
	const struct shunt_group *group = phase->group;
	const struct shunt_part *part = &phase->part;
	int first = part->kind == SHUNT_EXSCAN, me = group->me;
	shunt_at from = part->src;

	if (first) {
		from = part->src == part->dst ? shunt_scratch(builder, part->len) : part->dst;
		if (me > 0)
			shunt_step_recv(builder, group, me - 1, from, part->len);
		if (me < group->size - 1)
			shunt_step_send(builder, group, me + 1, part->src, part->len);
		shunt_step_wait(builder);
		if (me == 0)
			return;
	}
	for (int span = 1; span < group->size; span *= 2) {
		if (me + span < group->size)
			shunt_step_send(builder, group, me + span, from, part->len);
		if (me - span >= first) {
			prepend(phase, me - span, part->dst, from, part->len);
			from = part->dst;
		}
	}
	shunt_step_copy(builder, part->dst, from, part->len);
	shunt_step_wait(builder);
}

double shunt_doubling_cost(const struct shunt_phase *phase)
{
	double cost = 0;

	for (int span = 1; span < phase->group->size; span *= 2)
		cost += shunt_round_cost(phase->group, 1, phase->group->size - span,
					 (double)phase->part.len);
	return cost;
}
