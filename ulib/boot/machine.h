/* SPDX-License-Identifier: MIT */
/* This machine's CPUs as hwloc sees them, for the library and for `shunt run`. */
#ifndef SHUNT_BOOT_MACHINE_H
#define SHUNT_BOOT_MACHINE_H

#include <hwloc.h>

/*
 * Loads packages, caches, cores and CPUs, also those that a cgroup forbids, so that
 * every process numbers them alike. Returns NULL and sets errno on failure. Keeps a
 * little memory for good, so call it once.
 */
hwloc_topology_t shunt_machine_load(void);

#endif
