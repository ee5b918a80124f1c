/* SPDX-License-Identifier: MIT */
/* Where on which machine this rank runs. */
#ifndef SHUNT_BOOT_TOPOLOGY_H
#define SHUNT_BOOT_TOPOLOGY_H

#include <stdint.h>

#define SHUNT_PLACE_SPREAD UINT16_MAX

/* Travels between ranks. */
struct shunt_place {
	/* Equal for ranks under one running kernel, which compete for its CPUs. */
	uint64_t machine;
	/* Equal for ranks that also share a network namespace: they count as one host. */
	uint64_t host;
	/* hwloc's logical indexes, or SHUNT_PLACE_SPREAD where the binding spans several. */
	uint16_t package;
	uint16_t cache; /* the last level */
	uint16_t core;
	/* The binding: its lowest CPU, and how many it has. */
	uint16_t first_cpu;
	uint16_t cpus;
	uint16_t reserved;
	/* Size of the last-level cache. */
	uint32_t cache_kib;
};

/* Describes the calling thread's place. Changes no binding. */
int shunt_topology_locate(struct shunt_place *place);

#endif
