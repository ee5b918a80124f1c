// SPDX-License-Identifier: MIT
/* Finds out how a datatype lies in memory. */
#include <stdlib.h>

#include "types.h"

/* Types nested more deeply are packed. */
#define DEPTH_MAX 16

/* Each derived type's attribute points to one of these, so that it is decoded once. */
static bool verdicts[2] = { false, true };
static int key;
/* A handle is reused only after its free, so the program orders this for any thread that cares. */
static _Atomic uint64_t types_freed;
#if MPI_VERSION >= 4
/* NULL in a host that is older than our header. */
static typeof(&PMPI_Type_get_envelope_c) newer_envelope;
#endif

/* MPI's decoding of one level of a derived type. */
struct contents {
	int combiner;
	int type_count;
	int *integers;
	MPI_Aint *addresses;
	MPI_Datatype *types;
};

/* Gives the combiner, and counts of integers, addresses and types. */
static int envelope(MPI_Datatype handle, int counts[3])
{
	int combiner;

#if MPI_VERSION >= 4
	/* The older calls raise an error for a type that was made with large counts. */
	MPI_Count unused, large = 0;

	if (newer_envelope)
		newer_envelope(handle, &unused, &unused, &large, &unused, &combiner);
	if (large)
		return MPI_UNDEFINED;
#endif
	PMPI(Type_get_envelope)(handle, &counts[0], &counts[1], &counts[2], &combiner);
	return combiner;
}

static bool is_predefined(int combiner)
{
	return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
	       combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

/* NOLINTBEGIN(misc-no-recursion): DEPTH_MAX bounds it. */
static void measure(MPI_Datatype handle, struct shunt_mpi_type *type, int depth);

/* Whether each part starts where the one before it ends. */
static bool parts_follow(const struct contents *contents, int depth)
{
	bool is_struct = contents->combiner == MPI_COMBINER_STRUCT;
	ptrdiff_t end = 0;

	for (int i = 0; i < contents->type_count; i++) {
		int count = contents->combiner == MPI_COMBINER_CONTIGUOUS ? contents->integers[0]
			    : is_struct ? contents->integers[i + 1]
					: 1;
		struct shunt_mpi_type part;
		ptrdiff_t start;

		measure(contents->types[i], &part, depth + 1);
		start = part.start + (is_struct ? contents->addresses[i] : 0);
		if (!(count > 1 ? part.dense : part.solid) || (i && start != end))
			return false;
		end = start + count * (ptrdiff_t)part.size;
	}
	return true;
}

/* A type without gaps may still permute its data. To say no is always safe. */
static bool is_in_order(MPI_Datatype handle, int depth)
{
	int counts[3];
	struct contents contents = { .combiner = envelope(handle, counts) };
	bool in_order = false;

	if (depth == DEPTH_MAX ||
	    (contents.combiner != MPI_COMBINER_DUP && contents.combiner != MPI_COMBINER_RESIZED &&
	     contents.combiner != MPI_COMBINER_CONTIGUOUS &&
	     contents.combiner != MPI_COMBINER_STRUCT))
		return is_predefined(contents.combiner);
	contents.integers = calloc((size_t)counts[0] + 1, sizeof(int));
	contents.addresses = calloc((size_t)counts[1] + 1, sizeof(MPI_Aint));
	contents.types = calloc((size_t)counts[2] + 1, sizeof(MPI_Datatype));
	if (contents.integers && contents.addresses && contents.types &&
	    !PMPI(Type_get_contents)(handle, counts[0], counts[1], counts[2], contents.integers,
				     contents.addresses, contents.types)) {
		contents.type_count = counts[2];
		in_order = parts_follow(&contents, depth);
	}
	for (int i = 0; i < contents.type_count; i++)
		if (!is_predefined(envelope(contents.types[i], counts)))
			PMPI(Type_free)(&contents.types[i]);
	free(contents.integers);
	free(contents.addresses);
	free(contents.types);
	return in_order;
}

static bool recall_order(MPI_Datatype handle)
{
	bool *verdict;
	int found, counts[3];

	if (is_predefined(envelope(handle, counts)))
		return true;
	if (PMPI(Type_get_attr)(handle, key, &verdict, &found) || !found) {
		verdict = &verdicts[is_in_order(handle, 0)];
		PMPI(Type_set_attr)(handle, key, verdict);
	}
	return *verdict;
}

static void measure(MPI_Datatype handle, struct shunt_mpi_type *type, int depth)
{
	MPI_Count size, bound, extent, start, span;

	PMPI(Type_size_x)(handle, &size);
	PMPI(Type_get_extent_x)(handle, &bound, &extent);
	PMPI(Type_get_true_extent_x)(handle, &start, &span);
	*type = (struct shunt_mpi_type){
		.handle = (any_handle)handle, .size = (size_t)size, .extent = extent, .start = start
	};
	type->solid = (depth ? is_in_order(handle, depth) : recall_order(handle)) && size == span;
	type->dense = type->solid && size == extent;
}
/* NOLINTEND(misc-no-recursion) */

bool shunt_mpi_describe(MPI_Datatype handle, struct shunt_mpi_type *type)
{
	int position = 0;
	char byte = 0;

	/* Packing nothing checks the handle, and that it is committed, and raises no error. */
	if (PMPI(Pack)(&byte, 0, handle, &byte, 1, &position, shunt_mpi_job.quiet))
		return false;
	measure(handle, type, 0);
	return true;
}

bool shunt_mpi_recall(MPI_Datatype handle, struct shunt_mpi_memo *memo)
{
	uint64_t freed = atomic_load_explicit(&types_freed, memory_order_relaxed);

	if (handle && memo->type.handle == (any_handle)handle && memo->types_freed == freed)
		return true;
	if (!shunt_mpi_describe(handle, &memo->type))
		return false;
	memo->types_freed = freed;
	return true;
}

static int never_copy(MPI_Datatype type, int its_key, void *arg, void *value, void *copy,
		      int *copied)
{
	*copied = 0;
	return MPI_SUCCESS;
}

static int count_freed(MPI_Datatype type, int its_key, void *value, void *arg)
{
	atomic_fetch_add_explicit(&types_freed, 1, memory_order_relaxed);
	return MPI_SUCCESS;
}

void shunt_mpi_datatypes_open(void)
{
#if MPI_VERSION >= 4
	newer_envelope = shunt_mpi_find("PMPI_Type_get_envelope_c");
#endif
	PMPI(Type_create_keyval)(never_copy, count_freed, &key, NULL);
}
