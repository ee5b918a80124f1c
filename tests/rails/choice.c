// SPDX-License-Identifier: MIT
/* Which rails a job takes, and that their number changes no result. */
#include <stdlib.h>
#include <string.h>

#include "rails.h"

#define COUNT_MAX ((size_t)60001)

static void flood_until(struct job *job, unsigned int rails)
{
	struct flood *flood = test_flood_open(job, MEMORY_HEAP);

	test_flood_until(flood, rails);
	test_flood_close(flood);
}

static void check_unused(struct job *job, unsigned int rails)
{
	struct tally tallies[RAILS];

	test_tally(job, tallies);
	for (int rail = 0; rail < RAILS; rail++)
		if (rails & 1U << rail)
			CHECK_EQUAL(tallies[rail].bytes, 0);
}

/* The hosts have decoys too. */
TEST(choice_without_settings, 2)
{
	struct shunt_route route;

	flood_until(job, ALL_RAILS);
	OK(shunt_route(job->world, job->next, &route));
	test_note("the route over \"%s\"", route.device);
	for (int rail = 0; rail < RAILS; rail++)
		CHECK(strstr(route.device, test_text("eth%d", rail)));
	CHECK(!strstr(route.device, "docker0") && !strstr(route.device, "virbr0"));
}

/* A third rail stands in for one of the two, but only while that is cut. */
static void with_two_at_once(struct job *job)
{
	struct flood *flood = test_flood_open(job, MEMORY_HEAP);

	test_flood_until(flood, 0x3);
	check_unused(job, 0xc);
	if (job->rank == 0)
		test_shell("link 0 0 unplug");
	test_flood_until(flood, 0x6);
	if (job->rank == 0)
		test_shell("link 0 0 restore");
	test_flood_until(flood, 0x3);
	check_unused(job, 0x8);
	test_flood_close(flood);
}

TEST(choice_of_max_rails, 2)
{
	test_with(job, "max_rails = 2", 0, with_two_at_once);
}

static void with_odd_rails(struct job *job)
{
	flood_until(job, 0xa);
	check_unused(job, 0x5);
}

TEST(choice_of_named_rails, 2)
{
	test_with(job, "rails = eth1,eth3", 0, with_odd_rails);
	test_with(job, job->rank ? "exclude = eth0" : "exclude = eth2", 0, with_odd_rails);
}

/* Host 1's first device must meet host 0's second. */
TEST_JOB(hosts_with_unlike_rails)
{
	if (test_own_host() == 1)
		test_shell("ip link delete eth0; ip link delete eth2");
	test_job_open(job, NULL);
	with_odd_rails(job);
	OK(shunt_finalize(job->ctx));
}

static const enum shunt_kind reductions[] = { SHUNT_ALLREDUCE, SHUNT_REDUCE, SHUNT_REDUCE_SCATTER,
					      SHUNT_SCAN };
static const size_t counts[] = { 1, 37, 512, 4099, COUNT_MAX };
static float *first_results[ARRAY_SIZE(reductions)][ARRAY_SIZE(counts)];

/* Of such unlike sizes that the order of a sum shows in its bits. */
static float *make_operands(const struct job *job)
{
	float *operands = test_calloc(COUNT_MAX * job->size, sizeof(float));
	uint64_t state = job->rank;

	for (size_t i = 0; i < COUNT_MAX * job->size; i++) {
		uint64_t bits = test_random(&state);

		operands[i] = (float)(int32_t)bits / (float)(1 << (bits >> 61));
	}
	return operands;
}

static float *reduce(struct job *job, enum shunt_kind kind, const float *operands, size_t count)
{
	float *result = test_calloc(count, sizeof(float));
	struct shunt_collective call = { sizeof(call),	  kind,		 SHUNT_F32,	SHUNT_SUM,
					 .src = operands, .dst = result, .count = count };
	struct shunt_plan *plan;

	OK(shunt_plan_create(job->world, &call, &plan));
	OK(shunt_plan_start(plan, NULL));
	OK(shunt_plan_free(plan));
	return result;
}

/* Keeps the results of the first context, and holds later ones against them. */
static void reduce_all(struct job *job)
{
	float *operands = make_operands(job);

	for (size_t kind = 0; kind < ARRAY_SIZE(reductions); kind++) {
		for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
			float *result = reduce(job, reductions[kind], operands, counts[i]);
			float **first = &first_results[kind][i];

			test_note("kind %d with %zu floats", reductions[kind], counts[i]);
			if (!*first) {
				*first = result;
				continue;
			}
			CHECK(!memcmp((char *)*first, (char *)result, counts[i] * sizeof(float)));
			free(result);
		}
	}
	free(operands);
}

TEST(reductions_keep_their_bits, 5)
{
	test_with(job, "rails = eth0", 0, reduce_all);
	test_with(job, "max_rails = 2", 0, reduce_all);
	flood_until(job, ALL_RAILS);
	reduce_all(job);
}
