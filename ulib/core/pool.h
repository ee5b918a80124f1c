/* SPDX-License-Identifier: MIT */
/* Keeps freed blocks for reuse, so that messages cost no allocation and no page fault. */
#ifndef SHUNT_CORE_POOL_H
#define SHUNT_CORE_POOL_H

#include <stdlib.h>

#include "base/util.h"

#define SHUNT_POOL_SMALLEST 7
#define SHUNT_POOL_CLASSES 15
#define SHUNT_POOL_BLOCK_MAX ((size_t)1 << (SHUNT_POOL_SMALLEST + SHUNT_POOL_CLASSES - 1))
/* Room for a peer's whole credit in blocks that are half full, twice over. */
#define SHUNT_POOL_KEEP (16 * MIB)

struct shunt_pool {
	void *spare[SHUNT_POOL_CLASSES];
	size_t bytes;
};

static inline int shunt_pool_class(size_t size)
{
	return 64 - SHUNT_POOL_SMALLEST -
	       __builtin_clzl((size - 1) | ((1U << SHUNT_POOL_SMALLEST) - 1));
}

static inline void *shunt_pool_get(struct shunt_pool *pool, size_t size)
{
	int bin = shunt_pool_class(size);
	void **block;

	if (size > SHUNT_POOL_BLOCK_MAX)
		return malloc(size);
	size = (size_t)1 << (bin + SHUNT_POOL_SMALLEST);
	block = pool->spare[bin];
	if (!block)
		return malloc(size);
	pool->spare[bin] = *block;
	pool->bytes -= size;
	return block;
}

static inline void shunt_pool_empty(struct shunt_pool *pool)
{
	for (int bin = 0; bin < SHUNT_POOL_CLASSES; bin++)
		while (pool->spare[bin])
			free(shunt_pool_get(pool, (size_t)1 << (bin + SHUNT_POOL_SMALLEST)));
}

static inline void shunt_pool_put(struct shunt_pool *pool, void *block, size_t size)
{
	int bin = shunt_pool_class(size);

	if (size > SHUNT_POOL_BLOCK_MAX) {
		free(block);
		return;
	}
	/* Starting afresh makes room for the sizes that are in use now. */
	if (unlikely(pool->bytes >= SHUNT_POOL_KEEP))
		shunt_pool_empty(pool);
	*(void **)block = pool->spare[bin];
	pool->spare[bin] = block;
	pool->bytes += (size_t)1 << (bin + SHUNT_POOL_SMALLEST);
}

#endif
