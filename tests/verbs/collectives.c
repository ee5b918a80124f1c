// SPDX-License-Identifier: MIT
/* Collectives over two RDMA rails a rank, by each algorithm. Four ranks, and rank 0 is the root. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tally.h"
#include "tests/collectives/force.h"

#define RANKS 4
#define ROUNDS 3
#define BLOCK (256 * KIB)
#define VECTOR (RANKS * BLOCK)
#define DIRECT RANKS

static const struct trial {
	const char *algorithm;
	enum shunt_kind kind;
	int radix;
	/* In blocks, over the job: what crosses the network, and the most copied within ranks. */
	int moved;
	int rearranged;
} trials[] = {
	{ "k-nomial tree", SHUNT_GATHER, DIRECT, 3, 1 },
	{ "k-nomial tree", SHUNT_GATHER, 2, 4, 2 },
	{ "k-nomial tree", SHUNT_SCATTER, DIRECT, 3, 1 },
	{ "k-nomial tree", SHUNT_SCATTER, 2, 4, 2 },
	{ "direct exchange", SHUNT_ALLTOALL, DIRECT, 12, 4 },
	{ "Bruck", SHUNT_ALLTOALL, 2, 16, 64 },
	{ "Bruck", SHUNT_ALLGATHER, DIRECT, 12, 4 },
	{ "Bruck", SHUNT_ALLGATHER, 2, 12, 4 },
	{ "k-nomial tree", SHUNT_BCAST, 2, 12, 0 },
	{ "scatter with allgather", SHUNT_BCAST, 2, 12, 0 },
	{ "recursive multiplying", SHUNT_ALLREDUCE, 2, 32, 0 },
	{ "reduce-scatter with allgather", SHUNT_ALLREDUCE, 2, 24, 0 },
};

/* What allreduce gave on one rail, for each round. */
static uint8_t *sums;

static uint64_t seed_of(int round, int rank, int block)
{
	return ((uint64_t)round * RANKS + rank) * RANKS + block;
}

/* Magnitudes differ widely, so the bits of a sum show the order of its operands. */
static void fill_numbers(float *numbers, uint64_t seed)
{
	for (size_t i = 0; i < VECTOR / sizeof(*numbers); i++) {
		uint64_t random = test_random(&seed);

		numbers[i] = (float)((int32_t)random >> (random >> 60));
	}
}

static void call(struct job *job, enum shunt_kind kind, int round, uint8_t *src, uint8_t *dst)
{
	memset(dst, 0, VECTOR);
	if (kind == SHUNT_ALLREDUCE) {
		fill_numbers((float *)src, seed_of(round, job->rank, 0));
		OK(shunt_allreduce(job->world, src, dst, VECTOR / sizeof(float), SHUNT_F32,
				   SHUNT_SUM, NULL));
		return;
	}
	for (int block = 0; block < RANKS; block++)
		test_fill((kind == SHUNT_BCAST ? dst : src) + block * BLOCK, BLOCK,
			  seed_of(round, job->rank, block));
	OK(call_directly(
		job->world,
		&(struct shunt_collective){ .kind = kind,
					    .src = src,
					    .dst = dst,
					    .count = kind == SHUNT_BCAST ? VECTOR : BLOCK },
		NULL));
}

static void check_result(struct job *job, enum shunt_kind kind, int round, const uint8_t *dst)
{
	if (kind == SHUNT_ALLREDUCE) {
		CHECK(!memcmp(dst, sums + round * VECTOR, VECTOR));
	} else if (kind == SHUNT_SCATTER) {
		CHECK_DATA(dst, BLOCK, seed_of(round, 0, job->rank));
	} else if (kind != SHUNT_GATHER || job->rank == 0) {
		for (int i = 0; i < RANKS; i++)
			CHECK_DATA(dst + i * BLOCK, BLOCK,
				   kind == SHUNT_BCAST
					   ? seed_of(round, 0, i)
					   : seed_of(round, i,
						     kind == SHUNT_ALLTOALL ? job->rank : 0));
	}
}

static const struct shunt_algorithm *algorithm_of(const struct trial *trial)
{
	for (const struct shunt_algorithm *found = shunt_algorithms; found->name; found++)
		if (shunt_kind_in(trial->kind, found->kinds) &&
		    !strcmp(found->name, trial->algorithm))
			return found;
	FAIL("there is no algorithm called %s", trial->algorithm);
}

static void run_trial(struct job *job, const struct trial *trial, uint8_t *src, uint8_t *dst)
{
	uint64_t unit = ROUNDS * BLOCK;
	struct tally tally;

	test_note("%s by %s, radix %d", shunt_kind_names[trial->kind], trial->algorithm,
		  trial->radix);
	if (job->rank == 0)
		printf("%s by %s, radix %d: ", shunt_kind_names[trial->kind], trial->algorithm,
		       trial->radix);
	force(job->world, algorithm_of(trial), trial->radix, SHUNT_LEVELS_ONE);
	tally_start(job, &tally);
	for (int round = 0; round < ROUNDS; round++) {
		call(job, trial->kind, round, src, dst);
		check_result(job, trial->kind, round, dst);
	}
	tally_stop(job, &tally);
	check_striped(job, &tally, trial->moved * unit);
	CHECK_AT_MOST(tally.rearranged, trial->rearranged * unit);
}

static void run_trials(struct job *job)
{
	struct memory memory = test_memory(job, MEMORY_SHUNT, 2 * VECTOR);

	for (size_t i = 0; i < ARRAY_SIZE(trials); i++)
		run_trial(job, &trials[i], memory.bytes, memory.bytes + VECTOR);
	test_memory_free(job, &memory);
}

/* Rank 0's bits then stand for everybody's. */
static void sum_on_one_rail(struct job *job)
{
	struct memory memory = test_memory(job, MEMORY_SHUNT, VECTOR);

	for (int round = 0; round < ROUNDS; round++)
		call(job, SHUNT_ALLREDUCE, round, memory.bytes, sums + round * VECTOR);
	OK(shunt_bcast(job->outer->world, sums, ROUNDS * VECTOR, 0, NULL));
	test_memory_free(job, &memory);
}

TEST(collectives_drive_every_port, RANKS)
{
	CHECK_EQUAL(job->size, RANKS);
	sums = test_calloc(ROUNDS, VECTOR);
	with_own_devices(job, "", "transports = verbs\nmax_rails = 1", sum_on_one_rail);
	with_own_devices(job, "", "transports = verbs", run_trials);
	free(sums);
}
