// SPDX-License-Identifier: MIT
/* The collectives' entry points in C. */
#include "call.h"
#include "signatures.h"

#define WORK(...) ((struct shunt_mpi_work){ .comm = (MPI_Comm)comm, .kind = __VA_ARGS__ })

/* With the slow way in a function of its own, the quick way keeps its work in registers. */
#define DEFINE(name, parameters, arguments, ...)                                         \
	static noinline int slow_##name(parameters any_handle comm)                      \
	{                                                                                \
		int ret = shunt_mpi_take_slowly(WORK(__VA_ARGS__));                      \
                                                                                         \
		return ret >= 0 ? ret : PASS(name, arguments comm);                      \
	}                                                                                \
                                                                                         \
	int shunt_mpi_##name(parameters any_handle comm)                                 \
	{                                                                                \
		struct shunt_mpi_work work = WORK(__VA_ARGS__);                          \
                                                                                         \
		return likely(shunt_mpi_is_plain(&work)) ? shunt_mpi_take_quickly(&work) \
							 : slow_##name(arguments comm);  \
	}

DEFINE(Barrier, , , SHUNT_BARRIER)

#define USUAL(name, lower, upper, kind, signature, ...)                                     \
	DEFINE(name, WITH(signature(C_PARAMETER)), WITH(signature(ARGUMENT)), SHUNT_##kind, \
	       __VA_ARGS__)
SHUNT_MPI_COLLECTIVES(USUAL)

/* One rank's large-count call matches another's usual one, so both have to be taken. */
#if MPI_VERSION >= 4
#undef C_COUNT
#undef C_COUNTS
#undef C_PLACES
#define C_COUNT MPI_Count
#define C_COUNTS const MPI_Count *
#define C_PLACES const MPI_Aint *

#define LARGE(name, lower, upper, kind, signature, ...)                                         \
	ENTRY(name##_c, signature(C_PARAMETER), any_handle comm);                               \
	DEFINE(name##_c, WITH(signature(C_PARAMETER)), WITH(signature(ARGUMENT)), SHUNT_##kind, \
	       __VA_ARGS__, .large = true)
SHUNT_MPI_COLLECTIVES(LARGE)
#endif
