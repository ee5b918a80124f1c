// SPDX-License-Identifier: MIT
/* Finds out from sysfs which rails are ports of one adapter, and which are far from this rank. */
#include <limits.h>
#include <stdio.h>

#include "base/digest.h"
#include "base/text.h"
#include "core/rails.h"

/* Equal for the functions of one PCI device; 0 for a virtual device. */
static uint64_t identify(const struct shunt_rail *rail)
{
	char link[PATH_MAX], path[PATH_MAX];
	char *function;

	snprintf(link, sizeof(link), "%s/device", rail->sysfs);
	if (!rail->sysfs[0] || !realpath(link, path))
		return 0;
	function = strchr(strrchr(path, '/'), '.');
	return shunt_digest(path, function ? (size_t)(function - path) : strlen(path)) | 1;
}

static int node_of(const struct shunt_rail *rail)
{
	char path[PATH_MAX], line[16];
	int node = -1;
	FILE *file;

	snprintf(path, sizeof(path), "%s/device/numa_node", rail->sysfs);
	file = fopen(path, "re");
	if (!file)
		return -1;
	if (!fgets(line, sizeof(line), file) ||
	    !shunt_parse_int(shunt_trim(line), 0, INT_MAX, &node))
		node = -1;
	fclose(file);
	return node;
}

void shunt_adapters_locate(struct shunt_rail **rails, int count, int node)
{
	uint64_t adapters[SHUNT_RAILS_MAX];

	for (int i = 0; i < count; i++) {
		int first = 0, own_node;

		adapters[i] = identify(rails[i]);
		while (first < i && (!adapters[i] || adapters[first] != adapters[i]))
			first++;
		rails[i]->adapter = (uint8_t)first;
		own_node = adapters[i] && node >= 0 ? node_of(rails[i]) : -1;
		rails[i]->far = own_node >= 0 && own_node != node;
	}
}
