/* SPDX-License-Identifier: MIT */
/* Picks the kernels for this CPU, and combines many operands in the fixed order. */
#include "collectives/reduce.h"

#include <string.h>

/* Partial results of this length stay in the first-level cache. */
#define PIECE_BYTES (2 * KIB)

const struct shunt_kernels *shunt_kernels_best(void)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
		return &shunt_kernels_avx512;
	/* Every CPU with AVX2 also has F16C. */
	if (__builtin_cpu_supports("avx2"))
		return &shunt_kernels_avx2;
#endif
	return &shunt_kernels_base;
}

static size_t piece_count(const struct shunt_reducer *reducer)
{
	return MAX(PIECE_BYTES / reducer->size, 1);
}

size_t shunt_reduce_spare(const struct shunt_reducer *reducer, int n)
{
	size_t depth = (size_t)__builtin_ctz((unsigned int)shunt_order_slots(n)) + 1;

	return depth * piece_count(reducer) * reducer->size;
}

/*
 * Partial results form a stack in `spare`. Like a carry in binary counting,
 * each trailing one bit of a slot's number merges the top two.
 */
static void reduce_piece(const struct shunt_reducer *reducer, void *out,
			 const void *const *operands, int n, size_t offset, size_t count,
			 char *spare)
{
	size_t len = count * reducer->size;
	int slots = shunt_order_slots(n);
	const void *stack[32];
	size_t depth = 0;

	for (int slot = 0; slot < slots; slot++) {
		const void *value = (const char *)*operands++ + offset;

		if (slot < n - slots) {
			shunt_reduce_two(reducer, spare + depth * len, value,
					 (const char *)*operands++ + offset, count);
			value = spare + depth * len;
		}
		for (int carry = slot; carry & 1 && depth; carry >>= 1) {
			void *to = --depth == 0 && slot == slots - 1 ? out : spare + depth * len;

			shunt_reduce_two(reducer, to, stack[depth], value, count);
			value = to;
		}
		stack[depth++] = value;
	}
}

void shunt_reduce_all(const struct shunt_reducer *reducer, void *out, const void *const *operands,
		      int n, size_t count, void *spare)
{
	size_t piece = count;

	if (n == 1) {
		memmove(out, operands[0], count * reducer->size);
		return;
	}
	if (n > 2 && count * reducer->size > PIECE_BYTES)
		piece = piece_count(reducer);
	for (size_t done = 0; done < count; done += piece) {
		size_t offset = done * reducer->size;

		reduce_piece(reducer, (char *)out + offset, operands, n, offset,
			     MIN(piece, count - done), spare);
	}
}
