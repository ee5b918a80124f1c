// SPDX-License-Identifier: MIT
/* Loads as little of hwloc as describes this machine's CPUs. */
#include "boot/machine.h"

#include <unistd.h>

#include "base/util.h"

/*
 * hwloc opens all its plug-ins at first use, with X11, OpenCL and libxml2 behind them,
 * which takes 9 ms and 3 MiB; only a variable stops it. setenv() can free the array
 * under another thread's getenv(), so a copy stands in for that call, and is never freed.
 */
static int init_without_plugins(hwloc_topology_t *topology)
{
	static char no_plugins[] = "HWLOC_PLUGINS_PATH=";
	static char **volatile copy;
	char **original = environ;
	size_t count = 0;
	int err;

	while (original && original[count])
		count++;
	copy = calloc(count + 2, sizeof(*copy));
	if (!copy)
		return -1;
	copy[0] = no_plugins;
	while (count--)
		copy[count + 1] = original[count];
	/* Pairs with the dependent loads in other threads' getenv(). */
	__atomic_store_n(&environ, copy, __ATOMIC_RELEASE);
	err = hwloc_topology_init(topology);
	if (environ == copy)
		environ = original;
	return err;
}

hwloc_topology_t shunt_machine_load(void)
{
	static const hwloc_obj_type_t wanted[] = {
		HWLOC_OBJ_PACKAGE,
		HWLOC_OBJ_L3CACHE,
		HWLOC_OBJ_L2CACHE,
		HWLOC_OBJ_CORE,
	};
	hwloc_topology_t topology;

	if (init_without_plugins(&topology))
		return NULL;
	/* That backend visits each CPU by rebinding the thread. Linux's tells all that we need. */
	hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
	hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
	hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		hwloc_topology_set_type_filter(topology, wanted[i], HWLOC_TYPE_FILTER_KEEP_ALL);
	if (!hwloc_topology_load(topology))
		return topology;
	hwloc_topology_destroy(topology);
	return NULL;
}
