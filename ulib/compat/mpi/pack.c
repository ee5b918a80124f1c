// SPDX-License-Identifier: MIT
/* Copies data between a datatype's layout and plain bytes. */
#include <limits.h>
#include <string.h>

#include "types.h"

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

static int ask_host(const struct shunt_mpi_type *type, uintptr_t buf, size_t count, char *packed,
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

/* Hosts are many times slower at this, which MPI_MINLOC's padded pairs need. */
static void copy_runs(char *to, ptrdiff_t to_step, const char *from, ptrdiff_t from_step,
		      size_t count, size_t size)
{
	for (; count; count--, to += to_step, from += from_step) {
		if (size == sizeof(double) + sizeof(int))
			memcpy(to, from, sizeof(double) + sizeof(int));
		else
			memcpy(to, from, size);
	}
}

int shunt_mpi_convey(const struct shunt_mpi_type *type, uintptr_t buf, size_t count, char *packed,
		     bool packing)
{
	char *data = (char *)(buf + type->start);

	if (!type->solid)
		return ask_host(type, buf, count, packed, packing);
	if (packing)
		copy_runs(packed, (ptrdiff_t)type->size, data, type->extent, count, type->size);
	else
		copy_runs(data, type->extent, packed, (ptrdiff_t)type->size, count, type->size);
	return MPI_SUCCESS;
}
