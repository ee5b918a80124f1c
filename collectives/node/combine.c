// SPDX-License-Identifier: MIT
/* Combines operands, by way of the first-level cache where results go to several places. */
#include "collectives/node/state.h"

#define CHUNK (8 * KIB)
/* A result this long is not in the cache, and a string copy writes it without reading it. */
#define UNCACHED_MIN (8 * MIB)

int shunt_space_reserve(struct shunt_space *space, size_t len)
{
	if (likely(len <= space->len))
		return 0;
	free(space->base);
	space->base = aligned_alloc(CACHE_LINE, roundup(len, CACHE_LINE));
	space->len = space->base ? len : 0;
	return space->base ? 0 : shunt_fail_memory();
}

static size_t chunk_len(const struct shunt_stage *stage)
{
	return shunt_whole_elements(stage, CHUNK);
}

/* The spare memory is two chunks, and then what shunt_reduce_all() needs. */
int shunt_combine_prepare(struct shunt_stage *stage)
{
	int ret = shunt_space_reserve(&stage->spare,
				      2 * chunk_len(stage) +
					      shunt_reduce_spare(stage->reducer, stage->size));

	stage->spare_element = ret ? 0 : stage->reducer->size;
	return ret;
}

static void reduce(struct shunt_stage *stage, int count, char *out, size_t len)
{
	size_t elements = shunt_count_elements(stage, len);

	if (count == 2)
		shunt_reduce_two(stage->reducer, out, stage->operands[0], stage->operands[1],
				 elements);
	else
		shunt_reduce_all(stage->reducer, out, stage->operands, count, elements,
				 stage->spare.base + 2 * chunk_len(stage));
}

static void skip_operands(struct shunt_stage *stage, int count, size_t len)
{
	for (int i = 0; i < count; i++)
		stage->operands[i] = (const char *)stage->operands[i] + len;
}

/* A string copy takes lines that another core has read far faster than a kernel's stores do. */
void shunt_combine_for_all(struct shunt_stage *stage, int count, int results, size_t len)
{
	size_t chunk = chunk_len(stage);

	for (size_t at = 0; at < len; at += chunk) {
		size_t part = MIN(chunk, len - at);

		reduce(stage, count, stage->spare.base, part);
		skip_operands(stage, count, part);
		for (int i = 0; i < results; i++)
			memcpy(stage->results[i] + at, stage->spare.base, part);
	}
}

/* A prefix is stored only once the next operand, which it may replace, has been read. */
void shunt_combine_prefixes(struct shunt_stage *stage, int count, size_t len)
{
	size_t chunk = chunk_len(stage);

	for (size_t at = 0; at < len; at += chunk) {
		size_t part = MIN(chunk, len - at);
		const char *prefix = (const char *)stage->operands[0] + at;

		for (int i = 0; i < count; i++) {
			char *next = stage->spare.base + i % 2 * chunk;

			if (i + 1 < count)
				shunt_reduce_two(stage->reducer, next, prefix,
						 (const char *)stage->operands[i + 1] + at,
						 shunt_count_elements(stage, part));
			if (stage->results[i] && stage->results[i] + at != prefix)
				memcpy(stage->results[i] + at, prefix, part);
			prefix = next;
		}
	}
}

void shunt_combine(struct shunt_stage *stage, int count, char *out, size_t len)
{
	/* Up to three operands, the two orders are one. */
	if (stage->pass.intake == SHUNT_TAKE_FOLD && count > 3) {
		memset(stage->results, 0, (size_t)count * sizeof(*stage->results));
		stage->results[count - 1] = out;
		shunt_combine_prefixes(stage, count, len);
	} else if ((stage->pass.spread && shunt_in_place(stage->args)) ||
		   stage->pass.in.each >= UNCACHED_MIN) {
		stage->results[0] = out;
		shunt_combine_for_all(stage, count, 1, len);
	} else {
		reduce(stage, count, out, len);
	}
}
