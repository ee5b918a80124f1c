/* SPDX-License-Identifier: MIT */
/*
 * An MPI program that knows nothing of Shunt. It prints the report that it expects
 * from the setting mpi_report, and tests/mpi/run compares the two. The host's own
 * PMPI_ calls serve as the reference, and for the tests' own needs.
 */
#ifndef SHUNT_TESTS_MPI_HARNESS_H
#define SHUNT_TESTS_MPI_HARNESS_H

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define WORLD MPI_COMM_WORLD

extern int world_rank, world_size;

enum call {
	BARRIER,
	BCAST,
	GATHER,
	GATHERV,
	SCATTER,
	SCATTERV,
	ALLGATHER,
	ALLGATHERV,
	ALLTOALL,
	ALLTOALLV,
	REDUCE,
	ALLREDUCE,
	REDUCE_SCATTER_BLOCK,
	REDUCE_SCATTER,
	SCAN,
	EXSCAN,
	ALLOC_MEM,
	CALLS,
};

enum fate {
	TAKEN,
	COMMUNICATOR,
	YOUNG,
	OPERATOR,
	GPU,
	ARGUMENTS,
	FATES
};

/* This rank makes one such call. */
void expect(enum call call, enum fate fate);

_Noreturn void fail(const char *file, int line, const char *what);

static inline void check(bool right, const char *file, int line, const char *what)
{
	if (!right)
		fail(file, line, what);
}

#define CHECK(condition) check(condition, __FILE__, __LINE__, #condition)
#define OK(call) CHECK((call) == MPI_SUCCESS)
/* Says what this thread is trying, for the report of a failure. */
printf_like(1, 2) void note(const char *format, ...);

/* A number below `bound` that depends on the three keys alone. */
int pick(int bound, int key, int second, int third);
/* Sums the world ranks of `comm` with MPI_Allreduce, and checks the sum. */
void check_sum(MPI_Comm comm, enum fate fate);

/* Calls the host's entry point if `host` is set, or else ours. */
#define EITHER(host, name, ...) \
	CHECK(((host) ? PMPI_##name : MPI_##name)(__VA_ARGS__) == MPI_SUCCESS)

/* moves.c */
void test_moves(void);
void test_buffers(void);
void test_huge(void);
/* reductions.c */
void test_reductions(void);
void test_lacking(void);
/* communicators.c */
void test_communicators(void);
void test_churn(void);
void test_spawn(void);
void test_threads(void);
/* guest.c */
void test_progress(void);
void test_memory(void);
void test_discard(void);
void test_errors(void);
void test_gpu(void);
void test_ending(void);
void test_fatal(void);

#endif
