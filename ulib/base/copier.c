// SPDX-License-Identifier: MIT
/*
 * Some processors take lines back from a distant core's cache at a quarter of the
 * speed of memory. Streaming stores avoid that, but are the slower way between
 * cores that share a cache. So now and then a plain copy is timed, and if it
 * crawls, a streamed one too.
 */
#include "base/copier.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/clock.h"

/* In bytes a microsecond. */
#define CRAWL 14000
/* Streaming must be this many times as fast, since the reader then has to go to memory. */
#define LEAD 2
/* One plain copy may have met a page fault, or lost its CPU. */
#define WINS_TO_STREAM 2
#define TRIAL_MAX (64 * KIB)
/* Between trials. */
#define PLAIN_BYTES (512 * KIB)
#define STREAMED_BYTES (8 * MIB)

static void stream(char *to, const char *from, size_t len)
{
#ifdef __SSE2__
	size_t at = MIN(-(uintptr_t)to % CACHE_LINE, len);

	memcpy(to, from, at);
	for (; at + CACHE_LINE <= len; at += CACHE_LINE)
		for (size_t i = 0; i < CACHE_LINE / sizeof(__m128i); i++)
			_mm_stream_si128((__m128i *)(to + at) + i,
					 _mm_loadu_si128((const __m128i *)(from + at) + i));
	memcpy(to + at, from + at, len - at);
	_mm_sfence();
#else
	shunt_copy_long(to, from, len);
#endif
}

/* Returns the bytes a microsecond. */
static uint64_t time_copy(bool streamed, char *to, const char *from, size_t len)
{
	uint64_t start = shunt_monotonic();

	if (streamed)
		stream(to, from, len);
	else
		memcpy(to, from, len);
	/* Stores that are still queued count too. */
	atomic_thread_fence(memory_order_seq_cst);
	return len * MICROSECOND / MAX(shunt_monotonic() - start, 1);
}

static void run_trial(struct shunt_copier *copier, char *to, const char *from, size_t len)
{
	uint64_t crawl = copier->crawl, rate = time_copy(crawl, to, from, len);

	copier->crawl = 0;
	if (!crawl && rate < CRAWL)
		copier->crawl = (uint16_t)MAX(rate, 1);
	else if (!crawl || rate < LEAD * crawl)
		*copier = (struct shunt_copier){ .budget = PLAIN_BYTES };
	else if (copier->wins + 1 < WINS_TO_STREAM)
		copier->wins++;
	else
		*copier = (struct shunt_copier){ .budget = STREAMED_BYTES, .wins = WINS_TO_STREAM };
}

void shunt_copier_copy(struct shunt_copier *copier, void *dst, const void *src, size_t len)
{
	size_t done = 0;

	while (!copier->budget && len - done >= SHUNT_COPIER_MIN) {
		size_t part = MIN(len - done, TRIAL_MAX);

		run_trial(copier, (char *)dst + done, (const char *)src + done, part);
		done += part;
	}
	if (copier->wins == WINS_TO_STREAM)
		stream((char *)dst + done, (const char *)src + done, len - done);
	else
		shunt_copy_long((char *)dst + done, (const char *)src + done, len - done);
	copier->budget -= (int32_t)MIN(len - done, (size_t)copier->budget);
}
