/* SPDX-License-Identifier: MIT */
/* The reduction kernels for AVX-512. */
#include <immintrin.h>

#define VECTOR_BYTES 64
#define TARGET __attribute__((target("avx512bw,avx512dq")))
#define TABLE shunt_kernels_avx512
#include "collectives/kernels/vector.h"

VECTOR_FUNCTION struct widened widen_f16(u16 x)
{
	return (struct widened){ _mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)x)),
				 _mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)x, 1)) };
}

VECTOR_FUNCTION u16 narrow_f16(struct widened x)
{
	__m256i low = _mm512_cvtps_ph(x.one, _MM_FROUND_TO_NEAREST_INT);
	__m256i high = _mm512_cvtps_ph(x.other, _MM_FROUND_TO_NEAREST_INT);

	return (u16)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

#include "collectives/kernels/template.h"
