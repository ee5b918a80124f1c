// SPDX-License-Identifier: MIT
/* Checks the verbs rail against rail.h, between two soft-RoCE devices, with and without quirks. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ends.h"

/* Longer than the NIC's retries and the questions after them. */
#define LONG_PAUSE (1500 * MILLISECOND)

static void packets_arrive_whole_and_in_order(void **state)
{
	unsigned int seed = 1;

	join(1);
	assert_int_equal(!verbs_rail(a->rail)->srq, quirks.limited);
	for (int i = 0; i < 1500; i++) {
		struct side *side = &sides[rand_r(&seed) % 2];
		size_t len = i < 260 ? (size_t)i : PACKET_MAX >> rand_r(&seed) % 14;
		unsigned int flags = i < 260 || rand_r(&seed) % 8 == 0 ? 0 : SHUNT_SEND_MORE;

		STEP_UNTIL(side_send(side, len, flags), a, b);
	}
	a->rail->ops->flush(a->rail);
	b->rail->ops->flush(b->rail);
	settle();
}

static void held_packets_share_a_doorbell(void **state)
{
	static const size_t lens[] = { 8, 1000, PACKET_MAX };

	join(1);
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		uint64_t doorbells = a->stats.doorbells;

		for (int j = 0; j < 16; j++)
			assert_true(side_send(a, lens[i], SHUNT_SEND_MORE));
		assert_int_equal(a->stats.doorbells, doorbells);
		a->rail->ops->flush(a->rail);
		assert_int_equal(a->stats.doorbells, doorbells + 1);
		settle();
	}
}

static void transfers_are_split_queued_and_ordered(void **state)
{
	static struct shunt_transfer transfers[202];
	size_t big = MIN(verbs_rail(a->rail)->port.message_max, 8 * MIB) + 4097;
	size_t len = 2 * big + 20000;
	struct region local = take_region(a, len, 'a'), remote = take_region(b, len, 'b');

	join(1);
	transfers[0] = between(&local, &remote, 0, big, true);
	transfers[1] = between(&local, &remote, big, big, false);
	for (size_t i = 0; i < 200; i++)
		transfers[2 + i] = between(&local, &remote, 2 * big + 100 * i, 100, i % 2);
	for (size_t i = 0; i < ARRAY_SIZE(transfers); i++)
		a->rail->ops->transfer(a->path, &transfers[i]);
	assert_true(side_send(a, 8, 0));
	STEP_UNTIL(a->transferred == ARRAY_SIZE(transfers) || a->verdict != NO_VERDICT, a, NULL);
	assert_string_equal(a->why, "");
	assert_true(!memcmp(local.bytes, remote.bytes, len));
	assert_true(!memchr(local.bytes, 'b', big) && !memchr(local.bytes + big, 'a', big));
	free_region(a, &local);
	free_region(b, &remote);
}

static void a_refused_transfer_is_not_tried_again(void **state)
{
	struct region local = take_region(a, 4096, 'a'), remote = take_region(b, 100, 'b');
	struct shunt_transfer transfer = between(&local, &remote, 0, 4096, true);

	join(1);
	a->rail->ops->transfer(a->path, &transfer);
	STEP_UNTIL(a->verdict != NO_VERDICT, a, NULL);
	assert_int_equal(a->verdict, SHUNT_BREAK_UNREACHABLE);
	assert_non_null(strstr(a->why, "remote access"));
	assert_int_equal(a->transferred, 0);
	free_region(a, &local);
	free_region(b, &remote);
}

static void handshakes_survive_loss_doubles_and_races(void **state)
{
	quirks.lost_percent = 20;
	quirks.doubled_percent = 40;
	for (uint32_t epoch = 1; epoch <= 18; epoch++) {
		/* One end, the other, then both at once. */
		for (uint32_t i = 0; i < 2; i++) {
			if (epoch % 3 == i)
				continue;
			if (sides[i].path)
				side_hang_up(&sides[i]);
			side_connect(&sides[i], &sides[1 - i], epoch);
		}
		STEP_UNTIL(joined(epoch), a, b);
		exchange();
	}
}

static void a_stale_epoch_is_refused(void **state)
{
	struct shunt_path *current;

	join(5);
	current = a->path;
	side_connect(a, b, 4);
	STEP_UNTIL(a->verdict != NO_VERDICT, a, b);
	assert_int_equal(a->verdict, SHUNT_BREAK_RETRY);
	a->path = current;
	a->readies = 1;
	a->verdict = NO_VERDICT;
	exchange();
}

static void a_pause_only_delays_a_handshake(void **state)
{
	a->rail->proven = true;
	side_connect(a, b, 1);
	pass_seconds(a, 300);
	STEP_UNTIL(b->path, b, NULL);
	pass_seconds(b, 60);
	assert_int_equal(b->readies, 0);
	STEP_UNTIL(joined(1), a, b);
	exchange();
	assert_int_equal(b->offers, 1);
}

static void another_job_gets_no_answer(void **state)
{
	b->key = 1;
	side_connect(a, b, 1);
	STEP_FOR(50 * MILLISECOND, a, b);
	pass_seconds(a, 5);
	assert_int_equal(a->verdict, NO_VERDICT);
	pass_seconds(a, 10);
	STEP_FOR(50 * MILLISECOND, a, b);
	assert_int_equal(a->verdict, SHUNT_BREAK_UNREACHABLE);
	assert_int_equal(b->offers, 0);
}

static void a_paused_receiver_is_not_dead_and_starves_nobody(void **state)
{
	struct shunt_path *stalled;
	struct side c;
	uint32_t sent;

	join(1);
	while (side_send(a, PACKET_MAX, 0))
		side_step(a);
	flood(a);
	stalled = a->path;
	sent = a->sent;
	assert_int_equal(side_open(&c, 2, "rxe1:1", NULL), 0);
	side_connect(a, &c, 1);
	STEP_UNTIL(a->readies, a, &c);
	for (int i = 0; i < 100; i++)
		STEP_UNTIL(side_send(a, PACKET_MAX, 0), a, &c);
	STEP_FOR(LONG_PAUSE, a, &c);
	assert_int_equal(c.received, 100);
	side_hang_up(a);
	side_close(&c);
	a->path = stalled;
	a->sent = sent;
	settle();
}

static void a_close_during_a_pause_is_no_death(void **state)
{
	join(1);
	side_hang_up(a);
	assert_true(side_send(b, 8, 0));
	usleep(LONG_PAUSE / MICROSECOND);
	STEP_UNTIL(b->verdict != NO_VERDICT, b, NULL);
	assert_int_equal(b->verdict, SHUNT_BREAK_RETRY);
	assert_int_equal(a->received, 0);
}

static void a_close_whose_notices_are_lost_is_no_death(void **state)
{
	join(1);
	quirks.lost_percent = 100;
	side_hang_up(a);
	pass_seconds(a, 1);
	assert_true(list_empty(&verbs_rail(a->rail)->paths));
	quirks.lost_percent = 0;
	STEP_UNTIL(b->verdict != NO_VERDICT, a, b);
	assert_int_equal(b->verdict, SHUNT_BREAK_RETRY);
}

static void a_quiet_path_finds_its_peer_dead(void **state)
{
	join(1);
	side_close(b);
	STEP_UNTIL(a->verdict != NO_VERDICT, a, NULL);
	assert_int_equal(a->verdict, SHUNT_BREAK_DEAD);
}

static void nothing_lands_after_a_close(void **state)
{
	struct region local = take_region(a, 4096, 'a'), remote = take_region(b, 4096, 'b');
	struct shunt_transfer transfer = between(&local, &remote, 0, 4096, true);

	join(1);
	flood(a);
	side_hang_up(b);
	a->rail->ops->transfer(a->path, &transfer);
	STEP_UNTIL(a->verdict != NO_VERDICT, a, b);
	join(2);
	exchange();
	assert_null(memchr(remote.bytes, 'a', 4096));
	assert_int_equal(a->transferred, 0);
	free_region(a, &local);
	free_region(b, &remote);
}

/* More paths than datagrams fit in a burst, or than the first completion queue covers. */
static void many_full_paths_can_fail_at_once(void **state)
{
	struct shunt_path *paths[DATAGRAMS_OUT + 6];
	struct verbs_rail *rail = verbs_rail(a->rail);
	unsigned int buffers = rail->free_count;

	a->promiscuous = b->promiscuous = true;
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		side_connect(a, b, i);
		paths[i] = a->path;
	}
	STEP_UNTIL(a->readies == ARRAY_SIZE(paths) && b->readies == a->readies, a, b);
	side_close(b);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		for (a->path = paths[i]; side_send(a, a->sent % 16 ? 8 : 300, 0);)
			;
	STEP_UNTIL(list_empty(&rail->paths), a, NULL);
	assert_int_equal(a->verdict, SHUNT_BREAK_DEAD);
	assert_int_equal(rail->free_count, buffers);
}

static void the_datagram_queue_recovers_from_an_error(void **state)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	for (int i = 0; i < 2; i++)
		assert_int_equal(
			ibv_modify_qp(verbs_rail(sides[i].rail)->datagrams.qp, &attr, IBV_QP_STATE),
			0);
	join(1);
	exchange();
}

static void an_armed_rail_wakes_its_sleeper(void **state)
{
	struct pollfd sleeper = { .fd = b->epoll, .events = POLLIN };

	join(1);
	for (int i = 0; i < 3; i++) {
		b->rail->ops->arm(b->rail);
		assert_int_equal(poll(&sleeper, 1, 0), 0);
		assert_true(side_send(a, 8, 0));
		assert_int_equal(poll(&sleeper, 1, 10000), 1);
		side_step(b);
		settle();
	}
}

int main(void)
{
	const struct CMUnitTest either[] = {
		CASE(packets_arrive_whole_and_in_order),
		CASE(held_packets_share_a_doorbell),
		CASE(transfers_are_split_queued_and_ordered),
		CASE(a_paused_receiver_is_not_dead_and_starves_nobody),
		CASE(a_close_during_a_pause_is_no_death),
		CASE(a_quiet_path_finds_its_peer_dead),
		CASE(nothing_lands_after_a_close),
		CASE(handshakes_survive_loss_doubles_and_races),
	};
	const struct CMUnitTest plain[] = {
		CASE(a_refused_transfer_is_not_tried_again),
		CASE(a_stale_epoch_is_refused),
		CASE(a_pause_only_delays_a_handshake),
		CASE(another_job_gets_no_answer),
		CASE(a_close_whose_notices_are_lost_is_no_death),
		CASE(many_full_paths_can_fail_at_once),
		CASE(the_datagram_queue_recovers_from_an_error),
		CASE(an_armed_rail_wakes_its_sleeper),
	};
	int failures = cmocka_run_group_tests(either, NULL, NULL);

	quirks.limited = false;
	failures += cmocka_run_group_tests(either, NULL, NULL);
	return failures + cmocka_run_group_tests(plain, NULL, NULL);
}
