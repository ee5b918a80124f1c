// SPDX-License-Identifier: MIT
/*
 * Every collective gives the serial reference's bits. The reference combines
 * operands in the documented order, so these also show that timing, memory and
 * the manner of the call change nothing.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "perform.h"
#include "reference.h"

#define for_each_kind(kind) for (enum shunt_kind kind = 0; (kind) <= SHUNT_EXSCAN; (kind)++)

static void every_kind(struct cast *cast, size_t count, unsigned int *seed)
{
	for_each_kind(kind)
	{
		for (int in_place = 0; in_place < 2; in_place++) {
			struct example example = cast_example(cast, kind, count, ++*seed);

			example.in_place = in_place;
			perform(cast, example, (*seed + *seed / 32) % MANNERS);
		}
	}
}

TEST(results_of_every_kind, 1)
{
	unsigned int seed = test_seed() % 1024;
	struct cast cast;

	cast_open(&cast, job, job->world);
	for (size_t count = 0; count < test_scaled(400 * KIB) / job->size; count = 5 * count + 1)
		every_kind(&cast, count, &seed);
}

TEST(results_in_segments, 1)
{
	unsigned int seed = 0;
	struct cast cast;

	cast_open(&cast, job, job->world);
	for_each_kind(kind)
	{
		struct example example = cast_example(&cast, kind, 0, ++seed);

		example.count = (MIB * howmany(cast.hosts, 4) + 4004) / example.element;
		if (shunt_kind_in(kind, SHUNT_VECTORS))
			perform(&cast, example, seed % MANNERS);
	}
}

TEST(results_of_every_type_and_operator, 1)
{
	static const enum shunt_kind kinds[] = { SHUNT_REDUCE, SHUNT_REDUCE_SCATTER,
						 SHUNT_REDUCE_SCATTERV, SHUNT_SCAN, SHUNT_EXSCAN };
	unsigned int seed = 0;
	struct cast cast;

	cast_open(&cast, job, job->world);
	for (enum shunt_type type = 0; type < SHUNT_OPAQUE; type++) {
		for (enum shunt_op op = 0; op <= SHUNT_LXOR && reference_takes(type, op); op++) {
			for (int turn = 0; turn < 2; turn++) {
				enum shunt_kind kind =
					turn ? SHUNT_ALLREDUCE : kinds[(type + op) % 5];
				struct example example =
					cast_example(&cast, kind, turn ? 67 : 3, seed += 1 + turn);

				example_set_operator(&example, type, op);
				perform(&cast, example, BLOCKING);
			}
		}
	}
}

/* Adds words, mixing neighbours within an element, so it fails if an element is split. */
static void add_rotated(void *out, const void *left, const void *right, size_t count, void *arg)
{
	size_t words = ((const struct example *)arg)->element / sizeof(uint32_t);

	for (size_t i = 0; i < count * words; i++) {
		uint32_t x = ((const uint32_t *)left)[i], y = ((const uint32_t *)right)[i];

		((uint32_t *)out)[i] = i % words ? x + y : MAX(x, y);
	}
}

TEST(results_of_users_operators, 1)
{
	static const size_t sizes[] = { 12, 3000, 70004 };
	unsigned int seed = 0;
	struct cast cast;

	cast_open(&cast, job, job->world);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct example bytes = cast_example(&cast, SHUNT_BCAST, 0, 0);
		enum shunt_op op;

		bytes.element = sizes[i];
		OK(shunt_op_create(job->ctx, add_rotated, sizes[i], &bytes, &op));
		for_each_kind(kind)
		{
			struct example example =
				cast_example(&cast, kind, 1 + 9000 / sizes[i], ++seed);

			example.element = sizes[i];
			example.fill = bytes.fill;
			example.reduce = add_rotated;
			example.type = SHUNT_OPAQUE;
			example.op = op;
			if (shunt_kind_in(kind, SHUNT_REDUCTIONS))
				perform(&cast, example, seed % MANNERS);
		}
		OK(shunt_op_free(job->ctx, op));
	}
}

TEST(results_on_split_teams, 2)
{
	unsigned int seed = 0;

	for (int colors = 1; colors <= 3; colors++) {
		struct shunt_team *team;
		struct cast cast;

		OK(shunt_team_split(job->world, job->rank % colors, job->rank * 5 % 7, &team));
		cast_open(&cast, job, team);
		every_kind(&cast, 50, &seed);
		OK(shunt_team_free(team));
	}
}

TEST(every_size_of_team, 1)
{
	unsigned int seed = 0;

	for (int size = 1; size <= job->size; size++) {
		struct cast cast;

		if (cast_some(&cast, job, size)) {
			every_kind(&cast, size % 2 ? 5 : 3000, &seed);
			OK(shunt_team_free(cast.team));
		}
		seed = size * 32;
	}
}

/* Away from the root too, the one buffer has the larger shape. */
TEST(results_in_place_on_every_rank, 1)
{
	int *all = test_calloc(job->size, sizeof(*all)), root = job->size / 2;

	all[job->rank] = job->rank + 1;
	OK(shunt_gather(job->world, all, all, sizeof(*all), root, NULL));
	for (int rank = 0; job->rank == root && rank < job->size; rank++)
		CHECK_EQUAL(all[rank]++, rank + 1);
	OK(shunt_scatter(job->world, all, all, sizeof(*all), root, NULL));
	CHECK_EQUAL(all[job->rank], job->rank + 2);
	OK(shunt_allgather(job->world, all + job->rank, all, sizeof(*all), NULL));
	for (int rank = 0; rank < job->size; rank++)
		CHECK_EQUAL(all[rank], rank + 2);
	free(all);
}

/* Ranks start the two teams' calls in different orders, and wait for the latest first. */
TEST(results_of_many_calls_at_once, 1)
{
	enum {
		CALLS = 32
	};
	struct performance *shows = test_calloc(2 * (size_t)CALLS, sizeof(*shows));
	struct cast casts[2];

	cast_open(&casts[0], job, job->world);
	cast_open(&casts[1], job, test_team(job));
	for (int i = 0; i < 2 * CALLS; i++) {
		struct cast *cast = &casts[(i / CALLS + job->rank) % 2];
		int call = i % CALLS;

		perform_prepare(
			&shows[i], cast,
			cast_example(cast, call % 16, call % 3 ? 9 : 20000 / job->size, call));
		OK(perform_start(&shows[i], NONBLOCKING));
	}
	OK(shunt_barrier(job->world, NULL));
	for (int i = 2 * CALLS; i--;) {
		OK(perform_wait(&shows[i], 0));
		perform_finish(&shows[i], true);
	}
	OK(shunt_team_free(casts[1].team));
	free(shows);
}

static void *work_on_team(void *cast)
{
	unsigned int seed = 0;

	every_kind(cast, 300, &seed);
	return NULL;
}

TEST(results_from_threads, 1)
{
	pthread_t threads[3];
	struct cast casts[ARRAY_SIZE(threads)];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		cast_open(&casts[i], job, test_team(job));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_create(&threads[i], NULL, work_on_team, &casts[i]));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_join(threads[i], NULL));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		OK(shunt_team_free(casts[i].team));
}

TEST(plan_restarts_on_new_data, 1)
{
	size_t *counts = test_calloc(job->size, sizeof(*counts));
	int64_t *src = test_calloc(job->size, sizeof(*src)), dst;
	struct shunt_collective collective = { sizeof(collective), SHUNT_REDUCE_SCATTERV,
					       SHUNT_I64,	   SHUNT_SUM,
					       .src = src,	   .dst = &dst,
					       .dst_lens = counts };
	struct shunt_team *team = test_team(job);
	struct shunt_plan *plan;

	for (int rank = 0; rank < job->size; rank++)
		counts[rank] = 1;
	OK(shunt_plan_create(team, &collective, &plan));
	memset(counts, 0xff, job->size * sizeof(*counts));
	for (int round = 0; round < 50; round++) {
		for (int rank = 0; rank < job->size; rank++)
			src[rank] = round * 100 + rank;
		OK(shunt_plan_start(plan, NULL));
		CHECK_EQUAL(dst, (round * 100 + job->rank) * job->size);
	}
	FAILS(shunt_team_free(team), -EBUSY, "plan");
	OK(shunt_plan_free(plan));
	OK(shunt_team_free(team));
	free(counts);
	free(src);
}

/* Rank 0 makes no call until rank 1 has left a barrier that comes after all the rest. */
TEST(progress_while_the_caller_computes, 2)
{
	struct exposed flag = test_expose(job, MEMORY_HEAP, sizeof(uint64_t), 0);
	struct performance shows[SHUNT_EXSCAN + 1];
	struct shunt_req *barrier;
	struct cast cast;

	cast_open(&cast, job, job->world);
	for_each_kind(kind) perform_prepare(
		&shows[kind], &cast, cast_example(&cast, kind, 100000 / job->size, 2 * kind + 1));
	for_each_kind(kind) if (job->rank == 0)
		OK(perform_start(&shows[kind], kind % 2 ? PLANNED : NONBLOCKING));
	if (job->rank == 0)
		OK(shunt_barrier(job->world, &barrier));
	test_sync(job);
	if (job->rank == 0) {
		while (!atomic_load(flag.words))
			test_sleep(MILLISECOND);
		OK(shunt_wait(barrier, -1));
	} else {
		for_each_kind(kind) OK(perform_start(&shows[kind], BLOCKING));
		OK(shunt_barrier(job->world, NULL));
	}
	if (job->rank == 1)
		OK(shunt_fetch_add(flag.window, 1, 0, 0, NULL, NULL));
	for_each_kind(kind)
	{
		OK(perform_wait(&shows[kind], 0));
		perform_finish(&shows[kind], true);
	}
	test_withdraw(job, &flag);
}

static void without_a_helper(struct job *job)
{
	unsigned int seed = 0;
	struct cast cast;

	cast_open(&cast, job, job->world);
	every_kind(&cast, 3000, &seed);
}

/* With no message sent ahead of its receive, every send waits. */
TEST(results_without_helper_or_buffering, 1)
{
	test_with(job, "eager_limit = 0", SHUNT_INIT_NO_HELPER, without_a_helper);
}
