/* SPDX-License-Identifier: MIT */
/* The reduction kernels for AVX2. */
#include <immintrin.h>

#define VECTOR_BYTES 32
#define TARGET __attribute__((target("avx2,f16c")))
#define TABLE shunt_kernels_avx2
#include "collectives/kernels/vector.h"

VECTOR_FUNCTION struct widened widen_f16(u16 x)
{
	return (struct widened){ _mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)x)),
				 _mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)x, 1)) };
}

VECTOR_FUNCTION u16 narrow_f16(struct widened x)
{
	return (u16)_mm256_setr_m128i(_mm256_cvtps_ph(x.one, _MM_FROUND_TO_NEAREST_INT),
				      _mm256_cvtps_ph(x.other, _MM_FROUND_TO_NEAREST_INT));
}

#include "collectives/kernels/template.h"
