// SPDX-License-Identifier: MIT
/* One-sided operations on windows over every kind of memory. */
#include <stdlib.h>
#include <string.h>

#include "harness.h"

#define SKEW_MAX 64
#define SLACK (SKEW_MAX + 2 * GUARD_LEN + 1)

static void put_and_get(struct job *job, struct shunt_window *window, const struct memory *target,
			const struct memory *local, size_t len, uint64_t turn)
{
	size_t offset = GUARD_LEN + (turn % 3 ? turn * 7 % SKEW_MAX : 0);
	uint8_t *mine = local->bytes + GUARD_LEN + turn * 11 % SKEW_MAX;
	struct shunt_req *req = NULL, **how = turn % 2 ? &req : NULL;

	test_note("%zu bytes between %s memory and a window on %s memory", len,
		  test_memory_names[local->kind], test_memory_names[target->kind]);
	test_guard(target->bytes, offset + len + GUARD_LEN);
	test_memory_fill(local, mine - local->bytes, len, turn + job->rank);
	OK(shunt_barrier(job->world, NULL));
	OK(shunt_put(window, mine, len, job->next, offset, how));
	OK(shunt_wait_all(&req, 1, -1));
	/* The source is the caller's again, even if the data has not landed. */
	test_memory_fill(local, mine - local->bytes, len, ~turn);
	OK(shunt_flush(window, turn & 2 ? job->next : SHUNT_ALL_PEERS, how));
	OK(shunt_wait_all(&req, 1, -1));
	if (local->kind != MEMORY_READ_ONLY) {
		test_guard(mine - GUARD_LEN, len + 2 * GUARD_LEN);
		OK(shunt_get(window, mine, len, job->next, offset, how));
		OK(shunt_wait_all(&req, 1, -1));
		CHECK_DATA(mine, len, turn + job->rank);
		CHECK_GUARD(mine - GUARD_LEN, GUARD_LEN);
		CHECK_GUARD(mine + len, GUARD_LEN);
	}
	OK(shunt_barrier(job->world, NULL));
	CHECK_DATA(target->bytes + offset, len, turn + job->previous);
	CHECK_GUARD(target->bytes, offset);
	CHECK_GUARD(target->bytes + offset + len, GUARD_LEN);
}

/* Tries one in `stride` of the sizes, starting with a different one in each pairing. */
static void pairing(struct job *job, enum memory_kind target_kind, enum memory_kind local_kind,
		    size_t largest, unsigned int stride)
{
	struct memory target = test_memory(job, target_kind, largest + SLACK);
	struct memory local = test_memory(job, local_kind, largest + SLACK);
	uint64_t turn = target_kind + local_kind;
	struct shunt_window *window;

	OK(shunt_window_create(job->world, target.bytes, target.len, 0, 0, &window));
	for_each_size(len, largest)
		if (++turn % stride == 0)
			put_and_get(job, window, &target, &local, len, turn / stride);
	OK(shunt_window_free(window));
	test_memory_free(job, &target);
	test_memory_free(job, &local);
}

TEST(window_sizes, 1)
{
	pairing(job, MEMORY_HEAP, MEMORY_HEAP, test_scaled(4 * MIB), 1);
	pairing(job, MEMORY_SHUNT, MEMORY_SHUNT, test_scaled(4 * MIB), 1);
}

TEST(window_memory_pairings, 1)
{
	for (enum memory_kind target = 0; target < MEMORY_READ_ONLY; target++)
		for (enum memory_kind local = 0; local < MEMORY_KINDS; local++)
			pairing(job, target, local, MIN(test_scaled(MIB), 2 * MIB), 5);
}

/* Neighbours expose different kinds of memory, and each rank has each of these in turn. */
static void on_each_memory(struct job *job, size_t len, unsigned int slots,
			   void (*body)(struct job *job, struct exposed *exposed))
{
	for (int turn = 0; turn < 3; turn++) {
		enum memory_kind kind = (turn + job->rank) % 3;
		struct exposed exposed = test_expose(job, kind, len, slots);

		test_note("a window on %s memory", test_memory_names[kind]);
		body(job, &exposed);
		test_withdraw(job, &exposed);
	}
}

static size_t uneven_len(int rank)
{
	return (size_t)rank * 4104;
}

static void try_bounds(struct shunt_window *window, int peer)
{
	static const char outside[] = "outside.*window";
	size_t len = uneven_len(peer);
	uint64_t word = 0;

	test_note("the bounds of rank %d", peer);
	OK(shunt_put(window, NULL, 0, peer, len, NULL));
	OK(shunt_get(window, NULL, 0, peer, len, NULL));
	FAILS(shunt_put(window, &word, 1, peer, len, NULL), -ERANGE, outside);
	FAILS(shunt_get(window, &word, 8, peer, len - 7, NULL), -ERANGE, outside);
	FAILS(shunt_put(window, &word, 8, peer, SIZE_MAX - 3, NULL), -ERANGE, outside);
	FAILS(shunt_get(window, &word, PTRDIFF_MAX, peer, 2, NULL), -ERANGE, outside);
	FAILS(shunt_fetch_add(window, 1, peer, len, NULL, NULL), -ERANGE, outside);
	FAILS(shunt_compare_swap(window, 0, 1, peer, len, NULL, NULL), -ERANGE, outside);
	FAILS(shunt_put_notify(window, NULL, 0, peer, 0, peer, 1, NULL), -ERANGE, "slot");
	if (!peer)
		return;
	FAILS(shunt_put_notify(window, &word, 8, peer, len - 7, 0, 1, NULL), -ERANGE, outside);
	OK(shunt_fetch_add(window, 1, peer, len - 8, NULL, NULL));
	OK(shunt_put_notify(window, NULL, 0, peer, 0, peer - 1, 1, NULL));
}

/* Rank r exposes r slots and r times some bytes, from the middle of a buffer. */
TEST(window_bounds_differ, 1)
{
	size_t len = uneven_len(job->rank);

	for (enum memory_kind kind = 0; kind <= MEMORY_SHUNT; kind++) {
		struct memory memory = test_memory(job, kind, len + 2 * GUARD_LEN);
		uint8_t *base = len ? memory.bytes + GUARD_LEN : NULL;
		struct shunt_window *window;

		test_guard(memory.bytes, memory.len);
		memset(memory.bytes + GUARD_LEN, 0, len);
		OK(shunt_window_create(job->world, base, len, job->rank, 0, &window));
		for (int peer = 0; peer < job->size; peer++)
			try_bounds(window, peer);
		OK(shunt_window_free(window));
		if (base)
			CHECK_EQUAL(*(uint64_t *)(base + len - 8), job->size);
		CHECK_GUARD(memory.bytes, GUARD_LEN);
		CHECK_GUARD(memory.bytes + GUARD_LEN + len, GUARD_LEN);
		test_memory_free(job, &memory);
	}
}

static void atomic_values(struct job *job, struct exposed *exposed)
{
	struct shunt_window *window = exposed->window;
	uint64_t high = UINT64_C(1) << 63 | 5, old;
	struct shunt_req *req;

	OK(shunt_fetch_add(window, high, job->next, 8, &old, NULL));
	CHECK_EQUAL(old, 0);
	OK(shunt_compare_swap(window, 5, 1, job->next, 8, &old, NULL));
	CHECK_EQUAL(old, high);
	OK(shunt_compare_swap(window, high, UINT64_MAX, job->next, 8, &old, &req));
	OK(shunt_wait(req, -1));
	CHECK_EQUAL(old, high);
	OK(shunt_fetch_add(window, 3, job->next, 8, &old, &req));
	OK(shunt_wait(req, -1));
	CHECK_EQUAL(old, UINT64_MAX);
	OK(shunt_compare_swap(window, 2, 7, job->next, 8, NULL, NULL));
	OK(shunt_fetch_add(window, -1, job->next, 8, NULL, NULL));
	test_sync(job);
	CHECK(exposed->words[0] == 0 && exposed->words[1] == 6 && exposed->words[2] == 0);
}

TEST(window_atomic_values, 1)
{
	on_each_memory(job, 24, 0, atomic_values);
}

/* Word 0 hands out tickets, word 1 counts by compare-swap, and word 2 counts finished ranks. */
static void contend(struct job *job, struct exposed *exposed)
{
	uint64_t each = test_scaled(200), taken = 0, sum = 0, old, guess = 0;

	for (; job->rank && taken < each; taken++) {
		OK(shunt_fetch_add(exposed->window, 1, 0, 0, &old, NULL));
		sum += old;
		OK(shunt_compare_swap(exposed->window, guess, guess + 1, 0, 8, &old, NULL));
		while (old != guess) {
			guess = old;
			OK(shunt_compare_swap(exposed->window, guess, guess + 1, 0, 8, &old, NULL));
		}
	}
	if (job->rank)
		OK(shunt_fetch_add(exposed->window, 1, 0, 16, NULL, NULL));
	while (!job->rank && exposed->words[2] < (uint64_t)job->size - 1) {
		for (int i = 0; i < 1000; i++, taken++)
			sum += atomic_fetch_add(&exposed->words[0], 1);
		test_sleep(MICROSECOND);
	}
	taken = test_sum(job, taken);
	CHECK_EQUAL(test_sum(job, sum), taken * (taken - 1) / 2);
	if (!job->rank) {
		CHECK_EQUAL(exposed->words[0], taken);
		CHECK_EQUAL(exposed->words[1], each * (job->size - 1));
	}
}

TEST(window_atomics_against_the_owner, 2)
{
	on_each_memory(job, 24, 0, contend);
}

static void slots(struct job *job, struct exposed *exposed)
{
	static const unsigned int set[] = { 0, 64, 699, 999 };
	struct shunt_window *window = exposed->window;
	unsigned int slot;
	uint64_t value;

	FAILS(shunt_notify_wait(window, 0, 1000, &slot, &value, 1), -ETIMEDOUT, "notif|slot");
	test_sync(job);
	for (size_t i = 0; i < ARRAY_SIZE(set); i++)
		OK(shunt_put_notify(window, NULL, 0, job->next, 0, set[i], ~(uint64_t)i, NULL));
	OK(shunt_notify_wait(window, 700, 300, &slot, &value, -1));
	CHECK(slot == 999 && value == ~(uint64_t)3);
	OK(shunt_notify_wait(window, 65, 935, &slot, &value, -1));
	CHECK(slot == 699 && value == ~(uint64_t)2);
	FAILS(shunt_notify_wait(window, 1, 63, &slot, &value, 0), -ETIMEDOUT, "");
	OK(shunt_notify_wait(window, 64, 1, &slot, &value, -1));
	CHECK(slot == 64 && value == ~(uint64_t)1);
	OK(shunt_notify_wait(window, 0, 1000, &slot, &value, -1));
	CHECK(slot == 0 && value == ~(uint64_t)0);
	FAILS(shunt_notify_wait(window, 0, 1000, &slot, &value, 0), -ETIMEDOUT, "");
}

TEST(window_notification_slots, 1)
{
	on_each_memory(job, 8, 1000, slots);
}

/* A long put is still under way when the short one that notifies is made. */
static void data_first(struct job *job, struct exposed *exposed)
{
	size_t half = exposed->memory.len / 2;
	struct memory out = test_memory(job, MEMORY_REGISTERED, 2 * half);

	/* Each of three lengths with each. The longest is more than a socket takes at once. */
	for (uint64_t round = 1; round <= 9; round++) {
		size_t earlier = half >> round % 3 * 8, own = half >> round / 3 % 3 * 10;
		struct shunt_req *reqs[2];
		unsigned int slot;
		uint64_t value;

		test_fill(out.bytes, earlier, round);
		test_fill(out.bytes + half, own, ~round);
		OK(shunt_put(exposed->window, out.bytes, earlier, job->next, 0, &reqs[0]));
		OK(shunt_put_notify(exposed->window, out.bytes + half, own, job->next, half, 0,
				    round, &reqs[1]));
		OK(shunt_notify_wait(exposed->window, 0, 1, &slot, &value, -1));
		CHECK_EQUAL(value, round);
		CHECK_DATA(exposed->memory.bytes + half, own, ~round);
		CHECK_DATA(exposed->memory.bytes, earlier, round);
		OK(shunt_wait_all(reqs, 2, -1));
		OK(shunt_put_notify(exposed->window, NULL, 0, job->previous, 0, 1, 1, NULL));
		OK(shunt_notify_wait(exposed->window, 1, 1, &slot, &value, -1));
	}
	test_memory_free(job, &out);
}

TEST(window_data_before_notification, 1)
{
	on_each_memory(job, test_scaled(24 * MIB), 2, data_first);
}

#define BLOCK_LEN (128 * KIB)

static void put_everywhere(struct job *job, struct exposed *exposed, const uint8_t *out,
			   struct shunt_req **reqs)
{
	for (int peer = 0; peer < job->size; peer++)
		OK(shunt_put(exposed->window, out, BLOCK_LEN, peer, job->rank * BLOCK_LEN,
			     reqs ? &reqs[peer] : NULL));
}

/* The news that the flush is done travels through rank 0, and so overtakes a late put. */
TEST(window_flush, 1)
{
	struct shunt_req **reqs = test_calloc(job->size, sizeof(struct shunt_req *));
	uint8_t *out = test_calloc(BLOCK_LEN, 1);

	for (size_t round = 0; round < test_scaled(8) + 2; round++) {
		struct exposed exposed = test_expose(job, round % 3, job->size * BLOCK_LEN, 0);

		test_fill(out, BLOCK_LEN, round + job->rank);
		put_everywhere(job, &exposed, out, reqs);
		OK(shunt_flush(exposed.window, SHUNT_ALL_PEERS, NULL));
		test_sync(job);
		for (int peer = 0; peer < job->size; peer++)
			CHECK_DATA(exposed.memory.bytes + peer * BLOCK_LEN, BLOCK_LEN,
				   round + peer);
		OK(shunt_wait_all(reqs, job->size, -1));
		test_sync(job);
		test_fill(out, BLOCK_LEN, ~round + job->rank);
		put_everywhere(job, &exposed, out, NULL);
		OK(shunt_window_free(exposed.window));
		for (int peer = 0; peer < job->size; peer++)
			CHECK_DATA(exposed.memory.bytes + peer * BLOCK_LEN, BLOCK_LEN,
				   ~round + peer);
		test_memory_free(job, &exposed.memory);
	}
	free(reqs);
	free(out);
}

static void stream(struct job *job, struct exposed *exposed)
{
	size_t count = exposed->memory.len / 8;
	struct shunt_req **reqs = test_calloc(count, sizeof(struct shunt_req *));
	uint64_t *words = test_calloc(count, 8);

	for (uint64_t i = 0; i < count; i++)
		OK(shunt_put(exposed->window, &i, 8, job->next, i * 8, NULL));
	OK(shunt_flush(exposed->window, job->next, NULL));
	for (size_t i = 0; i < count; i++)
		OK(shunt_fetch_add(exposed->window, i, job->next, i * 8, &words[i], &reqs[i]));
	OK(shunt_wait_all(reqs, count, -1));
	for (size_t i = 0; i < count; i++) {
		CHECK_EQUAL(words[i], i);
		OK(shunt_get(exposed->window, &words[i], 8, job->next, i * 8, &reqs[i]));
	}
	OK(shunt_wait_all(reqs, count, -1));
	for (size_t i = 0; i < count; i++)
		CHECK_EQUAL(words[i], 2 * i);
	free(reqs);
	free(words);
}

TEST(window_streams_of_words, 1)
{
	on_each_memory(job, test_scaled(5000) * 8, 0, stream);
}

/* They are made on a team whose ranks are not the world's, and freed out of order. */
TEST(window_many_at_once, 1)
{
	int count = (int)test_scaled(100), target = job->size - 1 - job->next;
	struct shunt_window **windows = test_calloc(count, sizeof(struct shunt_window *));
	int *cells = test_calloc(count, sizeof(*cells));
	struct shunt_team *team;

	OK(shunt_team_split(job->world, 0, -job->rank, &team));
	for (int i = 0; i < count; i++)
		OK(shunt_window_create(team, &cells[i], sizeof(*cells), 0, 0, &windows[i]));
	for (int i = 0; i < count; i++)
		OK(shunt_put(windows[i], &(int){ i + job->rank }, sizeof(int), target, 0, NULL));
	for (int odd = 1; odd >= 0; odd--) {
		for (int i = odd; i < count; i += 2) {
			OK(shunt_window_free(windows[i]));
			CHECK_EQUAL(cells[i], i + job->previous);
		}
	}
	OK(shunt_team_free(team));
	free(windows);
	free(cells);
}
