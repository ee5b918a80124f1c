// SPDX-License-Identifier: MIT
/* Counts the calls that are taken and left, for the setting mpi_report. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "job.h"

#define ROWS (SHUNT_MPI_ALLOC_MEM + 1)
/* Column 0 counts the calls taken, and the others a negated reason. */
#define COLUMNS (1 - LEFT_ARGUMENTS)

static _Atomic uint64_t counts[ROWS][COLUMNS];

const char *shunt_mpi_name(int row)
{
	static const char *const names[ROWS] = {
		[SHUNT_BARRIER] = "MPI_Barrier",
		[SHUNT_BCAST] = "MPI_Bcast",
		[SHUNT_GATHER] = "MPI_Gather",
		[SHUNT_GATHERV] = "MPI_Gatherv",
		[SHUNT_SCATTER] = "MPI_Scatter",
		[SHUNT_SCATTERV] = "MPI_Scatterv",
		[SHUNT_ALLGATHER] = "MPI_Allgather",
		[SHUNT_ALLGATHERV] = "MPI_Allgatherv",
		[SHUNT_ALLTOALL] = "MPI_Alltoall",
		[SHUNT_ALLTOALLV] = "MPI_Alltoallv",
		[SHUNT_REDUCE] = "MPI_Reduce",
		[SHUNT_ALLREDUCE] = "MPI_Allreduce",
		[SHUNT_REDUCE_SCATTER] = "MPI_Reduce_scatter_block",
		[SHUNT_REDUCE_SCATTERV] = "MPI_Reduce_scatter",
		[SHUNT_SCAN] = "MPI_Scan",
		[SHUNT_EXSCAN] = "MPI_Exscan",
		[SHUNT_MPI_ALLOC_MEM] = "MPI_Alloc_mem",
	};

	return names[row];
}

void shunt_mpi_count(int row, int outcome)
{
	atomic_fetch_add_explicit(&counts[row][MAX(-outcome, 0)], 1, memory_order_relaxed);
}

static void read_setting(const struct shunt_fact *fact, void *wanted)
{
	if (strcmp(fact->name, "mpi_report") == 0)
		*(bool *)wanted = strcmp(fact->value, "on") == 0;
}

bool shunt_mpi_report_wanted(void)
{
	bool wanted = false;

	shunt_inspect(shunt_mpi_job.ctx, SHUNT_SETTINGS, read_setting, &wanted);
	return wanted;
}

/* Each line is one write, since a launcher mixes the ranks' output. */
static void print_row(int row, const uint64_t *sums)
{
	static const char *const reasons[COLUMNS] = {
		[-LEFT_COMMUNICATOR] = "communicator", [-LEFT_YOUNG] = "new communicator",
		[-LEFT_OPERATOR] = "type or operator", [-LEFT_GPU] = "GPU memory",
		[-LEFT_ARGUMENTS] = "arguments",
	};
	char why[COLUMNS * 48] = "";
	uint64_t left = 0;
	size_t len = 0;

	for (int column = 1; column < COLUMNS; column++) {
		if (sums[column])
			len += snprintf(why + len, sizeof(why) - len, "%s%s %" PRIu64,
					left ? ", " : " (", reasons[column], sums[column]);
		left += sums[column];
	}
	if (sums[0] || left)
		fprintf(stderr, "shunt: %-24s taken %" PRIu64 ", left %" PRIu64 "%s%s\n",
			shunt_mpi_name(row), sums[0], left, why, left ? ")" : "");
}

void shunt_mpi_report(void)
{
	struct shunt_team *world = shunt_world(shunt_mpi_job.ctx);
	uint64_t sums[ROWS][COLUMNS];

	if (PMPI(Reduce)((void *)counts, sums, ROWS * COLUMNS, MPI_UINT64_T, MPI_SUM, 0,
			 MPI_COMM_WORLD) ||
	    shunt_rank(world))
		return;
	fprintf(stderr, "shunt: calls taken by Shunt and left to MPI, summed over all ranks (%d)\n",
		shunt_size(world));
	for (int row = 0; row < ROWS; row++)
		print_row(row, sums[row]);
}
