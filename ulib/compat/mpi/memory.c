// SPDX-License-Identifier: MIT
/* MPI_Alloc_mem gives memory that the ranks of a host can reach directly. */
#include <string.h>

#include "job.h"

static atomic_size_t blocks;

bool shunt_mpi_memory_is_held(void)
{
	return atomic_load_explicit(&blocks, memory_order_relaxed);
}

/* A hint may ask for an alignment or a kind of memory that only the host knows. */
static bool has_hints(MPI_Info info)
{
	int keys = 0;

	return info != MPI_INFO_NULL && (PMPI(Info_get_nkeys)(info, &keys) || keys);
}

static int allocate(MPI_Aint size, MPI_Info info, void *result)
{
	void *block;

	if (size <= 0 || !result || has_hints(info) ||
	    shunt_alloc(shunt_mpi_job.ctx, (size_t)size, 0, &block))
		return LEFT_ARGUMENTS;
	atomic_fetch_add_explicit(&blocks, 1, memory_order_relaxed);
	memcpy(result, &block, sizeof(block));
	return MPI_SUCCESS;
}

int shunt_mpi_Alloc_mem(MPI_Aint size, any_handle info, void *result)
{
	if (shunt_mpi_job.running &&
	    shunt_mpi_counted(SHUNT_MPI_ALLOC_MEM, allocate(size, (MPI_Info)info, result)) >= 0)
		return MPI_SUCCESS;
	return PASS(Alloc_mem, size, info, result);
}

int shunt_mpi_Free_mem(void *base)
{
	if (!base || !shunt_mpi_memory_is_held() || shunt_free(shunt_mpi_job.ctx, base))
		return PASS(Free_mem, base);
	atomic_fetch_sub_explicit(&blocks, 1, memory_order_relaxed);
	return MPI_SUCCESS;
}
