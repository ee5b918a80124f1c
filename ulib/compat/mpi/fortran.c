// SPDX-License-Identifier: MIT
/*
 * The Fortran entry points whose originals would bypass our C ones. That is all of
 * Open MPI's. MPICH's call C by its public names, but for a few in `use mpi_f08`.
 *
 * Arguments come by reference. In mpi_f08 a handle is a type that holds one
 * integer, and an absent ierror is NULL, so one function serves every binding.
 */
#include <stdio.h>

#include "job.h"
#include "signatures.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, types and lists. */
#define EXPORT(function, symbol)                                        \
	extern typeof(function) function##_as_##symbol __asm__(#symbol) \
		__attribute__((alias(#function), visibility("default")));

#define EXPORT_F77(function, lower, upper) \
	EXPORT(function, mpi_##lower##_)   \
	EXPORT(function, mpi_##lower##__)  \
	EXPORT(function, mpi_##lower)      \
	EXPORT(function, MPI_##upper)

#ifdef OPEN_MPI
#define EXPORTS(function, lower, upper)      \
	EXPORT(function, mpi_##lower##_f08_) \
	EXPORT_F77(function, lower, upper)
#define HANDLE(sort, handle) ((any_handle)PMPI(sort##_f2c)(*(handle)))
#else
#define EXPORTS(function, lower, upper) EXPORT(function, mpi_##lower##_f08_)
#define HANDLE(sort, handle) ((any_handle)(handle)[0])
#endif

#define PASS_F77(function, lower) ((typeof(&(function)))HOST_SYMBOL("pmpi_" #lower "_"))

/* A host of the wrong family gets the arguments as they came, through its mpif.h binding. */
#define FORTRAN(lower, upper, call, parameters, arguments)                  \
	static void fortran_##lower(parameters MPI_Fint *ierror)            \
	{                                                                   \
		MPI_Fint code;                                              \
                                                                            \
		if (likely(shunt_mpi_host_fits()))                          \
			code = call;                                        \
		else                                                        \
			PASS_F77(fortran_##lower, lower)(arguments & code); \
		if (ierror)                                                 \
			*ierror = code;                                     \
	}                                                                   \
	EXPORTS(fortran_##lower, lower, upper)

FORTRAN(init, INIT, shunt_mpi_Init(NULL, NULL), , )
FORTRAN(init_thread, INIT_THREAD, shunt_mpi_Init_thread(NULL, NULL, *required, provided),
	WITH(MPI_Fint *required, MPI_Fint *provided), WITH(required, provided))
FORTRAN(barrier, BARRIER, shunt_mpi_Barrier(HANDLE(Comm, comm)), WITH(MPI_Fint *comm), WITH(comm))
FORTRAN(alloc_mem, ALLOC_MEM, shunt_mpi_Alloc_mem(*size, HANDLE(Info, info), result),
	WITH(MPI_Aint *size, MPI_Fint *info, void *result), WITH(size, info, result))

#ifdef OPEN_MPI
EXPORTS(fortran_alloc_mem, alloc_mem_cptr, ALLOC_MEM_CPTR)
FORTRAN(free_mem, FREE_MEM, shunt_mpi_Free_mem(base), WITH(void *base), WITH(base))

/* Fortran's MPI_IN_PLACE and MPI_BOTTOM are common blocks, named in the compiler's way. */
static void *common_block(void *_Atomic *place, const char *lower, const char *upper)
{
	void *block = atomic_load_explicit(place, memory_order_relaxed);
	char name[32];

	for (int underscores = 2; unlikely(!block) && underscores >= 0; underscores--) {
		snprintf(name, sizeof(name), "%s%.*s", lower, underscores, "__");
		block = shunt_mpi_find(name);
		if (block)
			atomic_store_explicit(place, block, memory_order_relaxed);
	}
	return block ?: shunt_mpi_bind(place, upper);
}

static void *c_buffer(void *buf)
{
	static void *_Atomic in_place, *_Atomic bottom;

	if (buf == common_block(&in_place, "mpi_fortran_in_place", "MPI_FORTRAN_IN_PLACE"))
		return MPI_IN_PLACE;
	return buf == common_block(&bottom, "mpi_fortran_bottom", "MPI_FORTRAN_BOTTOM") ? MPI_BOTTOM
											: buf;
}

#define PARAMETER(sort, name) void *name
#define CONVERTED(sort, name) FROM_##sort(name)
#define FROM_BUFFER(name) c_buffer(name)
#define FROM_COUNT(name) (*(MPI_Fint *)(name))
#define FROM_COUNTS(name) (MPI_Fint *)(name)
#define FROM_PLACES(name) (MPI_Fint *)(name)
#define FROM_TYPE(name) HANDLE(Type, (MPI_Fint *)(name))
#define FROM_OP(name) HANDLE(Op, (MPI_Fint *)(name))
#define FROM_INT(name) FROM_COUNT(name)

#define COLLECTIVE(name, lower, upper, kind, signature, ...)                              \
	FORTRAN(lower, upper, shunt_mpi_##name(signature(CONVERTED), HANDLE(Comm, comm)), \
		WITH(signature(PARAMETER), MPI_Fint *comm), WITH(signature(ARGUMENT), comm))
SHUNT_MPI_COLLECTIVES(COLLECTIVE)
#else
/* These two only give the warning, in a program of Open MPI's that would never come our way. */
static void check_init(MPI_Fint *ierror)
{
	shunt_mpi_host_fits();
	PASS_F77(check_init, init)(ierror);
}
EXPORT_F77(check_init, init, INIT)

static void check_init_thread(MPI_Fint *required, MPI_Fint *provided, MPI_Fint *ierror)
{
	shunt_mpi_host_fits();
	PASS_F77(check_init_thread, init_thread)(required, provided, ierror);
}
EXPORT_F77(check_init_thread, init_thread, INIT_THREAD)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */
