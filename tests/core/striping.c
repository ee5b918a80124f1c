// SPDX-License-Identifier: MIT
/* Shares, the strand for short packets, and rates, for a made-up peer on a made-up clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "core/peer.h"

#define STRANDS 4
#define ALL ((1U << STRANDS) - 1)
/* In bytes a millisecond. */
#define MBIT 125

static const struct shunt_rail_ops no_ops;
static struct shunt_rail rail = { .ops = &no_ops, .latency_ns = 15000 };
static struct shunt_strand strands[STRANDS];
static struct shunt_peer *peer;
static struct shunt ctx;
static uint64_t now;

static uint64_t read_clock(void *arg)
{
	return now;
}

static int set_up(void **state)
{
	peer = calloc(1, sizeof(*peer));
	ctx = (struct shunt){ .config.clock = read_clock, .settings.max_rails = STRANDS };
	now = 1000 * SECOND;
	*peer = (struct shunt_peer){ .ctx = &ctx, .rank = 1, .strands = strands };
	for (; peer->strand_count < STRANDS; peer->strand_count++)
		strands[peer->strand_count] = (struct shunt_strand){ .peer = peer,
								     .rail = &rail,
								     .resumed = true,
								     .nominal = 10000 * MBIT,
								     .rate = 200 * MBIT,
								     .window = SHUNT_WINDOW_MIN };
	shunt_steer_review(peer);
	return 0;
}

static int tear_down(void **state)
{
	free(peer);
	return 0;
}

/* Returns into how many parts. */
static int divide(size_t len, size_t shares[STRANDS])
{
	int parts = 0;

	memset(shares, 0, STRANDS * sizeof(*shares));
	for (; len; parts++) {
		struct shunt_share share = shunt_stripe_share(peer, ALL, len, now);

		assert_in_range(share.len, 1, len);
		shares[share.strand - strands] += share.len;
		shunt_stripe_load(share.strand, share.len, now);
		len -= share.len;
	}
	return parts;
}

/* With any rates and backlogs, the last byte arrives hardly later than it possibly could. */
static void shares_finish_together(void **state)
{
	unsigned int seed = 1;

	for (int round = 0; round < 2000; round++) {
		size_t len = 1 + (size_t)rand_r(&seed) % (KIB << rand_r(&seed) % 12),
		       shares[STRANDS];
		uint64_t busy[STRANDS], finish = 0;
		double room = 0;

		for (int i = 0; i < STRANDS; i++) {
			strands[i].rate = 100 * MBIT << rand_r(&seed) % 6;
			busy[i] = (uint64_t)rand_r(&seed) % 2 *
				  ((uint64_t)rand_r(&seed) % MILLISECOND);
			strands[i].free_at = now + busy[i];
		}
		assert_in_range(divide(len, shares), 1, STRANDS);
		for (int i = 0; i < STRANDS; i++)
			if (shares[i])
				finish = MAX(finish, strands[i].free_at - now);
		/* What the strands could have carried by 150 us earlier. */
		for (int i = 0; i < STRANDS; i++)
			if (finish > busy[i] + 150 * MICROSECOND)
				room += (double)(finish - busy[i] - 150 * MICROSECOND) *
					strands[i].rate / MILLISECOND;
		assert_true(room < (double)len);
	}
}

static void a_part_must_repay_its_cost(void **state)
{
	size_t shares[STRANDS];

	assert_int_equal(divide(16 * KIB, shares), STRANDS);
	now += SECOND;
	for (int i = 0; i < STRANDS; i++)
		strands[i].rate = 100000 * MBIT;
	assert_int_equal(divide(16 * KIB, shares), 1);
	assert_int_equal(shares[peer->express - strands], 16 * KIB);
	assert_int_equal(divide(4 * MIB, shares), STRANDS);
}

static void the_end_of_a_stream_waits_for_a_fast_strand(void **state)
{
	strands[0].rate = MBIT;
	assert_null(shunt_stripe_part(peer, ALL, 1, 64 * KIB, now).strand);
	assert_ptr_equal(shunt_stripe_part(peer, ALL, 1, 64 * MIB, now).strand, strands);
}

static void a_wide_round_takes_the_rails_in_turn(void **state)
{
	for (unsigned int turn = 0; turn < 8; turn++)
		assert_int_equal(shunt_stripe_strands(peer, 16 * KIB, 8, turn),
				 1U << turn % STRANDS);
	assert_int_equal(shunt_stripe_strands(peer, 16 * KIB, 3, 0), ALL);
	strands[2].rate /= 2;
	assert_int_equal(shunt_stripe_strands(peer, 16 * KIB, 8, 0), ALL);
}

static void short_packets_take_the_quickest_strand(void **state)
{
	for (int i = 0; i < STRANDS; i++) {
		strands[i].echoes = SHUNT_ECHOES;
		strands[i].round_trip = (uint32_t)(40 - i) * MICROSECOND;
	}
	shunt_steer(peer);
	assert_ptr_equal(peer->express, &strands[0]);
	strands[0].round_trip = MILLISECOND;
	shunt_steer(peer);
	assert_ptr_equal(peer->express, &strands[1]);
	strands[1].flight = strands[3].flight = MIB;
	shunt_steer(peer);
	assert_ptr_equal(peer->express, &strands[2]);
	strands[2].resumed = strands[1].resumed = false;
	strands[3].flight = 0;
	shunt_steer_review(peer);
	assert_ptr_equal(peer->express, &strands[3]);
}

static void max_rails_leaves_the_rest_standing_by(void **state)
{
	ctx.settings.max_rails = 2;
	shunt_steer_review(peer);
	assert_int_equal(peer->usable, 3);
	strands[0].resumed = false;
	strands[0].fault = SHUNT_FAULT_CUT;
	shunt_steer_review(peer);
	assert_int_equal(peer->usable, 6);
}

/* The peer's clock is far from ours. We poll just before the packet comes, unless `absent`. */
static void arrive(struct shunt_strand *strand, uint64_t sent, bool absent)
{
	struct shunt_header header = { .len = 16 * KIB, .rank = shunt_stamp(sent + 3 * SECOND) };

	if (!absent)
		shunt_meter_poll(&ctx);
	shunt_meter_poll(&ctx);
	shunt_meter_arrival(strand, &header);
}

/* Bursts of eight packets, with pauses, for `time`. */
static void stream(struct shunt_strand *strand, uint32_t rate, uint64_t time)
{
	for (uint64_t end = now + time; now < end; now += 3 * MILLISECOND) {
		struct shunt_header ack = { .rank = shunt_stamp(now + 3 * SECOND) };
		uint64_t sent = now;

		shunt_meter_ack(strand, &ack);
		for (int i = 0; i < 8; i++) {
			now += 16 * KIB * MILLISECOND / rate;
			arrive(strand, sent, false);
		}
	}
}

static void rates_follow_a_change_within_a_second(void **state)
{
	stream(strands, 400 * MBIT, SECOND);
	assert_in_range(shunt_meter_report(strands), 390 * MBIT, 410 * MBIT);
	stream(strands, 100 * MBIT, SECOND);
	assert_in_range(shunt_meter_report(strands), 95 * MBIT, 105 * MBIT);
	stream(strands, 400 * MBIT, SECOND);
	assert_in_range(shunt_meter_report(strands), 380 * MBIT, 410 * MBIT);
}

static void an_absent_receiver_spoils_no_rate(void **state)
{
	stream(strands, 200 * MBIT, SECOND);
	for (int i = 0; i < 20; i++) {
		shunt_meter_poll(&ctx);
		now += 20 * MILLISECOND;
		arrive(strands, now - 20 * MILLISECOND, true);
	}
	assert_in_range(shunt_meter_report(strands), 190 * MBIT, 210 * MBIT);
}

static void a_strand_thought_slow_is_tried_again(void **state)
{
	strands[3].rate = MBIT;
	for (int look = 0; look < 8; look++) {
		strands[1].loaded = true;
		assert_true(shunt_stripe_explore(peer));
	}
	assert_int_equal(strands[3].rate, strands[1].rate);
	assert_false(shunt_stripe_explore(peer));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(shares_finish_together),
		CASE(a_part_must_repay_its_cost),
		CASE(the_end_of_a_stream_waits_for_a_fast_strand),
		CASE(a_wide_round_takes_the_rails_in_turn),
		CASE(short_packets_take_the_quickest_strand),
		CASE(max_rails_leaves_the_rest_standing_by),
		CASE(rates_follow_a_change_within_a_second),
		CASE(an_absent_receiver_spoils_no_rate),
		CASE(a_strand_thought_slow_is_tried_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
