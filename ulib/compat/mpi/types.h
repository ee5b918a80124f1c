/* SPDX-License-Identifier: MIT */
/* What MPI's datatypes and operators are to Shunt. */
#ifndef SHUNT_MPI_TYPES_H
#define SHUNT_MPI_TYPES_H

#include "job.h"

/* MPI's operators are numbered as Shunt's, and two follow. */
enum {
	SHUNT_MPI_MINLOC = SHUNT_LXOR + 1,
	SHUNT_MPI_MAXLOC,
	SHUNT_MPI_OPERATORS
};

/* One element is reduced as `scale` of Shunt's. The scale is 0 if we lack the operator. */
struct shunt_mpi_reduction {
	uint8_t type;
	uint8_t op;
	uint8_t scale;
};

struct shunt_mpi_type {
	any_handle handle;
	/* An element's bytes of data, the distance to the next, and where its data starts. */
	size_t size;
	ptrdiff_t extent;
	ptrdiff_t start;
	/* Whether an element's data is in order and has no gaps, and whether an array's is. */
	bool solid;
	bool dense;
	struct shunt_mpi_reduction reductions[SHUNT_MPI_OPERATORS];
};

/* A derived type's description, which holds until any type that we have seen is freed. */
struct shunt_mpi_memo {
	uint64_t types_freed;
	struct shunt_mpi_type type;
};

/* Both are filled in during MPI_Init. The first is a hash table, never more than half full. */
#define SHUNT_MPI_TYPE_BITS 8
extern struct shunt_mpi_type shunt_mpi_types[1 << SHUNT_MPI_TYPE_BITS];
extern MPI_Op shunt_mpi_operators[SHUNT_MPI_OPERATORS];

/* A predefined type's entry; for any other, a vacant one, which is all zeros. */
static always_inline struct shunt_mpi_type *shunt_mpi_predefined(MPI_Datatype handle)
{
	size_t index = shunt_mpi_hash((any_handle)handle, SHUNT_MPI_TYPE_BITS);

	while (unlikely(shunt_mpi_types[index].handle != (any_handle)handle) &&
	       shunt_mpi_types[index].handle)
		index = (index + 1) % ARRAY_SIZE(shunt_mpi_types);
	return &shunt_mpi_types[index];
}

static always_inline struct shunt_mpi_reduction shunt_mpi_reduction_of(MPI_Datatype type, MPI_Op op)
{
	for (int i = 0; i < SHUNT_MPI_OPERATORS; i++)
		if (shunt_mpi_operators[i] == op)
			return shunt_mpi_predefined(type)->reductions[i];
	return (struct shunt_mpi_reduction){ 0 };
}

/* predefined.c. The first gives Shunt's result, and comes first. */
int shunt_mpi_operators_open(void);
void shunt_mpi_types_open(void);

/* datatype.c */
void shunt_mpi_datatypes_open(void);
/* False if the host would not communicate with this type. */
bool shunt_mpi_describe(MPI_Datatype handle, struct shunt_mpi_type *type);
/* The same, unless `memo` already has the answer. */
bool shunt_mpi_recall(MPI_Datatype handle, struct shunt_mpi_memo *memo);

/* pack.c: copies `count` elements at `buf` to or from `packed`. Returns an MPI error code. */
int shunt_mpi_convey(const struct shunt_mpi_type *type, uintptr_t buf, size_t count, char *packed,
		     bool packing);

#endif
