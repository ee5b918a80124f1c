/* SPDX-License-Identifier: MIT */
/*
 * The collectives that move data, from which each language's entry points are made.
 *
 * A signature lists its parameters but the last, the communicator, as P(sort, name).
 * A language defines each sort's type and conversion. The rest of a row fills in
 * struct shunt_mpi_work.
 */
#ifndef SHUNT_MPI_SIGNATURES_H
#define SHUNT_MPI_SIGNATURES_H

#include "host.h"

#define ONE(P, side) P(BUFFER, side), P(COUNT, side##_count), P(TYPE, side##_type)
#define LIST(P, side) \
	P(BUFFER, side), P(COUNTS, side##_counts), P(PLACES, side##_places), P(TYPE, side##_type)
#define OPERANDS(P, sort) P(BUFFER, src), P(BUFFER, dst), P(sort, count), P(TYPE, type), P(OP, op)

#define ROOTED_ONE(P) ONE(P, dst), P(INT, root)
#define ONE_ONE(P) ONE(P, src), ONE(P, dst)
#define ONE_LIST(P) ONE(P, src), LIST(P, dst)
#define LIST_LIST(P) LIST(P, src), LIST(P, dst)
#define ROOTED_ONE_ONE(P) ONE_ONE(P), P(INT, root)
#define ROOTED_ONE_LIST(P) ONE_LIST(P), P(INT, root)
#define ROOTED_LIST_ONE(P) LIST(P, src), ONE(P, dst), P(INT, root)
#define REDUCING(P) OPERANDS(P, COUNT)
#define REDUCING_LIST(P) OPERANDS(P, COUNTS)
#define ROOTED_REDUCING(P) REDUCING(P), P(INT, root)

#define GIVEN(side, pointer, handle) \
	.side.given.buf = (pointer), .side.given.type = (MPI_Datatype)(handle)
#define AS_ONE(side) GIVEN(side, side, side##_type), .side.given.count = side##_count
#define AS_LIST(side)                                                       \
	GIVEN(side, side, side##_type), .side.given.counts = side##_counts, \
					.side.given.displacements = side##_places
#define AS_BOTH AS_ONE(dst), GIVEN(src, dst, dst_type), .src.given.count = dst_count
#define AS_OPERANDS(field)                                                      \
	GIVEN(src, src, type), GIVEN(dst, dst, type), .src.given.field = count, \
						      .dst.given.field = count, .op = (MPI_Op)op

/* X(name in C, in lower case, in upper case, Shunt's kind, signature, ...) */
#define SHUNT_MPI_COLLECTIVES(X)                                                                  \
	X(Bcast, bcast, BCAST, BCAST, ROOTED_ONE, AS_BOTH, .root = root)                          \
	X(Gather, gather, GATHER, GATHER, ROOTED_ONE_ONE, AS_ONE(src), AS_ONE(dst), .root = root) \
	X(Gatherv, gatherv, GATHERV, GATHERV, ROOTED_ONE_LIST, AS_ONE(src), AS_LIST(dst),         \
	  .root = root)                                                                           \
	X(Scatter, scatter, SCATTER, SCATTER, ROOTED_ONE_ONE, AS_ONE(src), AS_ONE(dst),           \
	  .root = root)                                                                           \
	X(Scatterv, scatterv, SCATTERV, SCATTERV, ROOTED_LIST_ONE, AS_LIST(src), AS_ONE(dst),     \
	  .root = root)                                                                           \
	X(Allgather, allgather, ALLGATHER, ALLGATHER, ONE_ONE, AS_ONE(src), AS_ONE(dst))          \
	X(Allgatherv, allgatherv, ALLGATHERV, ALLGATHERV, ONE_LIST, AS_ONE(src), AS_LIST(dst))    \
	X(Alltoall, alltoall, ALLTOALL, ALLTOALL, ONE_ONE, AS_ONE(src), AS_ONE(dst))              \
	X(Alltoallv, alltoallv, ALLTOALLV, ALLTOALLV, LIST_LIST, AS_LIST(src), AS_LIST(dst))      \
	X(Reduce, reduce, REDUCE, REDUCE, ROOTED_REDUCING, AS_OPERANDS(count), .root = root)      \
	X(Allreduce, allreduce, ALLREDUCE, ALLREDUCE, REDUCING, AS_OPERANDS(count))               \
	X(Reduce_scatter_block, reduce_scatter_block, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER,       \
	  REDUCING, AS_OPERANDS(count))                                                           \
	X(Reduce_scatter, reduce_scatter, REDUCE_SCATTER, REDUCE_SCATTERV, REDUCING_LIST,         \
	  AS_OPERANDS(counts))                                                                    \
	X(Scan, scan, SCAN, SCAN, REDUCING, AS_OPERANDS(count))                                   \
	X(Exscan, exscan, EXSCAN, EXSCAN, REDUCING, AS_OPERANDS(count))

#define ARGUMENT(sort, name) name
/* A list that something follows. */
#define WITH(...) __VA_ARGS__,

#define C_PARAMETER(sort, name) C_##sort name
#define C_BUFFER void *
#define C_COUNT int
#define C_COUNTS const int *
#define C_PLACES const int *
#define C_TYPE any_handle
#define C_OP any_handle
#define C_INT int

#define DECLARE(name, lower, upper, kind, signature, ...) \
	ENTRY(name, signature(C_PARAMETER), any_handle comm);
SHUNT_MPI_COLLECTIVES(DECLARE)
ENTRY(Barrier, any_handle comm);

#endif
