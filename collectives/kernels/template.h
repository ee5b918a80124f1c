/* SPDX-License-Identifier: MIT */
/*
 * Every reduction kernel, compiled once for each instruction set. The including
 * file supplies vector.h, widen_f16() and narrow_f16(), and names the TABLE.
 *
 * CPUs differ in which NaN they produce, and in the minimum of two zeros. So
 * every NaN result becomes the positive quiet one, and -0 is less than +0. That
 * also makes each operator commutative to the last bit.
 */
#include <string.h>

#include "collectives/reduce.h"

/* What fills no whole vector goes to the narrowest kernels, which take it in powers of two. */
#if VECTOR_BYTES > 16
#define FINISH(name, size, type, op)                                                \
	shunt_reduce_two(&shunt_kernels_base.of[type][op], to + at, a + at, b + at, \
			 (len - at) / (size))
#else
#define FINISH(name, size, type, op)                                             \
	_Pragma("GCC unroll 4") for (size_t part = 8; part >= (size); part /= 2) \
	{                                                                        \
		if (len & part) {                                                \
			STEP(name, part);                                        \
			at += part;                                              \
		}                                                                \
	}
#endif

#define STEP(name, bytes) \
	store(to + at, name##_vector(load(a + at, bytes), load(b + at, bytes)), bytes)

VECTOR_FUNCTION u64 load(const char *from, size_t len)
{
	uint64_t word = 0;
	u64 vector;

	if (len == VECTOR_BYTES) {
		memcpy(&vector, from, len);
		return vector;
	}
	memcpy(&word, from, len);
	return (u64){ word };
}

VECTOR_FUNCTION void store(char *to, u64 vector, size_t len)
{
	memcpy(to, &vector, len);
}

/* `result` is an expression of the vectors x and y, whose type is `lanes`. */
#define KERNEL(name, lanes, type, op, result)                                                 \
	VECTOR_FUNCTION u64 name##_vector(u64 left, u64 right)                                \
	{                                                                                     \
		lanes x = (lanes)left;                                                        \
		lanes y = (lanes)right;                                                       \
                                                                                              \
		return (u64)(result);                                                         \
	}                                                                                     \
	static TARGET void name(void *out, const void *left, const void *right, size_t count, \
				void *arg)                                                    \
	{                                                                                     \
		const size_t size = sizeof((lanes){ 0 }[0]);                                  \
		const size_t len = count * size;                                              \
		const char *a = left;                                                         \
		const char *b = right;                                                        \
		char *to = out;                                                               \
		size_t at = 0;                                                                \
                                                                                              \
		for (; len - at >= VECTOR_BYTES; at += VECTOR_BYTES)                          \
			STEP(name, VECTOR_BYTES);                                             \
		if (at < len)                                                                 \
			FINISH(name, size, type, op);                                         \
	}

/* Unsigned arithmetic wraps, and has the bits of the signed result too. */
#define INTEGER_KERNELS(bits)                                                             \
	KERNEL(sum_u##bits, u##bits, SHUNT_U##bits, SHUNT_SUM, x + y)                     \
	KERNEL(prod_u##bits, u##bits, SHUNT_U##bits, SHUNT_PROD, (x * y))                 \
	KERNEL(min_i##bits, i##bits, SHUNT_I##bits, SHUNT_MIN, CHOOSE(x < y, x, y))       \
	KERNEL(min_u##bits, u##bits, SHUNT_U##bits, SHUNT_MIN, CHOOSE(x < y, x, y))       \
	KERNEL(max_i##bits, i##bits, SHUNT_I##bits, SHUNT_MAX, CHOOSE(x > y, x, y))       \
	KERNEL(max_u##bits, u##bits, SHUNT_U##bits, SHUNT_MAX, CHOOSE(x > y, x, y))       \
	KERNEL(band_u##bits, u##bits, SHUNT_U##bits, SHUNT_BAND, (x & y))                 \
	KERNEL(bor_u##bits, u##bits, SHUNT_U##bits, SHUNT_BOR, x | y)                     \
	KERNEL(bxor_u##bits, u##bits, SHUNT_U##bits, SHUNT_BXOR, x ^ y)                   \
	KERNEL(land_u##bits, u##bits, SHUNT_U##bits, SHUNT_LAND, (x != 0) & (y != 0) & 1) \
	KERNEL(lor_u##bits, u##bits, SHUNT_U##bits, SHUNT_LOR, ((x | y) != 0) & 1)        \
	KERNEL(lxor_u##bits, u##bits, SHUNT_U##bits, SHUNT_LXOR, ((x != 0) ^ (y != 0)) & 1)

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)

/*
 * Only equality is compared as floats, since it alone raises no exception on a
 * quiet NaN. As integers, two floats keep their order unless both are negative.
 */
#define FLOAT_KERNELS(bits, nan)                                                          \
	VECTOR_FUNCTION i##bits unless_nan_f##bits(f##bits x, f##bits y, i##bits result)  \
	{                                                                                 \
		return CHOOSE((x == x) & (y == y), result, (i##bits){ 0 } + (nan));       \
	}                                                                                 \
	VECTOR_FUNCTION i##bits settle_f##bits(f##bits x)                                 \
	{                                                                                 \
		return unless_nan_f##bits(x, x, (i##bits)x);                              \
	}                                                                                 \
	VECTOR_FUNCTION i##bits less_f##bits(f##bits x, f##bits y)                        \
	{                                                                                 \
		return ((i##bits)x < (i##bits)y) ^ (((i##bits)x & (i##bits)y) < 0);       \
	}                                                                                 \
	KERNEL(sum_f##bits, f##bits, SHUNT_F##bits, SHUNT_SUM, settle_f##bits(x + y))     \
	KERNEL(prod_f##bits, f##bits, SHUNT_F##bits, SHUNT_PROD, settle_f##bits((x * y))) \
	KERNEL(min_f##bits, f##bits, SHUNT_F##bits, SHUNT_MIN,                            \
	       unless_nan_f##bits(x, y, CHOOSE(less_f##bits(x, y), x, y)))                \
	KERNEL(max_f##bits, f##bits, SHUNT_F##bits, SHUNT_MAX,                            \
	       unless_nan_f##bits(x, y, CHOOSE(less_f##bits(x, y), y, x)))

FLOAT_KERNELS(32, 0x7fc00000)
FLOAT_KERNELS(64, 0x7ff8000000000000)

VECTOR_FUNCTION struct widened widen_bf16(u16 x)
{
	return (struct widened){ (f32)((u32)x << 16), (f32)((u32)x & 0xffff0000) };
}

/* To nearest, ties to even, in the upper half. The one NaN that arrives here survives. */
VECTOR_FUNCTION u32 round_bf16(u32 x)
{
	return x + 0x7fff + (x >> 16 & 1);
}

VECTOR_FUNCTION u16 narrow_bf16(struct widened x)
{
	return (u16)(round_bf16((u32)x.one) >> 16 | (round_bf16((u32)x.other) & 0xffff0000));
}

/* An f32 has over twice their precision, so rounding twice equals rounding once. */
#define WIDENED(name, format, part) \
	(f32) name##_f32_vector((u64)widen_##format(x).part, (u64)widen_##format(y).part)
#define HALF_KERNEL(name, format, type, op)                                  \
	KERNEL(name##_##format, u16, type, op,                               \
	       narrow_##format((struct widened){ WIDENED(name, format, one), \
						 WIDENED(name, format, other) }))
#define HALF_KERNELS(format, type)                  \
	HALF_KERNEL(sum, format, type, SHUNT_SUM)   \
	HALF_KERNEL(prod, format, type, SHUNT_PROD) \
	HALF_KERNEL(min, format, type, SHUNT_MIN)   \
	HALF_KERNEL(max, format, type, SHUNT_MAX)

HALF_KERNELS(f16, SHUNT_F16)
HALF_KERNELS(bf16, SHUNT_BF16)

#define ENTRY(op, kernel, bits) [SHUNT_##op] = { .fn = (kernel), .size = (bits) / 8 }
#define ARITHMETIC(wrapping, ordered, bits)                                   \
	ENTRY(SUM, sum_##wrapping, bits), ENTRY(PROD, prod_##wrapping, bits), \
		ENTRY(MIN, min_##ordered, bits), ENTRY(MAX, max_##ordered, bits)
#define INTEGER(sign, bits)                                                     \
	ARITHMETIC(u##bits, sign##bits, bits), ENTRY(BAND, band_u##bits, bits), \
		ENTRY(BOR, bor_u##bits, bits), ENTRY(BXOR, bxor_u##bits, bits), \
		ENTRY(LAND, land_u##bits, bits), ENTRY(LOR, lor_u##bits, bits), \
		ENTRY(LXOR, lxor_u##bits, bits)

const struct shunt_kernels TABLE = { {
	[SHUNT_I8] = { INTEGER(i, 8) },
	[SHUNT_U8] = { INTEGER(u, 8) },
	[SHUNT_I16] = { INTEGER(i, 16) },
	[SHUNT_U16] = { INTEGER(u, 16) },
	[SHUNT_I32] = { INTEGER(i, 32) },
	[SHUNT_U32] = { INTEGER(u, 32) },
	[SHUNT_I64] = { INTEGER(i, 64) },
	[SHUNT_U64] = { INTEGER(u, 64) },
	[SHUNT_F16] = { ARITHMETIC(f16, f16, 16) },
	[SHUNT_BF16] = { ARITHMETIC(bf16, bf16, 16) },
	[SHUNT_F32] = { ARITHMETIC(f32, f32, 32) },
	[SHUNT_F64] = { ARITHMETIC(f64, f64, 64) },
} };
