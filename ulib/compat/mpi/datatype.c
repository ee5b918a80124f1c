// SPDX-License-Identifier: MIT
/* Finds out how a datatype lies in memory, and has the host pack those with gaps. */
#include <limits.h>
#include <stdlib.h>

#include "types.h"

/* Types nested more deeply are packed. */
#define DEPTH_MAX 16

/* Each derived type's attribute points to one of these, so that it is decoded once. */
static bool verdicts[2] = { false, true };
static int key;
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

/* For a type without gaps, whose data may still be permuted. To say no is always safe. */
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
	type->solid = size == span && (depth ? is_in_order(handle, depth) : recall_order(handle));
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

static int never_copy(MPI_Datatype type, int its_key, void *arg, void *value, void *copy,
		      int *copied)
{
	*copied = 0;
	return MPI_SUCCESS;
}

static int keep(MPI_Datatype type, int its_key, void *value, void *arg)
{
	return MPI_SUCCESS;
}

void shunt_mpi_datatypes_open(void)
{
#if MPI_VERSION >= 4
	newer_envelope = shunt_mpi_find("PMPI_Type_get_envelope_c");
#endif
	PMPI(Type_create_keyval)(never_copy, keep, &key, NULL);
}

/* `len` bytes, however many they are. */
static MPI_Datatype commit_bytes(size_t len)
{
	MPI_Datatype parts[] = { MPI_DATATYPE_NULL, MPI_PACKED }, bytes;
	int counts[] = { (int)(len / MIB), (int)(len % MIB) };
	MPI_Aint places[] = { 0, (MPI_Aint)(len - len % MIB) };

	PMPI(Type_contiguous)(MIB, MPI_PACKED, &parts[0]);
	PMPI(Type_create_struct)(2, counts, places, parts, &bytes);
	PMPI(Type_free)(&parts[0]);
	PMPI(Type_commit)(&bytes);
	return bytes;
}

/* A message to oneself serves where MPI_Pack does not: past 2 GiB, and MPICH's at MPI_BOTTOM. */
static int mail(MPI_Datatype type, void *buf, int count, char *packed, size_t len, bool packing)
{
	static atomic_uint letters;
	/* Threads need tags of their own; any host has this many. */
	int tag = (int)(atomic_fetch_add_explicit(&letters, 1, memory_order_relaxed) % 32767);
	MPI_Datatype bytes = commit_bytes(len);
	int ret = packing ? PMPI(Sendrecv)(buf, count, type, 0, tag, packed, 1, bytes, 0, tag,
					   shunt_mpi_job.quiet, MPI_STATUS_IGNORE)
			  : PMPI(Sendrecv)(packed, 1, bytes, 0, tag, buf, count, type, 0, tag,
					   shunt_mpi_job.quiet, MPI_STATUS_IGNORE);

	PMPI(Type_free)(&bytes);
	return ret;
}

int shunt_mpi_convey(const struct shunt_mpi_type *type, uintptr_t buf, size_t count, char *packed,
		     bool packing)
{
	MPI_Datatype handle = (MPI_Datatype)type->handle;
	int ret = MPI_SUCCESS;

	while (!ret && count && type->size) {
		int now = (int)MIN(count, MAX(INT_MAX / type->size, 1)), position = 0;
		size_t len = (size_t)now * type->size;

		if (len > INT_MAX || !buf)
			ret = mail(handle, (void *)buf, now, packed, len, packing);
		else if (packing)
			ret = PMPI(Pack)((void *)buf, now, handle, packed, (int)len, &position,
					 shunt_mpi_job.quiet);
		else
			ret = PMPI(Unpack)(packed, (int)len, &position, (void *)buf, now, handle,
					   shunt_mpi_job.quiet);
		buf += now * type->extent;
		packed += len;
		count -= (size_t)now;
	}
	return ret;
}
