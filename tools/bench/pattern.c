// SPDX-License-Identifier: MIT
/*
 * Writes and checks the benchmark's data. Both count towards a cycle's time,
 * so every block is an arithmetic series of words, which runs at cache speed.
 */
#include <string.h>

#include "bench.h"

/* Odd, so that even a block of one byte changes with every call. */
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

/*
 * An operand is OPERAND_BASE plus a far smaller integer. Sums of operands are
 * thus exact in any order, and all of a block's have one exponent, which makes
 * their bits an arithmetic series too. Only RISING_RANKS operands rise from
 * element to element, which keeps that true for 2 GiB on 65,536 ranks.
 */
#define OPERAND_BASE 0x1p36
#define RISING_RANKS 64

typedef uint64_t words_t __attribute__((vector_size(32)));

#define LANES (sizeof(words_t) / sizeof(uint64_t))

struct bench_block shunt_bench_bytes(int from, int to)
{
	uint64_t name = (uint64_t)from * 65599 + (uint64_t)to + 1;

	return (struct bench_block){ .first = name * MIXER * MIXER,
				     .per_stamp = MIXER >> 2,
				     .step = MIXER };
}

static uint64_t bits(double value)
{
	uint64_t word;

	memcpy(&word, &value, sizeof(word));
	return word;
}

struct bench_block shunt_bench_sum(int first, int end, size_t skip)
{
	double rise = MAX(MIN(end, RISING_RANKS) - first, 0);
	double sum = rise * (double)skip;

	for (int rank = first; rank < end; rank++)
		sum += OPERAND_BASE + rank;
	return (struct bench_block){ .first = bits(sum),
				     .per_stamp = bits(sum + (end - first)) - bits(sum),
				     .step = bits(sum + rise) - bits(sum) };
}

/*
 * Writes the series, or returns whether the block differs from it. Two vectors
 * a turn keep the additions that make the series off the critical path.
 */
static always_inline bool sweep(const struct bench_block *block, uint8_t stamp, bool write)
{
	uint64_t word = bench_first_word(block, stamp), step = block->step, wrong = 0, found;
	char *at = block->at, *end = at + block->len;

	if (block->len >= 2 * sizeof(words_t)) {
		words_t low = { word, word + step, word + 2 * step, word + 3 * step };
		words_t high = low + LANES * step, differs = { 0 }, left, right;

		for (; (size_t)(end - at) >= 2 * sizeof(words_t); at += 2 * sizeof(words_t)) {
			if (write) {
				memcpy(at, &low, sizeof(low));
				memcpy(at + sizeof(low), &high, sizeof(high));
			} else {
				memcpy(&left, at, sizeof(left));
				memcpy(&right, at + sizeof(left), sizeof(right));
				differs |= (left ^ low) | (right ^ high);
			}
			low += 2 * LANES * step;
			high += 2 * LANES * step;
		}
		word = low[0];
		wrong = differs[0] | differs[1] | differs[2] | differs[3];
	}
	for (; (size_t)(end - at) >= sizeof(word); at += sizeof(word), word += step) {
		if (write)
			memcpy(at, &word, sizeof(word));
		memcpy(&found, at, sizeof(found));
		wrong |= found ^ word;
	}
	for (; at < end; at++, word >>= 8) {
		if (write)
			*at = (char)word;
		wrong |= (uint8_t)*at ^ (uint8_t)word;
	}
	return wrong;
}

static always_inline bool sweep_either(const struct bench_block *block, uint8_t stamp, bool write)
{
	return write ? sweep(block, stamp, true) : sweep(block, stamp, false);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static bool sweep_avx2(const struct bench_block *block,
						       uint8_t stamp, bool write)
{
	return sweep_either(block, stamp, write);
}
#endif

static bool sweep_fastest(const struct bench_block *block, uint8_t stamp, bool write)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		return sweep_avx2(block, stamp, write);
#endif
	return sweep_either(block, stamp, write);
}

void shunt_bench_write(const struct bench_blocks *blocks, uint8_t stamp)
{
	for (size_t i = 0; i < blocks->count; i++)
		sweep_fastest(&blocks->list[i], stamp, true);
}

/* The last byte stands in if the block has since been put right. */
static const char *first_wrong_byte(const struct bench_block *block, uint8_t stamp)
{
	size_t i;

	for (i = 0; i + 1 < block->len; i++) {
		uint64_t word = bench_first_word(block, stamp) + i / 8 * block->step;

		if ((uint8_t)block->at[i] != (uint8_t)(word >> i % 8 * 8))
			break;
	}
	return block->at + i;
}

const char *shunt_bench_check(const struct bench_blocks *blocks, uint8_t stamp)
{
	for (size_t i = 0; i < blocks->count; i++)
		if (sweep_fastest(&blocks->list[i], stamp, false))
			return first_wrong_byte(&blocks->list[i], stamp);
	return NULL;
}
