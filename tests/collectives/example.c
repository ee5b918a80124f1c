// SPDX-License-Identifier: MIT
/* What each collective means, written without the algorithms. */
#include "example.h"

#include <stdlib.h>
#include <string.h>

#define ANYONE (-1)
#define TO_ALL (SHUNT_KIND(BCAST) | SHUNT_KIND_V(ALLGATHER))
#define TO_ROOT (SHUNT_KIND_V(GATHER) | SHUNT_KIND(REDUCE))
#define SRC_BLOCKS (SHUNT_KIND_V(SCATTER) | SHUNT_KIND_V(ALLTOALL))
#define DST_BLOCKS (SHUNT_GATHERS | SHUNT_KIND_V(ALLTOALL))

static void *allocate(size_t len)
{
	void *buf = malloc(len + 1);

	if (!buf)
		abort();
	return buf;
}

static bool is(const struct example *example, unsigned int set)
{
	return shunt_kind_in(example->kind, set);
}

static uint64_t seed_of(const struct example *example, int from, int to)
{
	if (is(example, TO_ALL))
		to = ANYONE;
	return (uint64_t)example->seed << 42 ^ (uint64_t)(from + 1) << 21 ^ (uint64_t)(to + 1);
}

/* Of the block that one rank has for another. In place, the two that swap are alike. */
static size_t len_of(const struct example *example, int from, int to)
{
	bool swap = example->in_place && example->kind == SHUNT_ALLTOALLV && from > to;
	uint64_t hash = seed_of(example, swap ? to : from, swap ? from : to) * 0x9e3779b97f4a7c15;

	if (!is(example, SHUNT_SHARED_LENS | SHUNT_PRIVATE_LENS))
		return example->count * example->element;
	hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9 >> 32;
	return (hash % 4 ? hash / 4 % (example->count + 1) : 0) * example->element;
}

/* Fills in lengths, then offsets, for a rank's blocks; returns the buffer's length. */
static size_t lay_out(const struct example *example, int rank, bool sending, size_t *lens)
{
	bool scattered = example->scattered && rank % 2 == 0 &&
			 is(example, SHUNT_PRIVATE_LENS | SHUNT_KIND(ALLGATHERV));
	size_t at = 0;

	for (int i = 0; i < example->size; i++) {
		int other = scattered ? example->size - 1 - i : i;

		at += scattered * example->element;
		lens[other] = sending ? len_of(example, rank, other) : len_of(example, other, rank);
		lens[example->size + other] = at;
		at += lens[other];
	}
	return at;
}

/* Where a rank's part of a reduce-scatter starts; for `size`, the vector's length. */
static size_t share_at(const struct example *example, int rank)
{
	size_t at = 0;

	if (example->kind != SHUNT_REDUCE_SCATTERV)
		return rank * example->count * example->element;
	while (rank--)
		at += len_of(example, ANYONE, rank);
	return at;
}

static size_t vector_len(const struct example *example)
{
	return share_at(example, is(example, SHUNT_VECTORS) ? 1 : example->size);
}

static void shape_reduction(const struct example *example, int rank, struct example_call *call)
{
	call->args.count = example->count;
	call->src_len = vector_len(example);
	call->dst_len = len_of(example, ANYONE, rank);
	if (example->kind != SHUNT_REDUCE_SCATTERV)
		return;
	call->arrays = allocate(sizeof(size_t) * example->size);
	for (int i = 0; i < example->size; i++)
		call->arrays[i] = len_of(example, ANYONE, i) / example->element;
	call->args.dst_lens = call->arrays;
}

static void shape_movement(const struct example *example, int rank, struct example_call *call)
{
	struct shunt_collective *args = &call->args;
	size_t size = example->size;
	bool all = rank == example->root || !is(example, SHUNT_ROOTED);

	call->src_len = is(example, SHUNT_GATHERS) ? len_of(example, rank, example->root) : 0;
	call->dst_len = is(example, SHUNT_FROM_ROOT) ? len_of(example, example->root, rank) : 0;
	args->count =
		is(example, SHUNT_FROM_ROOT) ? call->dst_len : len_of(example, rank, example->root);
	if (!all)
		return;
	if (!is(example, SHUNT_SHARED_LENS | SHUNT_PRIVATE_LENS)) {
		call->src_len = is(example, SRC_BLOCKS) ? args->count * size : call->src_len;
		call->dst_len = is(example, DST_BLOCKS) ? args->count * size : call->dst_len;
		return;
	}
	call->arrays = allocate(4 * sizeof(size_t) * size);
	if (is(example, SRC_BLOCKS)) {
		call->src_len = lay_out(example, rank, true, call->arrays);
		args->src_lens = call->arrays;
		args->src_offsets = call->arrays + size;
	}
	if (is(example, DST_BLOCKS)) {
		call->dst_len = lay_out(example, rank, false, call->arrays + 2 * size);
		args->dst_lens = call->arrays + 2 * size;
		args->dst_offsets = call->arrays + 3 * size;
	}
}

void example_call(const struct example *example, int rank, struct example_call *call)
{
	bool bystander = is(example, SHUNT_ROOTED) && rank != example->root;

	*call = (struct example_call){ .args = { sizeof(call->args), example->kind, example->type,
						 example->op, .root = example->root } };
	if (is(example, SHUNT_REDUCTIONS))
		shape_reduction(example, rank, call);
	else if (example->kind != SHUNT_BARRIER)
		shape_movement(example, rank, call);
	if (bystander && is(example, TO_ROOT))
		call->dst_len = 0;
	call->in_place = example->in_place && !bystander;
	if (call->in_place) {
		call->dst_len = MAX(call->dst_len, call->src_len);
		call->src_len = 0;
	}
}

static void fill(const struct example *example, char *buf, int from, int to)
{
	size_t len =
		is(example, SHUNT_REDUCTIONS) ? vector_len(example) : len_of(example, from, to);

	if (len)
		example->fill(example, buf, len / example->element, seed_of(example, from, to));
}

static size_t offset_of(const struct example *example, const size_t *offsets, int rank)
{
	return offsets ? offsets[rank] : rank * example->count * example->element;
}

void example_input(const struct example *example, int rank, const struct example_call *call)
{
	const struct shunt_collective *args = &call->args;
	char *src = (char *)args->src;
	bool deals = is(example, SRC_BLOCKS) && (call->src_len || call->in_place);

	if (!example->count)
		return;
	if (is(example, SHUNT_REDUCTIONS))
		fill(example, src, rank, ANYONE);
	else if (example->kind == SHUNT_BCAST && rank == example->root)
		fill(example, args->dst, rank, ANYONE);
	else if (is(example, SHUNT_GATHERS) && src && call->in_place)
		fill(example, src + offset_of(example, args->dst_offsets, rank), rank,
		     example->root);
	else if (is(example, SHUNT_GATHERS))
		fill(example, src, rank, example->root);
	for (int to = 0; deals && to < example->size; to++)
		fill(example, src + offset_of(example, args->src_offsets, to), rank, to);
}

static void combine(const struct example *example, char *out, const char *left, const char *right)
{
	example->reduce(out, left, right, vector_len(example) / example->element, (void *)example);
}

/* Leaves the result in the first of `count` vectors in a row. */
static void reduce_tree(const struct example *example, char *rows, size_t count)
{
	size_t len = vector_len(example);

	while (count > 1) {
		size_t remaining = 1, pairs;

		while (2 * remaining < count)
			remaining *= 2;
		pairs = count - remaining;
		for (size_t i = 0; i < pairs; i++)
			combine(example, rows + i * len, rows + 2 * i * len,
				rows + (2 * i + 1) * len);
		memmove(rows + pairs * len, rows + 2 * pairs * len, (remaining - pairs) * len);
		count = remaining;
	}
}

static void solve_scan(const struct example *example, char *rows)
{
	size_t len = vector_len(example), size = example->size;

	for (size_t rank = 0; rank < size; rank++)
		fill(example, rows + rank * len, (int)rank, ANYONE);
	for (size_t rank = 1; !example->doubling && rank < size; rank++)
		combine(example, rows + rank * len, rows + (rank - 1) * len, rows + rank * len);
	for (size_t span = 1; example->doubling && span < size; span *= 2)
		for (size_t rank = size - 1; rank >= span; rank--)
			combine(example, rows + rank * len, rows + (rank - span) * len,
				rows + rank * len);
}

char *example_solve(const struct example *example)
{
	size_t len = is(example, SHUNT_REDUCTIONS) ? vector_len(example) : 0;
	char *rows = allocate(len * example->size);
	int hosts = 0;

	if (len && is(example, SHUNT_SCANS))
		solve_scan(example, rows);
	if (!len || is(example, SHUNT_SCANS))
		return rows;
	for (int first = 0; first < example->size; first++) {
		size_t members = 0;

		if (example->host_of[first] != hosts)
			continue;
		for (int rank = first; rank < example->size; rank++)
			if (example->host_of[rank] == hosts)
				fill(example, rows + (hosts + members++) * len, rank, ANYONE);
		reduce_tree(example, rows + hosts++ * len, members);
	}
	reduce_tree(example, rows, hosts);
	return rows;
}

size_t example_output(const struct example *example, int rank, const struct example_call *call,
		      const char *solution, char *dst)
{
	const struct shunt_collective *args = &call->args;
	size_t len = len_of(example, ANYONE, rank);

	if (!call->dst_len || (example->kind == SHUNT_EXSCAN && rank == 0))
		return call->dst_len;
	if (is(example, SHUNT_REDUCTIONS)) {
		if (!is(example, SHUNT_KIND(REDUCE) | SHUNT_KIND(ALLREDUCE)))
			solution += share_at(example, rank - (example->kind == SHUNT_EXSCAN));
		memcpy(dst, solution, len);
		return len;
	}
	if (is(example, SHUNT_FROM_ROOT) && (example->kind == SHUNT_BCAST || !call->in_place))
		fill(example, dst, example->root, rank);
	for (int from = 0; is(example, DST_BLOCKS) && from < example->size; from++)
		fill(example, dst + offset_of(example, args->dst_offsets, from), from, rank);
	return call->dst_len;
}
