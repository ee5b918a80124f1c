// SPDX-License-Identifier: MIT
/*
 * Arranges the neighbours by their places. The tree's parties are aligned runs
 * of the slots of reduce.h, so it combines in the one order; their widths stop
 * at the cache and at the package, so that few lines cross either boundary.
 */
#include "collectives/node/state.h"

#define RADIX 8
/* Ranks that take turns on a CPU gain more from fewer turns than from fewer lines. */
#define CROWDED_RADIX 32

/* The slots in the largest aligned run from the first that shares its cache, or its package. */
static int count_near(const struct shunt_stage *stage, bool package)
{
	const struct shunt_neighbour *all = stage->team->neighbours;
	int near = 1;

	while (near < stage->size && (package ? all[near].place.package == all->place.package
					      : all[near].place.cache == all->place.cache))
		near++;
	if (near == stage->size)
		return shunt_order_slots(near);
	return shunt_order_slots(MAX(shunt_order_slot(stage->size, near), 1));
}

static int widen(const struct shunt_stage *stage, int width)
{
	int radix = stage->team->crowded ? CROWDED_RADIX : RADIX;
	int wider = MIN(width * radix, shunt_order_slots(stage->size));

	if (stage->size <= radix || stage->team->crowded)
		return wider;
	for (int package = 0; package < 2; package++)
		if (count_near(stage, package) > width)
			wider = MIN(wider, count_near(stage, package));
	return wider;
}

static int list_levels(struct shunt_stage *stage)
{
	int size = stage->size, slot = shunt_order_slot(size, stage->me);
	int width = widen(stage, 1), base = slot / width * width;
	int first = shunt_order_first(size, base);

	stage->levels[0] = (struct shunt_party){ stage->everyone.members + first,
						 shunt_order_first(size, base + width) - first };
	for (stage->level_count = 1; width < shunt_order_slots(size); stage->level_count++) {
		int wider = widen(stage, width), count = wider / width;
		int *members = calloc((size_t)count, sizeof(*members));

		if (!members)
			return shunt_fail_memory();
		for (int i = 0; i < count; i++)
			members[i] = shunt_order_first(size, slot / wider * wider + i * width);
		stage->levels[stage->level_count] = (struct shunt_party){ members, count };
		width = wider;
	}
	return 0;
}

int shunt_stage_lay_out(struct shunt_stage *stage)
{
	const struct shunt_neighbour *all = stage->team->neighbours;
	int *members = calloc(2 * (size_t)stage->size, sizeof(*members));

	if (!members)
		return shunt_fail_memory();
	stage->everyone = (struct shunt_party){ members, stage->size };
	stage->mates.members = members + stage->size;
	for (int i = 0; i < stage->size; i++) {
		members[i] = i;
		if (i != stage->me && all[i].place.first_cpu == all[stage->me].place.first_cpu)
			members[stage->size + stage->mates.count++] = i;
	}
	return list_levels(stage);
}

void shunt_stage_drop_layout(struct shunt_stage *stage)
{
	free((void *)stage->everyone.members);
	for (int level = 1; level < stage->level_count; level++)
		free((void *)stage->levels[level].members);
}
