/* SPDX-License-Identifier: MIT */
/*
 * Vectors of VECTOR_BYTES, for the instruction set named by the attribute
 * TARGET. The including file defines both.
 */
#ifndef SHUNT_COLLECTIVES_KERNELS_VECTOR_H
#define SHUNT_COLLECTIVES_KERNELS_VECTOR_H

#include "base/util.h"

#define VECTOR __attribute__((vector_size(VECTOR_BYTES)))
#define VECTOR_FUNCTION static always_inline TARGET

typedef int8_t i8 VECTOR;
typedef uint8_t u8 VECTOR;
typedef int16_t i16 VECTOR;
typedef uint16_t u16 VECTOR;
typedef int32_t i32 VECTOR;
typedef uint32_t u32 VECTOR;
typedef int64_t i64 VECTOR;
typedef uint64_t u64 VECTOR;
typedef float f32 VECTOR;
typedef double f64 VECTOR;

/* A vector of 16-bit floats, widened. Its elements are spread over the two in any order. */
struct widened {
	f32 one;
	f32 other;
};

/* Each lane from `yes` where the comparison `mask` held, and from `no` elsewhere. */
#define CHOOSE(mask, yes, no) \
	(((__typeof__(mask))(yes) & (mask)) | ((__typeof__(mask))(no) & ~(mask)))

#endif
