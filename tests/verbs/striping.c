// SPDX-License-Identifier: MIT
/* Sends, puts and gets over two RDMA rails, and beside tcp. Ranks 0 and 1 do the work. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tally.h"

#define ROUNDS 4
#define PARTS 4
#define TOTAL ((uint64_t)ROUNDS * PARTS * LONG_LEN)

/* An empty message follows each long one, under the same tag, and must not overtake it. */
static void send_round(struct job *job, uint8_t *bytes, uint64_t seed)
{
	struct shunt_status statuses[2 * PARTS];
	struct shunt_req *reqs[2 * PARTS];

	for (size_t i = 0; i < ARRAY_SIZE(reqs); i++) {
		uint8_t *part = bytes + i / 2 * LONG_LEN;

		statuses[i] = (struct shunt_status){ 0 };
		if (job->rank == 1) {
			OK(shunt_recv(job->world, part, LONG_LEN, 0, 1, 0, &statuses[i], &reqs[i]));
			continue;
		}
		if (i % 2 == 0)
			test_fill(part, LONG_LEN, seed + i);
		OK(shunt_send(job->world, part, i % 2 ? 0 : LONG_LEN, 1, 1, &reqs[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(reqs); i++) {
		OK(shunt_wait(reqs[i], -1));
		if (job->rank == 1)
			CHECK_EQUAL(statuses[i].len, i % 2 ? 0 : LONG_LEN);
		if (i % 2 == 0)
			CHECK_DATA(bytes + i / 2 * LONG_LEN, LONG_LEN, seed + i);
	}
}

static struct tally send_rounds(struct job *job, enum memory_kind kind)
{
	struct memory memory = test_memory_take(job, kind, PARTS * LONG_LEN, NULL);
	struct tally tally;

	test_note("sending from %s", test_memory_names[kind]);
	tally_start(job, &tally);
	for (uint64_t round = 0; job->rank < 2 && round < ROUNDS; round++)
		send_round(job, memory.bytes, 100 * round);
	tally_stop(job, &tally);
	test_memory_free(job, &memory);
	return tally;
}

static void sends(struct job *job)
{
	for (enum memory_kind kind = MEMORY_HEAP; kind <= MEMORY_SHUNT; kind++) {
		struct tally tally = send_rounds(job, kind);

		check_striped(job, &tally, TOTAL);
		CHECK_EQUAL(tally.direct, TOTAL);
	}
}

TEST(send_is_striped_in_order, 2)
{
	with_own_devices(job, "", "transports = verbs", sends);
}

static void sends_on_one_rail(struct job *job)
{
	struct tally tally = send_rounds(job, MEMORY_SHUNT);

	CHECK_EQUAL(tally.direct, TOTAL);
	CHECK_AT_MOST(TOTAL, MAX(tally.sent[0], tally.sent[1]));
	CHECK_AT_MOST(MIN(tally.sent[0], tally.sent[1]), TOTAL / 100);
}

TEST(send_keeps_to_max_rails, 2)
{
	with_own_devices(job, "", "transports = verbs\nmax_rails = 1", sends_on_one_rail);
}

/* In odd rounds the notification comes alone, and has the least reason to wait. */
static void put_round(struct shunt_window *window, uint8_t *bytes, uint64_t round)
{
	struct shunt_req *reqs[PARTS + 1];
	int count = 0;

	test_fill(bytes, PARTS * LONG_LEN, round);
	for (size_t at = 0; at < (PARTS - 1 + round % 2) * LONG_LEN; at += LONG_LEN)
		OK(shunt_put(window, bytes + at, LONG_LEN, 1, at, &reqs[count++]));
	OK(shunt_put_notify(window, bytes + (PARTS - 1) * LONG_LEN, round % 2 ? 0 : LONG_LEN, 1,
			    (PARTS - 1) * LONG_LEN, 0, round, &reqs[count++]));
	OK(shunt_wait_all(reqs, count, -1));
}

/* Each part's end is the last to land, and reading the rest would give it time to. */
static void await_round(struct shunt_window *window, const uint8_t *bytes, uint64_t round)
{
	uint8_t *wanted = test_calloc(PARTS, LONG_LEN);
	unsigned int slot;
	uint64_t value;

	test_fill(wanted, PARTS * LONG_LEN, round);
	OK(shunt_notify_wait(window, 0, 1, &slot, &value, -1));
	CHECK_EQUAL(value, round);
	for (size_t end = PARTS * LONG_LEN; end >= 4 * KIB; end -= 4 * KIB)
		CHECK(!memcmp(bytes + end - 8, wanted + end - 8, 8));
	CHECK_DATA(bytes, PARTS * LONG_LEN, round);
	free(wanted);
}

static void puts_notify(struct job *job)
{
	struct exposed exposed = test_expose(job, MEMORY_SHUNT, PARTS * LONG_LEN, 1);
	struct tally tally;

	tally_start(job, &tally);
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		if (job->rank == 0)
			put_round(exposed.window, exposed.memory.bytes, round);
		else if (job->rank == 1)
			await_round(exposed.window, exposed.memory.bytes, round);
		OK(shunt_barrier(job->world, NULL));
	}
	tally_stop(job, &tally);
	check_striped(job, &tally, TOTAL);
	CHECK_EQUAL(tally.direct, TOTAL);
	test_withdraw(job, &exposed);
}

TEST(put_is_striped_ahead_of_its_notification, 2)
{
	with_own_devices(job, "", "transports = verbs", puts_notify);
}

static void gets_after_puts(struct job *job)
{
	struct exposed exposed = test_expose(job, MEMORY_SHUNT, PARTS * LONG_LEN, 0);
	struct memory back = test_memory(job, MEMORY_SHUNT, PARTS * LONG_LEN);
	struct tally tally;

	/* Each rail takes other bytes of the get than of the put, whose length differs. */
	for (uint64_t round = 0; job->rank == 0 && round < 2; round++) {
		test_fill(exposed.memory.bytes, back.len, round);
		OK(shunt_put(exposed.window, exposed.memory.bytes, back.len, 1, 0, NULL));
		OK(shunt_flush(exposed.window, 1, NULL));
		for (size_t end = back.len; end; end -= LONG_LEN)
			OK(shunt_get(exposed.window, back.bytes + end - LONG_LEN, LONG_LEN, 1,
				     end - LONG_LEN, NULL));
		CHECK_DATA(back.bytes, back.len, round);
	}
	tally_start(job, &tally);
	for (int round = 0; job->rank == 0 && round < ROUNDS; round++) {
		memset(back.bytes, 0, back.len);
		OK(shunt_get(exposed.window, back.bytes, back.len, 1, 0, NULL));
		CHECK_DATA(back.bytes, back.len, 1);
	}
	tally_stop(job, &tally);
	check_striped(job, &tally, TOTAL);
	CHECK_EQUAL(tally.direct, TOTAL);
	test_memory_free(job, &back);
	test_withdraw(job, &exposed);
}

TEST(get_is_striped_and_sees_flushed_puts, 2)
{
	with_own_devices(job, "", "transports = verbs", gets_after_puts);
}

struct mixture {
	struct tally verbs;
	/* What came over tcp, by Shunt's count and by the kernel's. */
	uint64_t counted;
	uint64_t received;
};

static struct mixture send_beside_tcp(struct job *job)
{
	struct mixture mixture = { .received = interface_flow("self", 0).received };

	mixture.verbs = send_rounds(job, MEMORY_SHUNT);
	mixture.received = test_sum(job, interface_flow("self", 0).received - mixture.received);
	mixture.counted = test_sum(job, test_stat(job, "eth0.bytes_received"));
	if (job->rank == 0)
		printf("KiB on the interfaces: verbs %zu and %zu, tcp %zu\n",
		       mixture.verbs.sent[0] / KIB, mixture.verbs.sent[1] / KIB,
		       mixture.received / KIB);
	return mixture;
}

static void unmixed(struct job *job)
{
	struct mixture mixture = send_beside_tcp(job);

	check_striped(job, &mixture.verbs, TOTAL);
	CHECK_EQUAL(mixture.counted, 0);
	CHECK_AT_MOST(mixture.received, TOTAL / 1000);
}

static void mixed(struct job *job)
{
	struct mixture mixture = send_beside_tcp(job);

	CHECK_AT_MOST(TOTAL / 50, mixture.counted);
	CHECK_AT_MOST(mixture.counted, mixture.received);
	/* Packets count at both ends of a verbs rail. */
	for (int rail = 0; rail < RAILS; rail++) {
		CHECK_AT_MOST(TOTAL / 50, mixture.verbs.counted[rail] / 2);
		CHECK_AT_MOST(mixture.verbs.counted[rail] / 2, mixture.verbs.sent[rail]);
	}
	CHECK_EQUAL(mixture.verbs.direct + mixture.verbs.copied, TOTAL);
}

/* These two need a host for each rank. */
TEST(tcp_is_idle_beside_rdma, 2)
{
	with_own_devices(job, ",eth0", "", unmixed);
}

TEST(tcp_is_mixed_in_when_asked, 2)
{
	with_own_devices(job, ",eth0", "mix_transports = yes", mixed);
}
