/* SPDX-License-Identifier: MIT */
/*
 * A pointer for each 4 KiB of the address space, kept like a page table: a
 * look-up takes four loads however much is stored. Addresses that differ only
 * above bit 47 share a slot, so the caller checks what it finds.
 */
#ifndef SHUNT_CORE_PAGE_MAP_H
#define SHUNT_CORE_PAGE_MAP_H

#include "base/util.h"

#define SHUNT_MAP_STEP ((uintptr_t)4096)
#define SHUNT_MAP_LEVELS 4
#define SHUNT_MAP_BITS 9

struct shunt_map_node {
	void *slots[1 << SHUNT_MAP_BITS];
	unsigned int used;
};

/* Starts as zero, and holds no memory while it is empty. */
struct shunt_page_map {
	void *root;
};

static always_inline void **shunt_map_slot(struct shunt_map_node *node, uintptr_t address,
					   int level)
{
	uintptr_t index =
		address / SHUNT_MAP_STEP >> (SHUNT_MAP_LEVELS - 1 - level) * SHUNT_MAP_BITS;

	return &node->slots[index % ARRAY_SIZE(node->slots)];
}

static always_inline void *shunt_page_map_get(const struct shunt_page_map *map, uintptr_t address)
{
	void *found = map->root;

#pragma GCC unroll 4
	for (int level = 0; level < SHUNT_MAP_LEVELS && found; level++)
		found = *shunt_map_slot(found, address, level);
	return found;
}

/* False without memory, which storing NULL never needs. */
bool shunt_page_map_set(struct shunt_page_map *map, uintptr_t address, void *value);

#endif
