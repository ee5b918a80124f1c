// SPDX-License-Identifier: MIT
/* Starts Shunt after the host has started, and ends it as the host ends. */
#include "job.h"

#include <stdio.h>

#include "communicator.h"

/* Asking the host to progress takes long enough to slow a short wait, so those go without. */
#define IDLE_CALLS_UNDISTURBED 32

struct shunt_mpi_job shunt_mpi_job;
_Thread_local unsigned int shunt_mpi_idleness;

/* A copy of MPI_COMM_WORLD without messages. To probe one of a single rank would not move MPICH. */
static MPI_Comm silent;

struct start {
	int rank;
	int ranks;
	/* The lowest rank on which Shunt is known to have failed, or `ranks`. */
	int failed;
};

/*
 * Every rank comes here before each step that needs all of them, and once when its
 * shunt_init() has returned. So a rank that fails early meets the others' next step.
 */
static bool all_are_well(struct start *start, bool failed)
{
	int lowest = failed ? -start->rank : -start->ranks;

	if (start->failed == start->ranks && !shunt_mpi_agree(MPI_COMM_WORLD, &lowest, 1))
		start->failed = -lowest;
	return start->failed == start->ranks;
}

static int allgather(const void *mine, void *all, size_t len, void *start)
{
	if (!all_are_well(start, false))
		return -ECANCELED;
	return PMPI(Allgather)(mine, (int)len, MPI_BYTE, all, (int)len, MPI_BYTE, MPI_COMM_WORLD);
}

/*
 * The rank that we wait for may itself be waiting for a message of ours that only
 * the host can move. No descriptor would tell us so, and therefore we stay awake.
 */
static int keep_host_moving(void *arg)
{
	int found;

	if (shunt_mpi_idleness < IDLE_CALLS_UNDISTURBED)
		shunt_mpi_idleness++;
	else
		PMPI(Iprobe)(MPI_ANY_SOURCE, 0, silent, &found, MPI_STATUS_IGNORE);
	return 1;
}

/* MPI_Finalize deletes MPI_COMM_SELF's attributes first, and this oldest one last. */
static int stop(MPI_Comm self, int key, void *value, void *arg)
{
	struct shunt_mpi_job *job = &shunt_mpi_job;
	int held = shunt_mpi_memory_is_held();

	job->running = false;
	shunt_mpi_communicators_close();
	/* Memory that has not been freed stays usable, as an MPI's own does; so does its context.
	 */
	shunt_mpi_agree(MPI_COMM_WORLD, &held, 1);
	if (job->reporting)
		shunt_mpi_report();
	if (!held) {
		shunt_finalize(job->ctx);
		job->ctx = NULL;
	}
	PMPI(Comm_free)(&silent);
	return PMPI(Comm_free)(&job->quiet);
}

static bool open_context(struct shunt_mpi_job *job)
{
	struct start start;
	struct shunt_config config = { .size = sizeof(config),
				       .allgather = allgather,
				       .idle = keep_host_moving,
				       .arg = &start };

	PMPI(Comm_rank)(MPI_COMM_WORLD, &config.rank);
	PMPI(Comm_size)(MPI_COMM_WORLD, &config.ranks);
	start = (struct start){ config.rank, config.ranks, config.ranks };
	if (all_are_well(&start, shunt_init(&config, &job->ctx) || shunt_mpi_operators_open()))
		return true;
	if (start.failed == start.rank)
		fprintf(stderr,
			"shunt: every call is left to MPI, because Shunt cannot start on rank %d: %s\n",
			start.rank, shunt_last_error());
	if (job->ctx)
		shunt_finalize(job->ctx);
	job->ctx = NULL;
	return false;
}

/* Until MPI_Init returns, the host's errors are fatal, so there are none to handle. */
static void start_job(struct shunt_mpi_job *job)
{
	int any[2], key;

	PMPI(Comm_dup)(MPI_COMM_WORLD, &silent);
	if (!open_context(job)) {
		PMPI(Comm_free)(&silent);
		return;
	}
	PMPI(Comm_dup)(MPI_COMM_SELF, &job->quiet);
	PMPI(Comm_set_errhandler)(job->quiet, MPI_ERRORS_RETURN);
	any[0] = shunt_mpi_report_wanted();
	any[1] = shunt_mpi_host_has_gpus();
	shunt_mpi_agree(MPI_COMM_WORLD, any, 2);
	job->reporting = any[0];
	job->gpus = any[1];
	job->running = true;
	shunt_mpi_types_open();
	shunt_mpi_communicators_open();
	PMPI(Comm_create_keyval)(shunt_mpi_never_copy, stop, &key, NULL);
	PMPI(Comm_set_attr)(MPI_COMM_SELF, key, NULL);
}

static int follow_host(int ret)
{
	if (ret == MPI_SUCCESS && shunt_mpi_host_fits())
		start_job(&shunt_mpi_job);
	return ret;
}

int shunt_mpi_Init(int *argc, char ***argv)
{
	return follow_host(PASS(Init, argc, argv));
}

int shunt_mpi_Init_thread(int *argc, char ***argv, int required, int *provided)
{
	return follow_host(PASS(Init_thread, argc, argv, required, provided));
}
