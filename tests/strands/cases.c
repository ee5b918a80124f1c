// SPDX-License-Identifier: MIT
/* What is done to the rails and the ranks, and what must come of it. */
#include <stdio.h>

#include "core/peer.h"
#include "strands.h"

static const struct port sound, severed = { .cut_out = true, .cut_in = true };

static int random_rank(void)
{
	return (int)random_below((uint64_t)job.size);
}

static int random_rail(void)
{
	return (int)random_below((uint64_t)job.rdma_rails + (uint64_t)job.stream_rails);
}

/* As often short as long. */
static uint64_t random_time(uint64_t most)
{
	return random_below(most >> random_below(4) * 3);
}

static void let_pass(uint64_t time)
{
	for (uint64_t end = job.now + time; job.now < end;)
		job_step();
}

static void set_rails(int rank, int first, int count, struct port state)
{
	for (int rail = first; rail < first + count; rail++)
		job.ranks[rank].ports[rail] = state;
}

static void restore_all(void)
{
	for_each_rank(rank) set_rails(rank, 0, RAILS_MAX, sound);
}

static uint64_t counter(int rank, int rail, const char *name)
{
	char full[64];
	uint64_t value;

	snprintf(full, sizeof(full), "rail%d.%s", rail, name);
	OK(shunt_stat(job.ranks[rank].ctx, full, &value));
	return value;
}

/* Waits for a receive to fail, and returns how. */
static int await_failure(int rank, int peer, uint64_t time)
{
	uint64_t deadline = job.now + time;
	struct shunt_req *req;
	int ret = shunt_recv(job.ranks[rank].world, NULL, 0, peer, 2, 0, NULL, &req);

	if (ret)
		return ret;
	while ((ret = shunt_wait(req, 0)) == -ETIMEDOUT) {
		CHECK(job.now < deadline);
		job_step();
	}
	return ret;
}

static void await_loss(int rank, int peer)
{
	int ret = await_failure(rank, peer, PATIENCE);

	CHECK(ret == -EHOSTDOWN || ret == -EHOSTUNREACH);
}

/* Ranks differ in all the settings in which they may. */
static void draw_job(int rdma_rails, int stream_rails)
{
	static const char *const eager_limits[] = { "auto", "auto", "0", "3000", "200k" };
	static const char *const pinned_limits[] = { "1G", "1G", "6M", "128k" };
	static char settings[RANKS_MAX][256];
	bool mix = !random_below(3), tight = !random_below(4);

	job.size = 2 + !random_below(4);
	job.rdma_rails = rdma_rails;
	job.stream_rails = stream_rails;
	job.one_subnet = !random_below(3);
	for_each_rank(rank)
	{
		int max_rails = random_below(2) ? 4 : 1 + (int)random_below(3);
		const char *eager_limit = eager_limits[random_below(ARRAY_SIZE(eager_limits))];

		snprintf(settings[rank], sizeof(settings[rank]),
			 "mix_transports = %d\nunexpected_limit = %s\nmax_rails = %d\n"
			 "eager_limit = %s\npinned_limit = %s",
			 mix, tight ? "256k" : "64M", max_rails, eager_limit,
			 pinned_limits[random_below(ARRAY_SIZE(pinned_limits))]);
		job.ranks[rank].settings = settings[rank];
	}
}

static void draw_any_job(void)
{
	int rdma_rails = (int)random_below(4);

	draw_job(rdma_rails, (int)random_below(3) + !rdma_rails);
}

static void cut_any_but(int spared)
{
	static const struct port states[] = {
		{ .cut_out = true, .cut_in = true },
		{ .cut_out = true },
		{ .cut_in = true },
		{ .unplugged = true },
	};
	int rank = random_rank(), rail = random_rail();

	if (rail != spared)
		job.ranks[rank].ports[rail] = states[random_below(ARRAY_SIZE(states))];
}

static void cause_mishap(int spared)
{
	int rank = random_rank(), rail = random_rail();
	uint64_t choice = random_below(9);

	if (choice < 4) {
		cut_any_but(spared);
	} else if (choice == 4) {
		OK(shunt_reconnect(job.ranks[rank].world, (rank + 1) % job.size));
	} else if (choice == 5) {
		/* For longer, with its RDMA rails cut, it would look dead. */
		job.ranks[rank].paused_until =
			job.now + random_time(job.rdma_rails ? 100 * MILLISECOND : 3 * SECOND);
	} else {
		for_each_rank(other) job.ranks[other].ports[rail] = sound;
	}
}

/* Once all is quiet, moves the counts of packets to just before they wrap. */
static void age_counts(void)
{
	const uint32_t age = UINT32_MAX - 100;

	let_pass(2 * SECOND);
	for_each_rank(rank)
	{
		list_for_each(peer, &job.ranks[rank].ctx->known_peers, struct shunt_peer, entry) {
			peer->next_sequence += age;
			peer->expected += age;
			for_each_strand(strand, peer) {
				strand->received += age;
				strand->acknowledged += age;
			}
		}
	}
}

/* One rail is spared, but for moments; the job may start and end amid the cuts. */
static void mishaps(void)
{
	int spared;

	draw_any_job();
	spared = random_rail();
	if (seed % 2)
		cut_any_but(spared);
	job_start();
	if (seed % 4 == 0)
		age_counts();
	traffic_open();
	for (int round = 0; round < 24; round++) {
		traffic_run(12, random_time(4 * MILLISECOND));
		cause_mishap(spared);
		if (!job.rdma_rails && !random_below(8)) {
			int rank = random_rank();

			job.ranks[rank].ports[spared] = severed;
			traffic_run(4, random_time(3 * SECOND));
			job.ranks[rank].ports[spared] = sound;
		}
		traffic_run(4, random_time(2 * SECOND));
		if (!random_below(6))
			traffic_drain();
	}
	traffic_close();
	cause_mishap(spared);
}

/* A rail that has failed is used again, and its counters tell the story. */
static void rail_returns(void)
{
	uint64_t before;

	*(seed % 2 ? &job.rdma_rails : &job.stream_rails) = 2;
	job_start();
	traffic_open();
	traffic_run(50, SECOND);
	job.ranks[1].ports[1] = severed;
	traffic_run(100, 3 * SECOND);
	traffic_drain();
	CHECK(counter(0, 1, "failures") == 1 && !counter(0, 0, "failures"));
	before = counter(0, 1, "packets_sent");
	restore_all();
	let_pass(3 * SECOND);
	traffic_run(200, SECOND);
	CHECK(counter(0, 1, "recoveries") == 1 && counter(0, 1, "packets_sent") > before);
	traffic_close();
}

static void death_is_noticed(void)
{
	draw_any_job();
	job_start();
	let_pass(random_time(SECOND));
	wire_kill(1);
	for_each_rank(rank) CHECK(rank == 1 || await_failure(rank, 1, 2 * SECOND) == -EHOSTDOWN);
}

static void death_amid_mishaps(void)
{
	draw_any_job();
	job.size = 2;
	job_start();
	traffic_open();
	for (int round = 0; round < 3; round++) {
		traffic_run(30, random_time(SECOND));
		cut_any_but(0);
	}
	/* Not by the survivor: over RDMA alone it would then take the death for a pause. */
	if (seed % 2)
		OK(shunt_reconnect(job.ranks[1].world, 0));
	traffic_run(30, random_time(4 * MILLISECOND));
	wire_kill(1);
	await_loss(0, 1);
	traffic_abandon(0, 1);
	traffic_abandon(1, 0);
}

/* The other rank had no cause to give up, and finds all its calls declined. */
static void one_end_gives_up(void)
{
	job.stream_rails = 2;
	job.ranks[0].settings = "rail_timeout = 100ms";
	job_start();
	let_pass(SECOND);
	set_rails(0, 0, 2, (struct port){ .unplugged = true });
	CHECK(await_failure(0, 1, SECOND) == -EHOSTUNREACH);
	restore_all();
	CHECK(await_failure(1, 0, PATIENCE) == -EHOSTUNREACH);
}

/* Both ends can pin the message on one rail only, which may be the one that never connects. */
static void dial_is_never_answered(void)
{
	job.rdma_rails = 2;
	job.ranks[0].settings = job.ranks[1].settings =
		seed % 4 < 2 ? "pinned_limit = 1M" : "max_rails = 1";
	job.ranks[1].ports[seed % 2] = severed;
	job_start();
	traffic_message(0, 1, 400 * KIB);
}

/* The rail that is left has been out for so long that it is seldom dialled. */
static void rails_take_turns(void)
{
	*(seed % 2 ? &job.rdma_rails : &job.stream_rails) = 2;
	job.ranks[1].ports[1] = severed;
	job_start();
	let_pass(200 * SECOND + random_below(30 * SECOND));
	job.ranks[1].ports[1] = sound;
	job.ranks[1].ports[0] = severed;
	traffic_message(0, 1, 400 * KIB);
}

/* The spares are on the same fabric, and must not keep the fallback from being tried. */
static void fabric_fails(void)
{
	job.rdma_rails = 2;
	job.stream_rails = 1;
	job.one_subnet = true;
	job_start();
	let_pass(SECOND);
	set_rails(1, 0, 2, severed);
	traffic_message(0, 1, 400 * KIB);
}

/* It closes its paths and is gone, so the NIC has nothing on which to give a verdict. */
static void peer_vanishes_during_a_dial(void)
{
	job.rdma_rails = 1 + seed % 2;
	job.one_subnet = seed % 4 > 1;
	job_start();
	let_pass(SECOND);
	OK(shunt_reconnect(job.ranks[1].world, 0));
	wire_kill(1);
	await_loss(0, 1);
}

/* To the NIC it could be paused, but its kernel refuses the fallback's call. */
static void reconnect_to_the_dead(void)
{
	job.rdma_rails = job.stream_rails = 1;
	job_start();
	let_pass(SECOND);
	wire_kill(1);
	OK(shunt_reconnect(job.ranks[0].world, 1));
	await_loss(0, 1);
}

static void pause_is_not_death(void)
{
	draw_any_job();
	job_start();
	traffic_open();
	traffic_run(30, SECOND + random_time(SECOND));
	job.ranks[1].paused_until = job.now + 40 * SECOND;
	if (seed % 2)
		OK(shunt_reconnect(job.ranks[0].world, 1));
	traffic_run(30, 41 * SECOND);
	traffic_close();
}

/* One rail has called the peer dead, and the other is between two paths. */
static void reconnect_under_suspicion(void)
{
	job.rdma_rails = job.stream_rails = 1;
	job.ranks[0].settings = job.ranks[1].settings = "mix_transports = on";
	job_start();
	let_pass(SECOND);
	job.ranks[1].ports[0] = severed;
	job.ranks[1].paused_until = job.now + 2 * SECOND;
	let_pass(2 * SECOND - 20 * MILLISECOND);
	OK(shunt_reconnect(job.ranks[1].world, 0));
	traffic_message(0, 1, KIB);
}

/* With these the two would number their strands differently. */
static void ranks_disagree_on_mixing(void)
{
	job.rdma_rails = job.stream_rails = 2;
	job.ranks[0].settings = "mix_transports = on";
	job.outcome = -EINVAL;
	job_start();
}

#define CASE(name, seeds)          \
	{                          \
#name, name, seeds \
	}

const struct test_case cases[] = {
	CASE(mishaps, 300),
	CASE(rail_returns, 4),
	CASE(death_is_noticed, 40),
	CASE(death_amid_mishaps, 60),
	CASE(pause_is_not_death, 10),
	CASE(one_end_gives_up, 2),
	CASE(dial_is_never_answered, 8),
	CASE(peer_vanishes_during_a_dial, 12),
	CASE(rails_take_turns, 4),
	CASE(fabric_fails, 2),
	CASE(reconnect_under_suspicion, 4),
	CASE(reconnect_to_the_dead, 2),
	CASE(ranks_disagree_on_mixing, 1),
	{ 0 },
};
