/* SPDX-License-Identifier: MIT */
/*
 * Reduction operators, and the one order in which operands are combined.
 *
 * The order is a binary tree. With p the largest power of two up to n, the n
 * operands fill p slots, the first n - p slots taking two neighbours each; the
 * slots then combine as a balanced tree, neighbours first. Every algorithm
 * evaluates this same tree, so the choice among them never changes a bit.
 */
#ifndef SHUNT_COLLECTIVES_REDUCE_H
#define SHUNT_COLLECTIVES_REDUCE_H

#include <shunt.h>

#include "base/util.h"

/* A built-in operator on one type, or a user's. Operands need no alignment. */
struct shunt_reducer {
	shunt_op_fn *fn;
	void *arg;
	/* Of one element. */
	size_t size;
};

struct shunt_kernels {
	/* `fn` is NULL where the operator does not take the type. */
	struct shunt_reducer of[SHUNT_OPAQUE][SHUNT_LXOR + 1];
};

/* One table for each instruction set. All give the same bits. */
extern const struct shunt_kernels shunt_kernels_base;
extern const struct shunt_kernels shunt_kernels_avx2;
extern const struct shunt_kernels shunt_kernels_avx512;

/* The widest that this CPU runs. */
const struct shunt_kernels *shunt_kernels_best(void);

static inline void shunt_reduce_two(const struct shunt_reducer *reducer, void *out,
				    const void *left, const void *right, size_t count)
{
	reducer->fn(out, left, right, count, reducer->arg);
}

static inline int shunt_order_slots(int operands)
{
	return 1 << (31 - __builtin_clz((unsigned int)operands));
}

/* The first operand of a slot; `operands` for the slot past the last. */
static inline int shunt_order_first(int operands, int slot)
{
	return slot + MIN(slot, operands - shunt_order_slots(operands));
}

static inline int shunt_order_slot(int operands, int operand)
{
	return operand - MIN((operand + 1) / 2, operands - shunt_order_slots(operands));
}

/* The `spare` bytes that shunt_reduce_all() needs. */
size_t shunt_reduce_spare(const struct shunt_reducer *reducer, int n);

/*
 * Combines `n` operands of `count` elements in the order above, reading and
 * writing each byte once. `out` may be any one of them.
 */
void shunt_reduce_all(const struct shunt_reducer *reducer, void *out, const void *const *operands,
		      int n, size_t count, void *spare);

#endif
