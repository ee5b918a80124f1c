// SPDX-License-Identifier: MIT
/* Runs the cases named on the command line, and prints the report that they expect. */
#include "harness.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>

int world_rank, world_size;

static atomic_int expected[CALLS][FATES];
static _Thread_local char trying[200];

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	{ "moves", test_moves },     { "buffers", test_buffers },
	{ "huge", test_huge },	     { "reductions", test_reductions },
	{ "lacking", test_lacking }, { "communicators", test_communicators },
	{ "churn", test_churn },     { "spawn", test_spawn },
	{ "threads", test_threads }, { "progress", test_progress },
	{ "memory", test_memory },   { "discard", test_discard },
	{ "errors", test_errors },   { "gpu", test_gpu },
	{ "ending", test_ending },   { "fatal", test_fatal },
};

#ifdef MPICH
/* Debian's MPICH has no setting to yield, and spins for a time slice when ranks share a core. */
unsigned int ucp_worker_progress(void *worker);

unsigned int ucp_worker_progress(void *worker)
{
	static _Thread_local unsigned int (*next)(void *worker);
	unsigned int events;

	if (!next)
		next = dlsym(RTLD_NEXT, __func__);
	CHECK(next);
	events = next(worker);
	if (!events)
		sched_yield();
	return events;
}
#endif

void expect(enum call call, enum fate fate)
{
	expected[call][fate]++;
}

void note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(trying, sizeof(trying), format, args);
	va_end(args);
}

void fail(const char *file, int line, const char *what)
{
	fprintf(stderr, "%s:%d: on rank %d, not true: %s [%s]\n", file, line, world_rank, what,
		trying);
	_Exit(1);
}

int pick(int bound, int key, int second, int third)
{
	uint64_t mixed = ((uint64_t)key << 40) + ((uint64_t)second << 20) + (uint64_t)third + 1;

	for (int round = 0; round < 3; round++)
		mixed = (mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
	return (int)((mixed >> 32) % (uint64_t)bound);
}

void check_sum(MPI_Comm comm, enum fate fate)
{
	int sum = -1, wanted;

	expect(ALLREDUCE, fate);
	OK(MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, comm));
	OK(PMPI_Allreduce(&world_rank, &wanted, 1, MPI_INT, MPI_SUM, comm));
	CHECK(sum == wanted);
}

static void print_expected(const char *name, const int *sums)
{
	static const char *const reasons[FATES] = {
		NULL,	      "communicator", "new communicator", "type or operator",
		"GPU memory", "arguments"
	};
	const char *separator = " (";
	int left = 0;

	for (int fate = COMMUNICATOR; fate < FATES; fate++)
		left += sums[fate];
	if (!left && !sums[TAKEN])
		return;
	printf("expect: MPI_%s taken %d, left %d", name, sums[TAKEN], left);
	for (int fate = COMMUNICATOR; fate < FATES; fate++) {
		if (sums[fate]) {
			printf("%s%s %d", separator, reasons[fate], sums[fate]);
			separator = ", ";
		}
	}
	puts(left ? ")" : "");
}

static void print_expectations(void)
{
	static const char *const names[CALLS] = { "Barrier",
						  "Bcast",
						  "Gather",
						  "Gatherv",
						  "Scatter",
						  "Scatterv",
						  "Allgather",
						  "Allgatherv",
						  "Alltoall",
						  "Alltoallv",
						  "Reduce",
						  "Allreduce",
						  "Reduce_scatter_block",
						  "Reduce_scatter",
						  "Scan",
						  "Exscan",
						  "Alloc_mem" };
	int sums[CALLS][FATES];

	PMPI_Reduce((void *)expected, sums, CALLS * FATES, MPI_INT, MPI_SUM, 0, WORLD);
	for (int call = 0; !world_rank && call < CALLS; call++)
		print_expected(names[call], sums[call]);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	int level;

	if (argc > 1 && strcmp(argv[1], "threads") == 0) {
		MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
		CHECK(level == MPI_THREAD_MULTIPLE);
	} else {
		MPI_Init(&argc, &argv);
	}
	MPI_Comm_rank(WORLD, &world_rank);
	MPI_Comm_size(WORLD, &world_size);
	for (int arg = 1; arg < argc; arg++) {
		size_t i = 0;

		note("%s", argv[arg]);
		while (i < ARRAY_SIZE(cases) && strcmp(cases[i].name, argv[arg]) != 0)
			i++;
		CHECK(i < ARRAY_SIZE(cases));
		cases[i].run();
	}
	print_expectations();
	return MPI_Finalize();
}
