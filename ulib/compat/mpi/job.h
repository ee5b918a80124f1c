/* SPDX-License-Identifier: MIT */
/* What lasts from MPI_Init to MPI_Finalize: the context, and the count of calls. */
#ifndef SHUNT_MPI_JOB_H
#define SHUNT_MPI_JOB_H

#include <shunt.h>

#include "host.h"

/* Only MPI_Init and MPI_Finalize write it, so other threads need no lock. */
extern struct shunt_mpi_job {
	struct shunt *ctx;
	/* These three are the same on all ranks. */
	bool running;
	bool reporting;
	bool gpus;
	/* A private copy of MPI_COMM_SELF, on which errors are returned. */
	MPI_Comm quiet;
} shunt_mpi_job;

/* How often the calling thread's current call has been idle. */
extern _Thread_local unsigned int shunt_mpi_idleness __attribute__((tls_model("initial-exec")));

/* Why a call is left to the host. Negative, so that they can stand in for MPI's error codes. */
enum shunt_mpi_reason {
	LEFT_ARGUMENTS = -5,
	LEFT_GPU,
	LEFT_OPERATOR,
	LEFT_YOUNG,
	LEFT_COMMUNICATOR,
};

/* The report's rows are the kinds of collective, and then this. */
#define SHUNT_MPI_ALLOC_MEM (SHUNT_EXSCAN + 1)

/* report.c. `outcome` is a reason, or else the call was taken. */
void shunt_mpi_count(int row, int outcome);
const char *shunt_mpi_name(int row);
bool shunt_mpi_report_wanted(void);
/* Collective over MPI_COMM_WORLD. */
void shunt_mpi_report(void);

static always_inline int shunt_mpi_counted(int row, int outcome)
{
	if (unlikely(shunt_mpi_job.reporting))
		shunt_mpi_count(row, outcome);
	return outcome;
}

/* Replaces each value by the greatest among the ranks of `comm`, through the host. */
static inline int shunt_mpi_agree(MPI_Comm comm, int *values, int count)
{
	return PMPI(Allreduce)(MPI_IN_PLACE, values, count, MPI_INT, MPI_MAX, comm);
}

/* memory.c: whether the program holds memory of ours. */
bool shunt_mpi_memory_is_held(void);

ENTRY(Init, int *argc, char ***argv);
ENTRY(Init_thread, int *argc, char ***argv, int required, int *provided);
ENTRY(Alloc_mem, MPI_Aint size, any_handle info, void *result);
ENTRY(Free_mem, void *base);

#endif
