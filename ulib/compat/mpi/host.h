/* SPDX-License-Identifier: MIT */
/*
 * Reaches the program's own MPI, the host. Nothing links to it: each symbol is
 * looked up at its first use. So the library loads in a process without MPI,
 * serves any soname, and finds an MPI that an interpreter loads later.
 */
#ifndef SHUNT_MPI_HOST_H
#define SHUNT_MPI_HOST_H

#include <mpi.h>

#include "base/util.h"

/* NULL if no loaded object defines it. */
void *shunt_mpi_find(const char *name);
/* Ends the process if none does, as the dynamic linker would. */
__attribute__((cold)) void *shunt_mpi_bind(void *_Atomic *place, const char *name);

static always_inline void *shunt_mpi_symbol(void *_Atomic *place, const char *name)
{
	void *symbol = atomic_load_explicit(place, memory_order_relaxed);

	return likely(symbol) ? symbol : shunt_mpi_bind(place, name);
}

#define HOST_SYMBOL(name)                       \
	({                                      \
		static void *_Atomic place;     \
		shunt_mpi_symbol(&place, name); \
	})
#define PMPI(name) ((typeof(&PMPI_##name))HOST_SYMBOL("PMPI_" #name))

#ifdef OPEN_MPI
/* Open MPI's constants are the addresses of its variables. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)HOST_SYMBOL(#global))
#endif

/*
 * A handle is an int in MPICH and a pointer in Open MPI. Entry points take the
 * wider, so that a host of the wrong family is passed its arguments unharmed.
 */
typedef uintptr_t any_handle;

static always_inline size_t shunt_mpi_hash(any_handle handle, int bits)
{
	return (uint32_t)handle * UINT32_C(0x9e3779b1) >> (32 - bits);
}

/* Declares the function that is exported as MPI_name. */
#define ENTRY(name, ...)                                                                  \
	__attribute__((visibility("default"))) int shunt_mpi_##name(__VA_ARGS__) __asm__( \
		"MPI_" #name)
/* Calls the host's function of the same name. */
#define PASS(name, ...) ((typeof(&shunt_mpi_##name))HOST_SYMBOL("PMPI_" #name))(__VA_ARGS__)

/* Whether the host is of the family that this library was built for. If not, it says so once. */
bool shunt_mpi_host_fits(void);
/* Whether a GPU's driver is loaded, so that the host may be given memory on a GPU. */
bool shunt_mpi_host_has_gpus(void);

#endif
