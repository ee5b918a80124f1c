/* SPDX-License-Identifier: MIT */
/* A team's members, host by host. */
#ifndef SHUNT_COLLECTIVES_LAYOUT_H
#define SHUNT_COLLECTIVES_LAYOUT_H

#include "base/util.h"

struct shunt_layout {
	int size;
	int hosts;
	/* A host with the most members. */
	int fullest;
	/* How many members are on another host than the rank before them. */
	int crossings;
	/* By rank. */
	const int *host_of;
	/* All ranks. Host h has those from first[h] to just before first[h + 1]. */
	int *order;
	int *first;
	/* By host: the member that speaks for it. */
	int *leaders;
};

/* Keeps `host_of`, which numbers the hosts in order of their first members. */
int shunt_layout_init(struct shunt_layout *layout, const int *host_of, int size);
void shunt_layout_free(struct shunt_layout *layout);

static inline int shunt_host_size(const struct shunt_layout *layout, int host)
{
	return layout->first[host + 1] - layout->first[host];
}

#endif
