// SPDX-License-Identifier: MIT
/* Communicators of every sort, in their thousands, and in several threads. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "harness.h"

/* As Documentation/mpi.md has them. */
#define PROMPT_COMMUNICATORS 256
#define PATIENCE 32

#define THREADS 4

static void check_intercommunicator(MPI_Comm half)
{
	MPI_Comm inter, merged;

	MPI_Intercomm_create(half, 0, WORLD, 1 - world_rank % 2, 0, &inter);
	check_sum(inter, COMMUNICATOR);
	expect(BARRIER, COMMUNICATOR);
	MPI_Barrier(inter);
	MPI_Intercomm_merge(inter, world_rank % 2 == 0, &merged);
	check_sum(merged, TAKEN);
	MPI_Comm_free(&merged);
	MPI_Comm_free(&inter);
}

/* No MPI makes MPI_Comm_free wait, and programs have come to rely on that. */
static void check_free_is_local(void)
{
	MPI_Comm copies[2];

	for (int i = 0; i < 2; i++) {
		MPI_Comm_dup(WORLD, &copies[i]);
		check_sum(copies[i], TAKEN);
	}
	if (world_rank)
		MPI_Recv(NULL, 0, MPI_INT, world_rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Comm_free(&copies[world_rank % 2]);
	MPI_Comm_free(&copies[1 - world_rank % 2]);
	if (world_rank + 1 < world_size)
		MPI_Send(NULL, 0, MPI_INT, world_rank + 1, 0, WORLD);
}

void test_communicators(void)
{
	MPI_Comm half, copy, kept;

	check_sum(MPI_COMM_SELF, TAKEN);
	MPI_Comm_split(WORLD, world_rank % 2, world_rank, &half);
	check_sum(half, TAKEN);
	MPI_Comm_dup(half, &copy);
	if (world_size > 1)
		check_intercommunicator(half);
	MPI_Comm_free(&half);
	check_sum(copy, TAKEN);
	MPI_Comm_free(&copy);
	/* One handle after another, with other members each time. */
	for (int round = 0; round < 20; round++) {
		MPI_Comm_split(WORLD, pick(2, round, world_rank, 0), pick(9, round, world_rank, 1),
			       &half);
		check_sum(half, TAKEN);
		check_sum(half, TAKEN);
		MPI_Comm_free(&half);
	}
	check_free_is_local();
	/* This one is never freed. */
	MPI_Comm_dup(WORLD, &kept);
	check_sum(kept, TAKEN);
}

static long resident_kib(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];

	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtol(strchr(line, ' '), NULL, 10) * (getpagesize() / 1024);
}

static void use_and_free(int calls)
{
	MPI_Comm copy;

	MPI_Comm_dup(WORLD, &copy);
	for (int call = 0; call < calls; call++)
		check_sum(copy, call >= PATIENCE ? TAKEN : YOUNG);
	MPI_Comm_free(&copy);
}

/* It has to be the first to use communicators. MPI_COMM_WORLD and MPI_COMM_SELF count. */
void test_churn(void)
{
	MPI_Comm alive[PROMPT_COMMUNICATORS - 2];
	long before = 0;

	for (size_t i = 0; i < ARRAY_SIZE(alive); i++) {
		use_and_free(0);
		MPI_Comm_dup(WORLD, &alive[i]);
		check_sum(alive[i], TAKEN);
	}
	for (size_t i = 0; i < ARRAY_SIZE(alive); i++) {
		check_sum(alive[i], TAKEN);
		MPI_Comm_free(&alive[i]);
	}
	/* More teams than were alive above, so that a leak of theirs has to take new memory. */
	for (int round = 0; round < 5000; round++) {
		before = round == 1000 ? resident_kib() : before;
		use_and_free(round % 2 ? 1 : PATIENCE + 2);
	}
#ifndef __SANITIZE_ADDRESS__
	CHECK(resident_kib() - before < 2048);
#endif
}

/* The child is a job of its own, with its own report. */
void test_spawn(void)
{
	char path[4096] = "", name[] = "spawn";
	MPI_Comm inter, merged;

	MPI_Comm_get_parent(&inter);
	if (inter == MPI_COMM_NULL) {
		CHECK(readlink("/proc/self/exe", path, sizeof(path) - 1) > 0);
		MPI_Comm_spawn(path, (char *[]){ name, NULL }, 1, MPI_INFO_NULL, 0, WORLD, &inter,
			       MPI_ERRCODES_IGNORE);
	}
	MPI_Intercomm_merge(inter, !path[0], &merged);
	check_sum(merged, COMMUNICATOR);
	check_sum(WORLD, TAKEN);
	MPI_Comm_free(&merged);
	MPI_Comm_disconnect(&inter);
}

/* All threads make teams of the same members at once, and share one new datatype. */
static MPI_Datatype shared_type;

static void *work(void *arg)
{
	MPI_Comm parent = *(MPI_Comm *)arg, copy;
	int own = MPI_Comm_c2f(parent);

	PMPI_Bcast(&own, 1, MPI_INT, 0, parent);
	for (int round = 0; round < 10; round++) {
		MPI_Comm_dup(parent, &copy);
		for (int call = 0; call < 20; call++) {
			int root = call % world_size, words[2] = { 0 };
			void *block;

			if (world_rank == root)
				words[1] = own + call;
			expect(BCAST, TAKEN);
			MPI_Bcast(words, 1, shared_type, root, copy);
			CHECK(words[1] == own + call);
			expect(ALLOC_MEM, TAKEN);
			MPI_Alloc_mem(100, MPI_INFO_NULL, (void *)&block);
			MPI_Free_mem(block);
		}
		MPI_Comm_free(&copy);
	}
	return NULL;
}

void test_threads(void)
{
	pthread_t threads[THREADS];
	MPI_Comm parents[THREADS];

	MPI_Type_contiguous(2, MPI_INT, &shared_type);
	MPI_Type_commit(&shared_type);
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_dup(WORLD, &parents[i]);
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, work, &parents[i]) == 0);
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		MPI_Comm_free(&parents[i]);
	}
	MPI_Type_free(&shared_type);
}
