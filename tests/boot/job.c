// SPDX-License-Identifier: MIT
/*
 * A small job for every launcher: two contexts at once, and a third after them. With the
 * argument "allgather" its ranks are threads, which meet through an allgather of their own.
 */
#include <pthread.h>
#include <shunt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define THREADS 3

static void check(int err)
{
	if (!err)
		return;
	fprintf(stderr, "job: %s\n", shunt_last_error());
	exit(EXIT_FAILURE);
}

/* Rank 0 hears from every other rank, and returns the sum of the ranks. */
static int add_ranks(struct shunt *ctx)
{
	struct shunt_team *world = shunt_world(ctx);
	int sum = shunt_rank(world);

	if (sum) {
		check(shunt_send(world, &sum, sizeof(sum), 0, 0, NULL));
		return 0;
	}
	for (int peer = 1; peer < shunt_size(world); peer++) {
		int rank;

		check(shunt_recv(world, &rank, sizeof(rank), peer, 0, 0, NULL, NULL));
		sum += rank;
	}
	return sum;
}

static void *run(void *config)
{
	struct shunt *first;
	struct shunt *second;
	struct shunt *third;
	int sums[3];

	check(shunt_init(config, &first));
	check(shunt_init(config, &second));
	sums[0] = add_ranks(first);
	check(shunt_finalize(first));
	sums[1] = add_ranks(second);
	check(shunt_finalize(second));
	check(shunt_init(config, &third));
	sums[2] = add_ranks(third);
	if (!shunt_rank(shunt_world(third)))
		printf("%d ranks add up to %d, %d and %d\n", shunt_size(shunt_world(third)),
		       sums[0], sums[1], sums[2]);
	check(shunt_finalize(third));
	return NULL;
}

static pthread_barrier_t barrier;

static int allgather(const void *mine, void *all, size_t len, void *arg)
{
	static const void *offered[THREADS];
	const struct shunt_config *config = arg;

	offered[config->rank] = mine;
	pthread_barrier_wait(&barrier);
	for (size_t rank = 0; rank < THREADS; rank++)
		memcpy((char *)all + rank * len, offered[rank], len);
	pthread_barrier_wait(&barrier);
	return 0;
}

static void run_threads(void)
{
	struct shunt_config configs[THREADS];
	pthread_t threads[THREADS];

	pthread_barrier_init(&barrier, NULL, THREADS);
	for (int rank = 0; rank < THREADS; rank++) {
		configs[rank] = (struct shunt_config){
			.size = sizeof(configs[0]),
			.allgather = allgather,
			.rank = rank,
			.ranks = THREADS,
			.arg = &configs[rank],
		};
		if (pthread_create(&threads[rank], NULL, run, &configs[rank]))
			abort();
	}
	for (int rank = 0; rank < THREADS; rank++)
		pthread_join(threads[rank], NULL);
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "allgather"))
		run_threads();
	else
		run(NULL);
	return EXIT_SUCCESS;
}
