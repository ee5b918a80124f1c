// SPDX-License-Identifier: MIT
/* Connections are replaced under traffic, and everything still arrives once and in order. */

#include "harness.h"

#define BURST 48
#define ROOM (256 * KIB)

struct traffic {
	struct exposed exposed;
	struct memory out;
	struct memory in;
	int peer;
};

static size_t burst_len(uint64_t number)
{
	return number % 8 == 7 ? ROOM : number * 997 % (number % 2 ? 100 : 9000);
}

/* Messages, atomics, a put and a get are all under way when the connection goes. */
static void burst(struct job *job, struct traffic *traffic, uint64_t round, bool reconnects)
{
	struct shunt_req *reqs[BURST][3], *transfers[2];
	struct shunt_window *window = traffic->exposed.window;
	struct shunt_status statuses[BURST];
	uint8_t *out = traffic->out.bytes, *in = traffic->in.bytes;
	uint64_t olds[BURST], tickets = 0, first = round * BURST;
	int peer = traffic->peer;

	test_fill(out, ROOM, round);
	test_guard(in + BURST * ROOM, ROOM);
	OK(shunt_put_notify(window, out, ROOM, peer, 8, 0, round + 1, &transfers[0]));
	OK(shunt_get(window, in + BURST * ROOM, ROOM, peer, 8 + ROOM, &transfers[1]));
	for (uint64_t i = 0; i < BURST; i++) {
		OK(shunt_recv(job->world, in + i * ROOM, ROOM, peer, 0, ~TEST_TAG, &statuses[i],
			      &reqs[i][0]));
		OK(shunt_send(job->world, out, burst_len(first + i), peer, first + i, &reqs[i][1]));
		OK(shunt_fetch_add(window, 1, peer, 0, &olds[i], &reqs[i][2]));
		if (reconnects && (i == round * 7 % BURST || i == BURST - 1))
			OK(shunt_reconnect(job->world, peer));
	}
	for (uint64_t i = 0; i < BURST; i++) {
		OK(shunt_wait_all(reqs[i], 3, -1));
		CHECK_EQUAL(statuses[i].tag, first + i);
		CHECK_DATA(in + i * ROOM, burst_len(first + i), round);
		tickets += olds[i] - first;
	}
	CHECK_EQUAL(tickets, BURST * (BURST - 1) / 2);
	OK(shunt_wait_all(transfers, 2, -1));
	CHECK_DATA(in + BURST * ROOM, ROOM, 0);
	OK(shunt_notify_wait(window, 0, 1, &(unsigned int){ 0 }, &olds[0], -1));
	CHECK_EQUAL(olds[0], round + 1);
	CHECK_DATA(traffic->exposed.memory.bytes + 8, ROOM, round);
}

/* Rank r talks to the rank as far from the end, which is on another host if any is. */
static void replace_paths(struct job *job, bool lower, bool higher)
{
	uint64_t opened = test_stat(job, "paths_opened"), rounds = test_scaled(20) + 4;
	uint64_t replayed = test_stat(job, "packets_replayed");
	struct traffic traffic = { .peer = job->size - 1 - job->rank };
	bool networked = test_networked(job, traffic.peer);

	traffic.exposed = test_expose(job, MEMORY_HEAP, 8 + 2 * ROOM, 1);
	traffic.out = test_memory_take(job, MEMORY_REGISTERED, ROOM, NULL);
	traffic.in = test_memory_take(job, MEMORY_HEAP, (BURST + 1) * ROOM, NULL);
	test_fill(traffic.exposed.memory.bytes + 8 + ROOM, ROOM, 0);
	for (uint64_t round = 0; round < rounds; round++) {
		test_note("round %d", (int)round);
		test_sync(job);
		burst(job, &traffic, round, job->rank < traffic.peer ? lower : higher);
	}
	test_sync(job);
	CHECK_EQUAL(traffic.exposed.words[0], rounds * BURST);
	if (networked)
		CHECK(test_stat(job, "paths_opened") - opened >= rounds / 2);
	replayed = test_sum(job, test_stat(job, "packets_replayed") - replayed);
	CHECK_EQUAL(replayed > 0, test_sum(job, networked) > 0);
	test_memory_free(job, &traffic.out);
	test_memory_free(job, &traffic.in);
	test_withdraw(job, &traffic.exposed);
}

TEST(reconnect_from_lower_rank, 2)
{
	replace_paths(job, true, false);
}

TEST(reconnect_from_higher_rank, 2)
{
	replace_paths(job, false, true);
}

TEST(reconnect_from_both_ends, 2)
{
	replace_paths(job, true, true);
}

TEST(reconnect_in_a_random_mix, 2)
{
	test_mix(job, test_scaled(1500), 15);
}

/* Before any connection, while one is being made, and as the last act before the end. */
static void at_awkward_times(struct job *job)
{
	uint64_t out, in;

	for (uint64_t round = 0; round < 5; round++) {
		for (uint64_t i = 0; i <= round; i++)
			OK(shunt_reconnect(job->world, round % 2 ? job->previous : job->next));
		test_ring(job, &out, &in, sizeof(in), round);
	}
	OK(shunt_send(job->world, NULL, 0, job->next, 9, NULL));
	OK(shunt_reconnect(job->world, job->next));
	OK(shunt_recv(job->world, NULL, 0, job->previous, 9, 0, NULL, NULL));
	OK(shunt_reconnect(job->world, job->previous));
}

TEST(reconnect_at_awkward_times, 2)
{
	for (size_t i = 0; i < test_scaled(3); i++)
		test_with(job, NULL, 0, at_awkward_times);
}
