// SPDX-License-Identifier: MIT
/* Teams, their isolation from each other, and the first two collectives on them. */
#include <stdlib.h>
#include <string.h>

#include "harness.h"

/* The team has these members of the world in this order, and they can talk. */
static void check_team(struct job *job, struct shunt_team *team, const int *members, int count)
{
	int rank = shunt_rank(team), previous = (rank + count - 1) % count, heard, sum = 0;
	struct shunt_status status;
	struct shunt_req *req;

	CHECK_EQUAL(shunt_size(team), count);
	CHECK_EQUAL(members[rank], job->rank);
	CHECK_EQUAL(shunt_team_dead(team, NULL, 0), 0);
	for (int i = 0; i < count; i++) {
		CHECK_EQUAL(shunt_world_rank(team, i), members[i]);
		sum += members[i];
	}
	OK(shunt_recv(team, &heard, sizeof(heard), SHUNT_ANY_PEER, 0, 0, &status, &req));
	OK(shunt_send(team, &job->rank, sizeof(job->rank), (rank + 1) % count, 0, NULL));
	OK(shunt_wait(req, -1));
	CHECK(status.peer == previous && heard == members[previous]);
	OK(shunt_allreduce(team, &job->rank, &heard, 1, SHUNT_I32, SHUNT_SUM, NULL));
	CHECK_EQUAL(heard, sum);
}

/* Splits `team` by random colours and keys, and checks this rank's part. */
static struct shunt_team *split_randomly(struct job *job, struct shunt_team *team, uint64_t seed)
{
	static const int colors[] = { 0, 0, 0, INT32_MAX, INT32_MAX, SHUNT_NO_COLOR };
	static const int keys[] = { INT32_MIN, -1, 0, INT32_MAX };
	int size = shunt_size(team), me = shunt_rank(team), count = 0;
	int *members = test_calloc(size, sizeof(int)), *color = test_calloc(size, sizeof(int));
	int *key = test_calloc(size, sizeof(int));
	struct shunt_team *part = team;

	for (int rank = 0; rank < size; rank++) {
		color[rank] = colors[test_random(&seed) % ARRAY_SIZE(colors)];
		key[rank] = keys[test_random(&seed) % ARRAY_SIZE(keys)];
	}
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		for (int rank = 0; rank < size; rank++)
			if (key[rank] == keys[i] && color[rank] == color[me])
				members[count++] = shunt_world_rank(team, rank);
	OK(shunt_team_split(team, color[me], key[me], &part));
	CHECK_EQUAL(!part, color[me] == SHUNT_NO_COLOR);
	if (part)
		check_team(job, part, members, count);
	free(members);
	free(color);
	free(key);
	return part;
}

/* Each part outlives its parent. */
TEST(team_split, 1)
{
	for (uint64_t round = 0; round < test_scaled(30) + 2; round++) {
		struct shunt_team *team = test_team(job);

		for (uint64_t depth = 0; depth < 3 && team; depth++) {
			struct shunt_team *parent = team;

			test_note("round %d, depth %d", (int)round, (int)depth);
			team = split_randomly(job, parent, test_seed() + round * 3 + depth);
			OK(shunt_team_free(parent));
		}
		if (team)
			OK(shunt_team_free(team));
	}
}

/* The others make no call meanwhile. The list holds ranks of the parent, not of the world. */
TEST(team_create, 1)
{
	int *ranks = test_calloc(job->size, sizeof(int)), *members = test_calloc(job->size, 4);
	struct shunt_team *parent, *team;

	OK(shunt_team_split(job->world, 0, -job->rank, &parent));
	for (int count = 1; count <= job->size; count++) {
		bool listed = false;

		for (int i = 0; i < count; i++) {
			ranks[i] = (2 * count - i) % job->size;
			members[i] = job->size - 1 - ranks[i];
			listed |= members[i] == job->rank;
		}
		/* A tag is free again once its call has returned. */
		for (int again = 0; again < 2 && listed; again++) {
			OK(shunt_team_create(parent, ranks, count, 7, &team));
			check_team(job, team, members, count);
			OK(shunt_team_free(team));
		}
	}
	OK(shunt_team_free(parent));
	free(ranks);
	free(members);
}

/* Equal tags and wildcards on every team, with all the messages there before any receive. */
TEST(team_hundreds_are_isolated, 1)
{
	int count = (int)test_scaled(300) + 2, *values = test_calloc(count, sizeof(int));
	struct shunt_team **teams = test_calloc(count, sizeof(struct shunt_team *));
	struct shunt_req **reqs = test_calloc(2 * (size_t)count, sizeof(struct shunt_req *));
	struct shunt_team *alone;

	/* Ranks then differ in how many teams they have made. */
	OK(shunt_team_split(job->world, job->rank % 2 ? SHUNT_NO_COLOR : job->rank, 0, &alone));
	for (int i = 0; i < count; i++) {
		teams[i] = test_team(job);
		values[i] = i;
		OK(shunt_send(teams[i], &values[i], sizeof(int), job->next, 0, &reqs[i]));
	}
	for (int i = 0; i < count; i++)
		OK(shunt_barrier(teams[job->rank % 2 ? i : count - 1 - i], &reqs[count + i]));
	for (int i = count - 1, value; i >= 0; i--) {
		OK(shunt_recv(teams[i], &value, sizeof(value), SHUNT_ANY_PEER, 0, UINT64_MAX, NULL,
			      NULL));
		CHECK_EQUAL(value, i);
	}
	OK(shunt_wait_all(reqs, 2 * (size_t)count, -1));
	for (int i = 0; i < count; i++)
		OK(shunt_team_free(teams[i]));
	if (alone)
		OK(shunt_team_free(alone));
	free(values);
	free(teams);
	free(reqs);
}

/* Ranks free two teams one rank after another, and in opposite orders. */
TEST(team_free_waits_for_nobody, 2)
{
	struct shunt_team *teams[2] = { test_team(job), test_team(job) };

	if (job->rank)
		OK(shunt_recv(job->world, NULL, 0, job->previous, 0, 0, NULL, NULL));
	OK(shunt_team_free(teams[job->rank % 2]));
	OK(shunt_team_free(teams[1 - job->rank % 2]));
	if (job->next)
		OK(shunt_send(job->world, NULL, 0, job->next, 0, NULL));
}

TEST(team_freed_before_messages_come, 2)
{
	struct shunt_team *team = test_team(job);
	uint8_t *buf = test_calloc(LONG_LEN, 1);

	if (job->rank == 0)
		OK(shunt_team_free(team));
	test_sync(job);
	if (job->rank) {
		FAILS(shunt_send(team, buf, LONG_LEN, 0, 0, NULL), -ECANCELED, "freed");
		OK(shunt_team_free(team));
	}
	free(buf);
}

TEST(team_freed_with_messages_unreceived, 1)
{
	uint64_t held = test_stat(job, "unexpected_bytes");

	for (size_t round = 0; round < test_scaled(20) + 1; round++) {
		struct shunt_team *team = test_team(job);
		struct shunt_status status;
		uint8_t buf[100] = { 0 };

		OK(shunt_send(team, buf, sizeof(buf), job->next, round, NULL));
		OK(shunt_probe(team, SHUNT_ANY_PEER, 0, UINT64_MAX, &status, -1));
		CHECK_EQUAL(status.tag, round);
		OK(shunt_team_free(team));
	}
	/* Rank 0 may be holding the others' next words to the harness. */
	if (job->rank)
		CHECK_AT_MOST(test_stat(job, "unexpected_bytes"), held);
}

TEST(team_busy, 1)
{
	struct shunt_team *team = test_team(job);
	struct shunt_window *window;
	struct shunt_req *req;

	OK(shunt_recv(team, NULL, 0, job->previous, 0, 0, NULL, &req));
	FAILS(shunt_team_free(team), -EBUSY, "request");
	test_sync(job);
	OK(shunt_send(team, NULL, 0, job->next, 0, NULL));
	OK(shunt_wait(req, -1));
	OK(shunt_window_create(team, NULL, 0, 0, 0, &window));
	FAILS(shunt_team_free(team), -EBUSY, "window");
	OK(shunt_window_free(window));
	OK(shunt_team_free(team));
}

TEST(collective_barrier_waits_for_all, 2)
{
	for (int late = 0; late < job->size; late++) {
		struct shunt_req *req = NULL;

		if (job->rank != late) {
			OK(shunt_barrier(job->world, &req));
			FAILS(shunt_wait(req, 2), -ETIMEDOUT, "barrier|rank");
		}
		test_sync(job);
		if (job->rank == late)
			OK(shunt_barrier(job->world, NULL));
		OK(shunt_wait_all(&req, 1, -1));
	}
}

TEST(collective_barrier_repeated, 1)
{
	struct exposed arrivals = test_expose(job, MEMORY_SHUNT, 8, 0);

	for (uint64_t round = 1; round <= test_scaled(500); round++) {
		OK(shunt_fetch_add(arrivals.window, 1, job->next, 0, NULL, NULL));
		OK(shunt_barrier(job->world, NULL));
		CHECK(arrivals.words[0] >= round && arrivals.words[0] <= round + 1);
	}
	test_withdraw(job, &arrivals);
}

static void sum_integers(struct job *job, const struct memory *from, const struct memory *to,
			 size_t count)
{
	uint32_t *src = (uint32_t *)from->bytes, *dst = (uint32_t *)to->bytes, size = job->size;

	test_note("%zu elements of %s memory", count, test_memory_names[from->kind]);
	for (uint32_t i = 0; i < count; i++)
		src[i] = i * 2654435761U + job->rank;
	test_guard(dst + count, GUARD_LEN);
	OK(shunt_allreduce(job->world, src, dst, count, SHUNT_U32, SHUNT_SUM, NULL));
	for (uint32_t i = 0; i < count; i++)
		CHECK(dst[i] == i * 2654435761U * size + size * (size - 1) / 2);
	CHECK_GUARD(dst + count, GUARD_LEN);
}

TEST(collective_allreduce_sizes, 1)
{
	size_t most = test_scaled(256 * KIB);

	for (enum memory_kind kind = 0; kind <= MEMORY_SHUNT; kind++) {
		struct memory from = test_memory(job, kind, 4 * (most + 1) + GUARD_LEN);
		struct memory to = test_memory(job, kind, from.len);

		for_each_size(count, most)
			sum_integers(job, &from, count % 3 ? &to : &from, count);
		test_memory_free(job, &from);
		test_memory_free(job, &to);
	}
}

/* The operands differ so much in size that another order of adding gives other bits. */
TEST(collective_allreduce_same_bits, 2)
{
	enum {
		COUNT = 1000
	};
	double src[COUNT], dst[COUNT];
	uint8_t *all = test_calloc(job->size, sizeof(dst));
	uint64_t state = test_seed() + job->rank;

	for (int i = 0; i < COUNT; i++)
		src[i] = (double)((int64_t)test_random(&state) >> test_random(&state) % 20) / 3;
	OK(shunt_allreduce(job->world, src, dst, COUNT, SHUNT_F64, SHUNT_SUM, NULL));
	test_allgather(job, dst, all, sizeof(dst));
	for (int rank = 1; rank < job->size; rank++)
		CHECK(!memcmp(all, all + rank * sizeof(dst), sizeof(dst)));
	free(all);
}
