// SPDX-License-Identifier: MIT
/* Groups a team's members by host. */
#include "collectives/layout.h"

#include <stdlib.h>

#include "base/error.h"

static void count_members(struct shunt_layout *layout)
{
	const int *host_of = layout->host_of;

	for (int rank = 0; rank < layout->size; rank++) {
		layout->hosts = MAX(layout->hosts, host_of[rank] + 1);
		layout->first[host_of[rank] + 1]++;
		layout->crossings += rank && host_of[rank] != host_of[rank - 1];
	}
	for (int host = 0; host < layout->hosts; host++)
		layout->first[host + 1] += layout->first[host];
}

int shunt_layout_init(struct shunt_layout *layout, const int *host_of, int size)
{
	size_t n = size;
	int *memory = calloc(3 * n + 1, sizeof(*memory));

	if (!memory)
		return shunt_fail_memory();
	*layout = (struct shunt_layout){ .size = size,
					 .host_of = host_of,
					 .order = memory,
					 .leaders = memory + n,
					 .first = memory + 2 * n };
	count_members(layout);
	/* For now, `leaders` counts the members placed. */
	for (int rank = 0; rank < size; rank++)
		layout->order[layout->first[host_of[rank]] + layout->leaders[host_of[rank]]++] =
			rank;
	for (int host = 0; host < layout->hosts; host++) {
		int members = shunt_host_size(layout, host);

		/* Hosts that are containers on one machine then lead from different cores. */
		layout->leaders[host] = layout->order[layout->first[host] + host % members];
		if (members > shunt_host_size(layout, layout->fullest))
			layout->fullest = host;
	}
	return 0;
}

void shunt_layout_free(struct shunt_layout *layout)
{
	free(layout->order);
}
