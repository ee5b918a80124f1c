// SPDX-License-Identifier: MIT
/* Finds where on which machine the calling thread runs. */
#include "boot/topology.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "boot/machine.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define NAMESPACE "/proc/thread-self/ns/net"
/* The most that Linux can be built for. */
#define CPUS_MAX 8192

struct cpu {
	uint16_t package;
	uint16_t cache;
	uint16_t core;
	uint32_t cache_kib;
};

/*
 * By the kernel's number, and filled in once. The topology itself is not kept, because
 * while it lived the program's own use of hwloc would get no plug-ins.
 */
static struct cpu cpus[CPUS_MAX];
static bool cpus_known;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct cpu describe(hwloc_obj_t thread)
{
	struct cpu cpu = { .core = (uint16_t)thread->logical_index };

	for (hwloc_obj_t above = thread->parent; above; above = above->parent) {
		if (above->type == HWLOC_OBJ_CORE) {
			cpu.core = (uint16_t)above->logical_index;
		} else if (above->type == HWLOC_OBJ_PACKAGE) {
			cpu.package = (uint16_t)above->logical_index;
		} else if (hwloc_obj_type_is_dcache(above->type)) {
			cpu.cache = (uint16_t)above->logical_index;
			cpu.cache_kib = (uint32_t)(above->attr->cache.size / KIB);
		}
	}
	return cpu;
}

static int learn_cpus(void)
{
	hwloc_topology_t topology = shunt_machine_load();
	hwloc_obj_t thread = NULL;

	if (!topology)
		return shunt_fail_errno("hwloc cannot describe this machine");
	while ((thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, thread)))
		if (thread->os_index < CPUS_MAX)
			cpus[thread->os_index] = describe(thread);
	hwloc_topology_destroy(topology);
	cpus_known = true;
	return 0;
}

static void add_cpu(struct shunt_place *place, size_t number)
{
	const struct cpu *cpu = &cpus[number];
	bool first = !place->cpus++;

	place->package =
		first || place->package == cpu->package ? cpu->package : SHUNT_PLACE_SPREAD;
	place->cache = first || place->cache == cpu->cache ? cpu->cache : SHUNT_PLACE_SPREAD;
	place->core = first || place->core == cpu->core ? cpu->core : SHUNT_PLACE_SPREAD;
	if (first) {
		place->first_cpu = (uint16_t)number;
		place->cache_kib = cpu->cache_kib;
	}
}

/* Host names will not do: containers on one machine differ in them, and machines share them. */
static int identify(struct shunt_place *place)
{
	int fd = open(BOOT_ID, O_RDONLY | O_CLOEXEC);
	struct stat namespace = { 0 };
	char text[64];
	ssize_t len;

	if (fd < 0)
		return shunt_fail_errno("Shunt needs /proc, but cannot open " BOOT_ID);
	len = read(fd, text, sizeof(text));
	close(fd);
	if (len <= 0)
		return shunt_fail_errno("cannot read " BOOT_ID);
	/* A kernel without network namespaces lacks the file. */
	if (stat(NAMESPACE, &namespace) && errno != ENOENT)
		return shunt_fail_errno("cannot examine " NAMESPACE);
	place->machine = shunt_digest(text, (size_t)len);
	place->host = place->machine + namespace.st_ino;
	return 0;
}

int shunt_topology_locate(struct shunt_place *place)
{
	cpu_set_t bound[CPUS_MAX / CPU_SETSIZE];
	int err;

	pthread_mutex_lock(&lock);
	err = cpus_known ? 0 : learn_cpus();
	pthread_mutex_unlock(&lock);
	if (err)
		return err;
	if (sched_getaffinity(0, sizeof(bound), bound))
		return shunt_fail_errno("cannot read this thread's CPU binding");
	*place = (struct shunt_place){ 0 };
	for (size_t number = 0; number < CPUS_MAX; number++)
		if (CPU_ISSET_S(number, sizeof(bound), bound))
			add_cpu(place, number);
	return identify(place);
}
