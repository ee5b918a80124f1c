/* SPDX-License-Identifier: MIT */
/*
 * The calls that a member has made on a team. Each call's signature digests it
 * and all before it, so members that have once differed never match again.
 */
#ifndef SHUNT_COLLECTIVES_HISTORY_H
#define SHUNT_COLLECTIVES_HISTORY_H

#include "collectives/kinds.h"

#define SHUNT_HISTORY_RUNS 32

/* All of a call that must be the same on every member. Travels between ranks. */
struct shunt_shape {
	/* From the lowest bits up: 4 each of kind, type and operator, then the root. */
	uint32_t what;
	/* The element size of a user's operator. */
	uint32_t element;
	/* With shared lengths: a digest of them above their sum. */
	uint64_t count;
};

#define SHUNT_SHAPE_USER_OP 15U
#define SHUNT_SHAPE_SUM_BITS 40

/* Travels between ranks. Calls are numbered from 1. */
struct shunt_history {
	uint64_t calls;
	uint64_t signature;
	/* Counts runs of equal calls, of which the latest are kept. */
	uint64_t run_count;
	struct shunt_run {
		uint64_t first;
		struct shunt_shape shape;
	} runs[SHUNT_HISTORY_RUNS];
};

uint64_t shunt_lens_digest(const size_t *lens, int count);

static always_inline struct shunt_shape
shunt_shape_of(const struct shunt_collective *args, enum shunt_kind kind, size_t element, int size)
{
	struct shunt_shape shape = { .what = kind };

	if (shunt_kind_in(kind, SHUNT_ROOTED))
		shape.what |= (uint32_t)args->root << 12;
	if (shunt_kind_in(kind, SHUNT_REDUCTIONS)) {
		shape.what |= args->type << 4 | MIN(args->op, SHUNT_SHAPE_USER_OP) << 8;
		shape.element = args->op >= SHUNT_OP_FIRST_USER ? (uint32_t)element : 0;
	}
	if (shunt_kind_in(kind, SHUNT_SHARED_LENS))
		shape.count = shunt_lens_digest(args->dst_lens, size);
	else if (!shunt_kind_in(kind, SHUNT_PRIVATE_LENS | SHUNT_KIND(BARRIER)))
		shape.count = args->count;
	return shape;
}

static always_inline bool shunt_shapes_equal(struct shunt_shape one, struct shunt_shape other)
{
	return one.what == other.what && one.element == other.element && one.count == other.count;
}

/* Adds a call, and returns its signature, whose upper half serves as a short one. */
static always_inline uint64_t shunt_history_add(struct shunt_history *history,
						struct shunt_shape shape)
{
	uint64_t what = (uint64_t)shape.element << 32 | shape.what;
	uint64_t mixed = (history->signature + what + 1) * 0x9e3779b97f4a7c15;

	history->calls++;
	/* A zeroed history opens with a run of barriers, which may stay empty. */
	if (!shunt_shapes_equal(history->runs[history->run_count % SHUNT_HISTORY_RUNS].shape,
				shape))
		history->runs[++history->run_count % SHUNT_HISTORY_RUNS] =
			(struct shunt_run){ history->calls, shape };
	history->signature = (mixed ^ mixed >> 32 ^ shape.count) * 0xbf58476d1ce4e5b9;
	return history->signature;
}

/* NULL if the call has not been made, or is forgotten. */
const struct shunt_shape *shunt_history_find(const struct shunt_history *history, uint64_t call);
/* The first call that both remember and that differs; 0 if there is none. */
uint64_t shunt_history_compare(const struct shunt_history *one, const struct shunt_history *other);

#define SHUNT_CALL_TEXT_MAX 120
/* Opens the text of every mismatch. */
#define SHUNT_MISMATCH "mismatched collective calls: "

/* As "reduce(count 4, f64, sum, root 1)". Returns `text`. */
const char *shunt_history_text(const struct shunt_history *history, uint64_t call,
			       char text[SHUNT_CALL_TEXT_MAX]);

#endif
