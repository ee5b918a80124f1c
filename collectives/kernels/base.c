/* SPDX-License-Identifier: MIT */
/* The reduction kernels that every CPU of an architecture runs: NEON, or SSE2. */
#define VECTOR_BYTES 16
#define TARGET
#define TABLE shunt_kernels_base
#include "collectives/kernels/vector.h"

#ifdef __aarch64__
#include <arm_neon.h>

VECTOR_FUNCTION struct widened widen_f16(u16 x)
{
	return (struct widened){ vcvt_f32_f16(vget_low_f16((float16x8_t)x)),
				 vcvt_high_f32_f16((float16x8_t)x) };
}

VECTOR_FUNCTION u16 narrow_f16(struct widened x)
{
	return (u16)vcvt_high_f16_f32(vcvt_f16_f32(x.one), x.other);
}

#else

/* The difference between the two formats' exponent biases, in an f32's exponent field. */
#define REBIAS ((127 - 15) << 23)
#define F32_BITS(value) ((i32)((f32){ 0 } + (value)))

/* From the lower half of each lane. A subnormal f16 counts units of 2^-24. */
VECTOR_FUNCTION f32 from_f16(u32 x)
{
	i32 magnitude = (i32)x & 0x7fff;
	i32 normal = (magnitude << 13) + REBIAS + ((magnitude >= 0x7c00) & REBIAS);
	f32 subnormal = __builtin_convertvector(magnitude, f32) * 0x1p-24F;

	return (f32)((u32)CHOOSE(magnitude < 0x400, subnormal, normal) | (x & 0x8000) << 16);
}

/* To nearest, ties to even. Adding 0.5 leaves a subnormal's units of 2^-24 in the last place. */
VECTOR_FUNCTION u32 to_f16(f32 x)
{
	i32 magnitude = (i32)x & INT32_MAX;
	i32 normal = (magnitude - REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
	i32 subnormal = (i32)((f32)magnitude + 0.5F) - F32_BITS(0.5F);
	i32 finite = CHOOSE(magnitude < F32_BITS(0x1p-14F), subnormal, normal);
	i32 beyond = 0x7c00 | ((magnitude > F32_BITS(__builtin_inff())) & 0x200);

	return (u32)CHOOSE(magnitude < F32_BITS(0x1p16F), finite, beyond) | ((u32)x >> 16 & 0x8000);
}

VECTOR_FUNCTION struct widened widen_f16(u16 x)
{
	return (struct widened){ from_f16((u32)x), from_f16((u32)x >> 16) };
}

VECTOR_FUNCTION u16 narrow_f16(struct widened x)
{
	return (u16)(to_f16(x.one) | to_f16(x.other) << 16);
}

#endif

#include "collectives/kernels/template.h"
