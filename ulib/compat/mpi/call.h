/* SPDX-License-Identifier: MIT */
/*
 * Turns an MPI collective into Shunt's. The steps are inline, so that each entry
 * point keeps just those of its own kind; call.c uses the same steps for the rest.
 *
 * All members must take a call, or all leave it. So the decision rests only on what
 * MPI makes the same everywhere: the communicator, and a reduction's type and
 * operator. Any layout of data is taken, and memory on a GPU is put to a vote.
 */
#ifndef SHUNT_MPI_CALL_H
#define SHUNT_MPI_CALL_H

#include "communicator.h"

#define KIND(name) (1U << SHUNT_##name)
#define GATHERS (KIND(GATHER) | KIND(GATHERV) | KIND(ALLGATHER) | KIND(ALLGATHERV))
#define SCATTERS (KIND(SCATTER) | KIND(SCATTERV))
#define EXCHANGES (KIND(ALLTOALL) | KIND(ALLTOALLV))
#define REDUCE_SCATTERS (KIND(REDUCE_SCATTER) | KIND(REDUCE_SCATTERV))
#define REDUCTIONS (KIND(REDUCE) | KIND(ALLREDUCE) | REDUCE_SCATTERS | KIND(SCAN) | KIND(EXSCAN))
#define TO_ROOT (KIND(GATHER) | KIND(GATHERV) | KIND(REDUCE))
#define FROM_ROOT (KIND(BCAST) | SCATTERS)
#define SENDS_LISTED (KIND(SCATTERV) | KIND(ALLTOALLV) | KIND(REDUCE_SCATTERV))
#define RECEIVES_LISTED (KIND(GATHERV) | KIND(ALLGATHERV) | KIND(ALLTOALLV))

/* One buffer's arguments: a count for every block, or the arrays. */
struct shunt_mpi_side {
	const void *buf;
	MPI_Datatype type;
	MPI_Count count;
	const void *counts;
	const void *displacements;
};

struct shunt_mpi_buffer {
	struct shunt_mpi_side given;
	/* 0 if this rank does not use the buffer; its arguments may then be anything. */
	int blocks;
	bool listed;
	const struct shunt_mpi_type *type;
	size_t elements;
	/* As Shunt takes them: in bytes, or in a reduction's scalars. `base` is NULL if empty. */
	char *base;
	size_t len;
	size_t *lens;
	size_t *offsets;
};

/* An entry point zeroes it, and fills in the arguments: those down to `large`, and each `given`. */
struct shunt_mpi_work {
	enum shunt_kind kind;
	MPI_Op op;
	int root;
	MPI_Comm comm;
	/* Whether the arrays hold MPI_Count and MPI_Aint, and not int. */
	bool large;
	struct shunt_mpi_communicator *communicator;
	struct shunt_mpi_reduction reduction;
	/* One buffer, that of all the blocks, serves as both. Never set for a reduction. */
	bool in_place;
	struct shunt_mpi_buffer src;
	struct shunt_mpi_buffer dst;
};

/* call.c. Both give an MPI error code, and the first may give a reason to leave the call. */
int shunt_mpi_take_slowly(struct shunt_mpi_work work);
__attribute__((cold)) int shunt_mpi_fail(enum shunt_kind kind, MPI_Comm comm, int error);

static always_inline bool work_is(const struct shunt_mpi_work *work, unsigned int kinds)
{
	return kinds >> work->kind & 1;
}

static always_inline MPI_Count entry_of(const struct shunt_mpi_work *work, const void *array,
					int index)
{
	_Static_assert(sizeof(MPI_Count) == sizeof(MPI_Aint), "large arrays are read alike");
	return work->large ? ((const MPI_Count *)array)[index] : ((const int *)array)[index];
}

static always_inline bool find_reduction(struct shunt_mpi_work *work)
{
	if (!work_is(work, REDUCTIONS))
		return true;
	work->reduction = shunt_mpi_reduction_of(work->src.given.type, work->op);
	return work->reduction.scale;
}

/* MPI_IN_PLACE stands for the buffer of one block, on a rank that has both. */
static always_inline bool settle_in_place(struct shunt_mpi_work *work,
					  struct shunt_mpi_buffer *part,
					  const struct shunt_mpi_buffer *whole)
{
	if (whole->blocks && unlikely(whole->given.buf == MPI_IN_PLACE))
		return false;
	if (!part->blocks || part->given.buf != MPI_IN_PLACE)
		return true;
	if (work_is(work, REDUCTIONS)) {
		part->given.buf = whole->given.buf;
	} else {
		work->in_place = true;
		part->blocks = 0;
	}
	return whole->blocks;
}

/* Finds which buffers this rank uses, and their shapes. False if the arguments are wrong. */
static always_inline bool assign_buffers(struct shunt_mpi_work *work)
{
	struct shunt_mpi_communicator *communicator = work->communicator;
	struct shunt_mpi_buffer *src = &work->src, *dst = &work->dst;
	int size = communicator->size, rank = communicator->rank;
	bool is_root = rank == work->root;

	if (work_is(work, TO_ROOT | FROM_ROOT) &&
	    unlikely((unsigned int)work->root >= (unsigned int)size))
		return false;
	src->listed = work_is(work, SENDS_LISTED);
	dst->listed = work_is(work, RECEIVES_LISTED);
	if (work->kind != SHUNT_BARRIER && (is_root || !work_is(work, FROM_ROOT)))
		src->blocks = work_is(work, SCATTERS | EXCHANGES | REDUCE_SCATTERS) ? size : 1;
	if (work->kind != SHUNT_BARRIER &&
	    !(is_root ? work->kind == SHUNT_BCAST : work_is(work, TO_ROOT)))
		dst->blocks = work_is(work, GATHERS | EXCHANGES) ? size : 1;
	if (work->kind == SHUNT_REDUCE_SCATTERV && src->given.counts)
		dst->given.count = entry_of(work, src->given.counts, rank);
	if (!(work_is(work, SCATTERS) ? settle_in_place(work, dst, src)
				      : settle_in_place(work, src, dst)))
		return false;
	if (work->kind == SHUNT_EXSCAN && !rank)
		dst->blocks = 0;
	return true;
}

/* Shunt's offsets cannot be negative, so they count from `*first`, the lowest block with data. */
static always_inline bool measure_list(const struct shunt_mpi_work *work,
				       struct shunt_mpi_buffer *buffer, size_t unit,
				       MPI_Count *first)
{
	const void *displacements = buffer->given.displacements;
	bool placed = work->kind != SHUNT_REDUCE_SCATTERV;

	if (unlikely(!buffer->given.counts || (placed && !displacements)))
		return false;
	for (int i = 0; i < buffer->blocks; i++) {
		MPI_Count count = entry_of(work, buffer->given.counts, i);

		if (placed && count)
			*first = buffer->elements ? MIN(*first, entry_of(work, displacements, i))
						  : entry_of(work, displacements, i);
		if (unlikely(count < 0 || __builtin_add_overflow(buffer->elements, (size_t)count,
								 &buffer->elements)))
			return false;
		buffer->lens[i] = (size_t)count * unit;
	}
	for (int i = 0; placed && i < buffer->blocks; i++)
		buffer->offsets[i] =
			buffer->lens[i] ? ((size_t)entry_of(work, displacements, i) - *first) * unit
					: 0;
	return true;
}

/* Describes the buffer as if its type were dense. False if the arguments are wrong. */
static always_inline bool measure_buffer(const struct shunt_mpi_work *work,
					 struct shunt_mpi_buffer *buffer,
					 const struct shunt_mpi_type *type)
{
	size_t unit = work_is(work, REDUCTIONS) ? work->reduction.scale : type->size;
	size_t size = (size_t)work->communicator->size, bytes;
	MPI_Count first = 0;

	buffer->type = type;
	if (buffer->listed) {
		buffer->lens = work->communicator->arrays + (buffer == &work->src ? 0 : 2 * size);
		buffer->offsets = buffer->lens + size;
		if (!measure_list(work, buffer, unit, &first))
			return false;
		buffer->len = buffer->lens[work->communicator->rank];
	} else {
		if (unlikely(buffer->given.count < 0 ||
			     __builtin_mul_overflow((size_t)buffer->given.count,
						    (size_t)buffer->blocks, &buffer->elements)))
			return false;
		buffer->len = (size_t)buffer->given.count * unit;
	}
	if (likely(buffer->elements))
		buffer->base = (char *)((uintptr_t)buffer->given.buf + type->start +
					(uintptr_t)first * type->extent);
	return !__builtin_mul_overflow(buffer->elements, type->size, &bytes);
}

/* Whether Shunt can use the buffer where it lies. */
static always_inline bool is_direct(const struct shunt_mpi_buffer *buffer)
{
	return !buffer->elements || likely(buffer->type->dense) ||
	       (buffer->elements == 1 && buffer->type->solid);
}

/* To Shunt one address means "in place", which a program need not mean by it. */
static always_inline bool addresses_clash(const struct shunt_mpi_work *work)
{
	return !work_is(work, REDUCTIONS) && work->src.base && work->src.base == work->dst.base;
}

/* A rank sends itself a block too, and Shunt takes only one of its two lengths. */
static always_inline bool own_lengths_differ(const struct shunt_mpi_work *work)
{
	return !work_is(work, REDUCTIONS) && work->src.blocks && work->dst.blocks &&
	       work->src.len != work->dst.len;
}

static always_inline int reduce(const struct shunt_mpi_work *work, struct shunt_team *team)
{
	enum shunt_type type = work->reduction.type;
	enum shunt_op op = work->reduction.op;
	char *src = work->src.base, *dst = work->dst.base;
	size_t count = work->src.len;

	switch (work->kind) {
	case SHUNT_REDUCE:
		return shunt_reduce(team, src, dst, count, type, op, work->root, NULL);
	case SHUNT_ALLREDUCE:
		return shunt_allreduce(team, src, dst, count, type, op, NULL);
	case SHUNT_REDUCE_SCATTER:
		return shunt_reduce_scatter(team, src, dst, count, type, op, NULL);
	case SHUNT_REDUCE_SCATTERV:
		return shunt_reduce_scatterv(team, src, dst, work->src.lens, type, op, NULL);
	case SHUNT_SCAN:
		return shunt_scan(team, src, dst, count, type, op, NULL);
	default:
		return shunt_exscan(team, src, dst, count, type, op, NULL);
	}
}

/* Returns Shunt's result. */
static always_inline int run(const struct shunt_mpi_work *work)
{
	const struct shunt_mpi_buffer *from = &work->src, *to = &work->dst;
	struct shunt_team *team = work->communicator->team;
	char *used = from->blocks ? from->base : to->base;
	char *src = work->in_place ? used : from->base, *dst = work->in_place ? used : to->base;
	size_t len = from->blocks ? from->len : to->len;
	int root = work->root;

	shunt_mpi_idleness = 0;
	switch (work->kind) {
	case SHUNT_BARRIER:
		return shunt_barrier(team, NULL);
	case SHUNT_BCAST:
		return shunt_bcast(team, used, len, root, NULL);
	case SHUNT_GATHER:
		return shunt_gather(team, src, dst, len, root, NULL);
	case SHUNT_GATHERV:
		return shunt_gatherv(team, src, len, dst, to->lens, to->offsets, root, NULL);
	case SHUNT_SCATTER:
		return shunt_scatter(team, src, dst, len, root, NULL);
	case SHUNT_SCATTERV:
		return shunt_scatterv(team, src, from->lens, from->offsets, dst, len, root, NULL);
	case SHUNT_ALLGATHER:
		return shunt_allgather(team, src, dst, len, NULL);
	case SHUNT_ALLGATHERV:
		return shunt_allgatherv(team, src, dst, to->lens, to->offsets, NULL);
	case SHUNT_ALLTOALL:
		return shunt_alltoall(team, src, dst, len, NULL);
	case SHUNT_ALLTOALLV:
		return shunt_alltoallv(team, src, from->blocks ? from->lens : to->lens,
				       from->blocks ? from->offsets : to->offsets, dst, to->lens,
				       to->offsets, NULL);
	default:
		return reduce(work, team);
	}
}

static always_inline bool is_ready(const struct shunt_mpi_work *work,
				   struct shunt_mpi_buffer *buffer)
{
	return !buffer->blocks ||
	       (measure_buffer(work, buffer, shunt_mpi_predefined(buffer->given.type)) &&
		is_direct(buffer));
}

/* Whether the call can go straight to shunt_mpi_take_quickly(). If not, `work` is spoiled. */
static always_inline bool shunt_mpi_is_plain(struct shunt_mpi_work *work)
{
	work->communicator = shunt_mpi_communicator_quickly(work->comm);
	return work->communicator && find_reduction(work) && assign_buffers(work) &&
	       is_ready(work, &work->src) && is_ready(work, &work->dst) && !addresses_clash(work) &&
	       !own_lengths_differ(work);
}

/* Gives an MPI error code. */
static always_inline int shunt_mpi_take_quickly(const struct shunt_mpi_work *work)
{
	int error;

	shunt_mpi_counted(work->kind, MPI_SUCCESS);
	error = run(work);
	return unlikely(error) ? shunt_mpi_fail(work->kind, work->comm, error) : MPI_SUCCESS;
}

#endif
