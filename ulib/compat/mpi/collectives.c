// SPDX-License-Identifier: MIT
/* The collectives' entry points in C. */
#include "call.h"
#include "signatures.h"

#define DEFINE(name, kind, signature, ...)                                                     \
	int shunt_mpi_##name(signature(C_PARAMETER), any_handle comm)                          \
	{                                                                                      \
		int ret = shunt_mpi_take(                                                      \
			kind, (struct shunt_mpi_call){ __VA_ARGS__, .comm = (MPI_Comm)comm }); \
                                                                                               \
		return likely(ret >= 0) ? ret : PASS(name, signature(ARGUMENT), comm);         \
	}

int shunt_mpi_Barrier(any_handle comm)
{
	int ret = shunt_mpi_take(SHUNT_BARRIER, (struct shunt_mpi_call){ .comm = (MPI_Comm)comm });

	return likely(ret >= 0) ? ret : PASS(Barrier, comm);
}

#define USUAL(name, lower, upper, kind, signature, ...) \
	DEFINE(name, SHUNT_##kind, signature, __VA_ARGS__)
SHUNT_MPI_COLLECTIVES(USUAL)

/* One rank's large-count call matches another's usual one, so both have to be taken. */
#if MPI_VERSION >= 4
#undef C_COUNT
#undef C_COUNTS
#undef C_PLACES
#define C_COUNT MPI_Count
#define C_COUNTS const MPI_Count *
#define C_PLACES const MPI_Aint *

#define LARGE(name, lower, upper, kind, signature, ...)           \
	ENTRY(name##_c, signature(C_PARAMETER), any_handle comm); \
	DEFINE(name##_c, SHUNT_##kind, signature, __VA_ARGS__, .large = true)
SHUNT_MPI_COLLECTIVES(LARGE)
#endif
