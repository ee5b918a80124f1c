// SPDX-License-Identifier: MIT
/* Stores in a page map, making and freeing its nodes. */
#include "core/page_map.h"

#include <stdlib.h>

/* path[0] is the root's place, and each later one is a slot of the node before it. */
static void store(void **path[], int level, void *value)
{
	if (level) {
		struct shunt_map_node *parent = *path[level - 1];

		parent->used += (value != NULL) - (*path[level] != NULL);
	}
	*path[level] = value;
}

bool shunt_page_map_set(struct shunt_page_map *map, uintptr_t address, void *value)
{
	void **path[SHUNT_MAP_LEVELS + 1] = { &map->root };
	bool reached;
	int level;

	for (level = 0; level < SHUNT_MAP_LEVELS; level++) {
		if (!*path[level] && value)
			store(path, level, calloc(1, sizeof(struct shunt_map_node)));
		if (!*path[level])
			break;
		path[level + 1] = shunt_map_slot(*path[level], address, level);
	}
	reached = level == SHUNT_MAP_LEVELS;
	if (reached)
		store(path, level, value);
	while (level--) {
		struct shunt_map_node *node = *path[level];

		if (node->used)
			break;
		store(path, level, NULL);
		free(node);
	}
	return reached || !value;
}
