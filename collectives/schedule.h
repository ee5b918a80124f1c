/* SPDX-License-Identifier: MIT */
/*
 * A schedule is one rank's part in one collective: steps that run in order. A
 * send or receive only starts its transfer, and a wait ends the oldest ones.
 * Between two ranks, the nth send meets the nth receive. Schedules hold no
 * address and no state, so one serves every call of its shape, on any executor.
 */
#ifndef SHUNT_COLLECTIVES_SCHEDULE_H
#define SHUNT_COLLECTIVES_SCHEDULE_H

#include <shunt.h>

#include "base/util.h"

/* No schedule has more transfers under way. */
#define SHUNT_WINDOW 32

/* A byte in one of three areas. Offsets add to it as to a pointer. */
typedef uint64_t shunt_at;

enum shunt_area {
	SHUNT_AREA_SRC,
	SHUNT_AREA_DST,
	SHUNT_AREA_SCRATCH,
	SHUNT_AREAS
};

#define SHUNT_AREA_SHIFT 62
#define SHUNT_AT(area) ((shunt_at)SHUNT_AREA_##area << SHUNT_AREA_SHIFT)

static inline enum shunt_area shunt_at_area(shunt_at at)
{
	return (enum shunt_area)(at >> SHUNT_AREA_SHIFT);
}

static inline size_t shunt_at_offset(shunt_at at)
{
	return at & (((shunt_at)1 << SHUNT_AREA_SHIFT) - 1);
}

/*
 * A buffer's division among members: by the arrays, or without them into blocks
 * of `each` bytes, cut off at `total`.
 */
struct shunt_blocks {
	size_t each;
	size_t total;
	const size_t *lens;
	const size_t *offsets;
};

static inline struct shunt_blocks shunt_equal_blocks(size_t each, int count)
{
	return (struct shunt_blocks){ .each = each, .total = each * (size_t)count };
}

static inline size_t shunt_block_at(const struct shunt_blocks *blocks, int index)
{
	return blocks->lens ? blocks->offsets[index] : MIN(blocks->each * index, blocks->total);
}

static inline size_t shunt_block_len(const struct shunt_blocks *blocks, int index)
{
	if (blocks->lens)
		return blocks->lens[index];
	return MIN(blocks->each, blocks->total - shunt_block_at(blocks, index));
}

/* Of the adjacent blocks from `first` to just before `end`, of which there is at least one. */
static inline size_t shunt_run_len(const struct shunt_blocks *blocks, int first, int end)
{
	return shunt_block_at(blocks, end - 1) + shunt_block_len(blocks, end - 1) -
	       shunt_block_at(blocks, first);
}

/*
 * A collective, or one phase of it. Where a member has one block, `src` or `dst`
 * is that block itself, also in place. Blocks are adjacent and in order, and may
 * differ in length, except in the four v-kinds that move data, which take any.
 */
struct shunt_part {
	enum shunt_kind kind;
	/* Among the phase's members; -1 if the kind has none. */
	int root;
	shunt_at src;
	shunt_at dst;
	/* Bytes in the vector of a bcast, reduce, allreduce or scan. */
	size_t len;
	/* Of the buffer that has a block for each member; in alltoall, of `dst`. */
	struct shunt_blocks blocks;
	/* In alltoall. */
	struct shunt_blocks src_blocks;
};

enum shunt_action {
	SHUNT_STEP_SEND,
	SHUNT_STEP_RECV,
	SHUNT_STEP_WAIT,
	SHUNT_STEP_COPY,
	SHUNT_STEP_REDUCE,
	/* The ranks of this host run `part` through the on-node stage. */
	SHUNT_STEP_STAGE,
};

struct shunt_step {
	enum shunt_action action;
	/* A rank in the team. */
	int peer;
	shunt_at to;
	shunt_at from;
	size_t len;
	union {
		/* A wait ends once this many of the schedule's transfers have. */
		size_t transfers;
		/* A send is one of `fan` that start together, and they take the ports by `turn`. */
		struct {
			unsigned int fan;
			unsigned int turn;
		} send;
		struct {
			size_t times;
			ptrdiff_t to_stride;
			ptrdiff_t from_stride;
		} copy;
		/* `from` is operand number `own`, and the rest lie in a row at `others`. */
		struct {
			shunt_at others;
			int operands;
			int own;
		} reduce;
		const struct shunt_part *part;
	};
};

/* Starts out zeroed. */
struct shunt_schedule {
	struct shunt_step *steps;
	size_t count;
	size_t scratch_len;
	/* The most operands in one step. */
	int operands;
	/* Memory that the steps point to. */
	struct shunt_kept *kept;
};

void shunt_schedule_free(struct shunt_schedule *schedule);

/* Where a reduce step finds an operand. */
static inline shunt_at shunt_operand_at(const struct shunt_step *step, int operand)
{
	if (operand == step->reduce.own)
		return step->from;
	return step->reduce.others + (size_t)(operand - (operand > step->reduce.own)) * step->len;
}

#endif
