// SPDX-License-Identifier: MIT
/*
 * What each collective puts on an RDMA network, summed over a job of three hosts
 * with two ranks each, placed in blocks.
 */
#include <string.h>

#include "perform.h"

#define HOSTS 3
#define RANKS 6
#define SHORT 8
/* Even a third of it is too long to be sent ahead of its receive. */
#define LONG (120 * KIB)
/* The offer, the read and the reply. */
#define REQUESTS_PER_TRANSFER 3

#define TREE (HOSTS - 1)
#define PAIRS (HOSTS * (HOSTS - 1))
#define STRANGERS (RANKS - RANKS / HOSTS)

/* The most that is allowed. */
static const struct budget {
	/* For short data, across the network. */
	int messages;
	/* For long data, in blocks: sent, between neighbours too, and copied within a rank. */
	int sent;
	int rearranged;
} budgets[] = {
	[SHUNT_BARRIER] = { PAIRS, 0, 0 },
	[SHUNT_BCAST] = { TREE, TREE, 0 },
	[SHUNT_GATHER] = { TREE, RANKS - 1, 1 },
	[SHUNT_GATHERV] = { STRANGERS, RANKS - 1, 1 },
	[SHUNT_SCATTER] = { TREE, RANKS - 1, 1 },
	[SHUNT_SCATTERV] = { STRANGERS, RANKS - 1, 1 },
	[SHUNT_ALLGATHER] = { PAIRS, HOSTS *STRANGERS, 0 },
	[SHUNT_ALLGATHERV] = { PAIRS, HOSTS *STRANGERS, 0 },
	[SHUNT_ALLTOALL] = { PAIRS, RANKS *(RANKS - 1), RANKS },
	[SHUNT_ALLTOALLV] = { RANKS * STRANGERS, RANKS *(RANKS - 1), RANKS },
	[SHUNT_REDUCE] = { TREE, HOSTS, 0 },
	[SHUNT_ALLREDUCE] = { PAIRS, 2 * TREE, 0 },
	[SHUNT_REDUCE_SCATTER] = { PAIRS, HOSTS *STRANGERS, 0 },
	[SHUNT_REDUCE_SCATTERV] = { PAIRS, HOSTS *STRANGERS, 0 },
	[SHUNT_SCAN] = { TREE, RANKS - 1, 1 },
	[SHUNT_EXSCAN] = { TREE, RANKS - 1, RANKS - 2 },
};

enum counter {
	REQUESTS,
	TRANSFERS,
	SENT,
	DIRECT,
	REARRANGED,
	REGISTRATIONS,
	COUNTERS
};

static const char *const counter_names[] = { "work_requests", "rendezvous",	  "bytes_sent",
					     "bytes_direct",  "bytes_rearranged", "registrations" };

/* While it stands still, no probe or question adds to the counts. */
static _Atomic uint64_t frozen_at;

static uint64_t read_clock(void *arg)
{
	return atomic_load(&frozen_at) ?: test_now();
}

/* Credits and acknowledgements come now and then, so each rank takes its least of two calls. */
static void count(struct job *job, const struct shunt_collective *args, uint64_t sums[COUNTERS])
{
	uint64_t least[COUNTERS], before[COUNTERS], all[RANKS][COUNTERS];

	/* Makes the connections and the registrations. */
	OK(call_directly(job->world, args, NULL));
	test_sync(job);
	atomic_store(&frozen_at, test_now());
	memset(least, 0xff, sizeof(least));
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < COUNTERS; i++)
			before[i] = test_stat(job, counter_names[i]);
		OK(call_directly(job->world, args, NULL));
		for (int i = 0; i < COUNTERS; i++)
			least[i] = MIN(least[i], test_stat(job, counter_names[i]) - before[i]);
	}
	atomic_store(&frozen_at, 0);
	test_allgather(job, least, all, sizeof(least));
	for (int i = 0; i < COUNTERS; i++) {
		sums[i] = 0;
		for (int rank = 0; rank < RANKS; rank++)
			sums[i] += all[rank][i];
	}
}

static void check_long(const struct budget *budget, const uint64_t sums[COUNTERS])
{
	/* Copied data would take a request for every few KiB. */
	CHECK_AT_MOST(sums[REQUESTS], REQUESTS_PER_TRANSFER * sums[TRANSFERS]);
	CHECK(sums[DIRECT] >= TREE * LONG);
	CHECK_AT_MOST(sums[SENT], budget->sent * LONG);
	CHECK_AT_MOST(sums[REARRANGED], budget->rearranged * LONG);
}

static void check_traffic(struct job *job, size_t len)
{
	struct memory src = test_memory(job, MEMORY_SHUNT, RANKS * len);
	struct memory dst = test_memory(job, MEMORY_SHUNT, RANKS * len);
	size_t lens[RANKS], offsets[RANKS];
	struct shunt_collective args = { sizeof(args),
					 len == SHORT ? SHUNT_BARRIER : SHUNT_BCAST,
					 SHUNT_U8,
					 SHUNT_SUM,
					 1,
					 src.bytes,
					 dst.bytes,
					 len,
					 lens,
					 offsets,
					 lens,
					 offsets };

	for (size_t rank = 0; rank < RANKS; rank++) {
		lens[rank] = len;
		offsets[rank] = rank * len;
	}
	for (; args.kind <= SHUNT_EXSCAN; args.kind++) {
		uint64_t sums[COUNTERS];

		test_note("%s of %zu", shunt_kind_names[args.kind], len);
		count(job, &args, sums);
		CHECK(sums[REQUESTS] > 0);
		CHECK_EQUAL(sums[REGISTRATIONS], 0);
		if (len == SHORT)
			CHECK_AT_MOST(sums[REQUESTS], budgets[args.kind].messages);
		else
			check_long(&budgets[args.kind], sums);
	}
	test_memory_free(job, &src);
	test_memory_free(job, &dst);
}

TEST_JOB(traffic_between_hosts)
{
	struct shunt_route route;
	struct cast cast;
	unsigned int seed = 0;

	test_job_open(job,
		      &(struct shunt_config){ sizeof(struct shunt_config), .clock = read_clock });
	cast_open(&cast, job, job->world);
	CHECK(job->size == RANKS && cast.hosts == HOSTS);
	OK(shunt_route(job->world, (job->rank + 2) % RANKS, &route));
	CHECK(!strcmp(route.transport, "verbs"));
	check_traffic(job, SHORT);
	check_traffic(job, LONG);
	for (enum shunt_kind kind = 0; kind <= SHUNT_EXSCAN; kind++) {
		struct example example = cast_example(&cast, kind, 0, seed += 2);

		example.count = 40 * KIB / example.element;
		perform(&cast, example, kind % MANNERS);
	}
	OK(shunt_finalize(job->ctx));
}
