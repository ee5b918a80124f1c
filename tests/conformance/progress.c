// SPDX-License-Identifier: MIT
/* Who advances the work: the helper thread while the caller computes, or the caller's hooks. */
#include <sched.h>
#include <stdlib.h>

#include "harness.h"

/* Makes no call until a peer's shunt_fetch_add(), which releases what came before it. */
static void compute_until(_Atomic uint64_t *word, uint64_t value)
{
	while (atomic_load_explicit(word, memory_order_acquire) < value)
		sched_yield();
}

/* Word 0 ends the computing, word 1 takes atomics, and the data follows them. */
static void use_window(struct shunt_window *window, int target)
{
	uint8_t *buf = test_calloc(LONG_LEN, 1);
	uint64_t old;

	for (size_t len = 1; len <= LONG_LEN; len *= 32) {
		test_fill(buf, len, len);
		OK(shunt_put(window, buf, len, target, 16, NULL));
		OK(shunt_flush(window, target, NULL));
		test_guard(buf, len);
		OK(shunt_get(window, buf, len, target, 16, NULL));
		CHECK_DATA(buf, len, len);
	}
	OK(shunt_compare_swap(window, 0, 5, target, 8, &old, NULL));
	CHECK_EQUAL(old, 0);
	OK(shunt_fetch_add(window, 2, target, 8, &old, NULL));
	CHECK_EQUAL(old, 5);
	test_fill(buf, LONG_LEN, 0);
	OK(shunt_put_notify(window, buf, LONG_LEN, target, 16, 0, 9, NULL));
	OK(shunt_flush(window, target, NULL));
	OK(shunt_fetch_add(window, 1, target, 0, NULL, NULL));
	free(buf);
}

TEST(progress_while_target_computes, 2)
{
	int target = job->size - 1;

	for (enum memory_kind kind = 0; kind <= MEMORY_FILE; kind++) {
		struct exposed exposed = test_expose(job, kind, 16 + LONG_LEN, 1);
		unsigned int slot;
		uint64_t value;

		test_note("a window on %s memory", test_memory_names[kind]);
		if (job->rank == target) {
			compute_until(&exposed.words[0], 1);
			CHECK_EQUAL(exposed.words[1], 7);
			CHECK_DATA(exposed.memory.bytes + 16, LONG_LEN, 0);
			OK(shunt_notify_wait(exposed.window, 0, 1, &slot, &value, 0));
			CHECK_EQUAL(value, 9);
		} else if (job->rank == 0) {
			/* Long enough for the target's helper to fall asleep. */
			test_sleep(kind == MEMORY_HEAP ? 200 * MILLISECOND : 0);
			use_window(exposed.window, target);
		}
		test_withdraw(job, &exposed);
	}
}

/* Rank 0 starts both directions and computes, until the last rank has finished both. */
static void overlap(struct job *job, enum memory_kind kind, size_t len, size_t count)
{
	struct exposed done = test_expose(job, MEMORY_HEAP, 8, 0);
	struct memory out = test_memory(job, kind, len), in = test_memory(job, kind, count * len);
	struct shunt_req **reqs = test_calloc(2 * count, sizeof(struct shunt_req *));
	int peer = job->size - 1 - job->rank;
	bool takes_part = job->rank == 0 || peer == 0;

	test_note("%zu times %zu bytes of %s memory", count, len, test_memory_names[kind]);
	test_fill(out.bytes, len, job->rank);
	for (size_t i = 0; i < count && takes_part; i++) {
		OK(shunt_send(job->world, out.bytes, len, peer, 0, &reqs[2 * i]));
		OK(shunt_recv(job->world, in.bytes + i * len, len, peer, 0, 0, NULL,
			      &reqs[2 * i + 1]));
	}
	if (job->rank == 0)
		compute_until(done.words, 1);
	OK(shunt_wait_all(reqs, 2 * count, -1));
	if (peer == 0)
		OK(shunt_fetch_add(done.window, 1, 0, 0, NULL, NULL));
	for (size_t i = 0; i < count && takes_part; i++)
		CHECK_DATA(in.bytes + i * len, len, peer);
	test_memory_free(job, &out);
	test_memory_free(job, &in);
	test_withdraw(job, &done);
	free(reqs);
}

TEST(progress_of_messages_while_computing, 2)
{
	for (enum memory_kind kind = 0; kind <= MEMORY_SHUNT; kind++) {
		overlap(job, kind, 8, 1);
		overlap(job, kind, 8, test_scaled(5000));
		overlap(job, kind, 4 * KIB, test_scaled(500));
		overlap(job, kind, test_scaled(8 * MIB), 1);
	}
}

TEST(progress_of_collectives_while_computing, 2)
{
	size_t most = test_scaled(100000);
	int64_t *values = test_calloc(most, sizeof(*values));

	for (size_t count = 1; count <= most; count *= 300) {
		struct exposed done = test_expose(job, MEMORY_HEAP, 8, 0);
		struct shunt_req *reqs[2];

		for (size_t i = 0; i < count; i++)
			values[i] = (int64_t)i;
		OK(shunt_allreduce(job->world, values, values, count, SHUNT_I64, SHUNT_SUM,
				   &reqs[0]));
		OK(shunt_barrier(job->world, &reqs[1]));
		if (job->rank == 0)
			compute_until(done.words, job->size - 1);
		OK(shunt_wait_all(reqs, 2, -1));
		if (job->rank)
			OK(shunt_fetch_add(done.window, 1, 0, 0, NULL, NULL));
		for (size_t i = 0; i < count; i++)
			CHECK_EQUAL(values[i], i * job->size);
		test_withdraw(job, &done);
	}
	free(values);
}

static void without_helper(struct job *job)
{
	struct exposed exposed = test_expose(job, MEMORY_HEAP, 16 + LONG_LEN, 1);

	if (job->rank == 0)
		use_window(exposed.window, job->size - 1);
	while (job->rank == job->size - 1 && !exposed.words[0])
		OK(shunt_progress(job->ctx));
	test_withdraw(job, &exposed);
	test_mix(job, test_scaled(1000), 1);
	CHECK_EQUAL(test_stat(job, "helper_passes"), 0);
}

TEST(progress_without_helper, 1)
{
	test_with(job, NULL, SHUNT_INIT_NO_HELPER, without_helper);
}

/* No rank calls this context again until all are through. */
static void part_at_once(struct job *job)
{
	test_sync(job->outer);
}

TEST(progress_of_start_up_without_helper, 2)
{
	for (int round = 0; round < 5; round++)
		test_with(job, NULL, SHUNT_INIT_NO_HELPER, part_at_once);
}

/* More than a ring holds. Unless it is woken, a sender this long asleep looks once a second. */
static void fill_and_sleep(struct job *job)
{
	uint64_t start;

	test_sync(job);
	test_sleep((job->rank ? 10 : 100) * MILLISECOND);
	start = test_now();
	for (int i = 0; i < 300 && job->rank < 2; i++)
		OK(job->rank ? shunt_send(job->world, &start, 8, 0, 0, NULL)
			     : shunt_recv(job->world, &(uint64_t){ 0 }, 8, 1, 0, 0, NULL, NULL));
	if (job->rank == 0) {
		if (!test_networked(job, 1))
			CHECK_AT_MOST((test_now() - start) / MILLISECOND, 700);
		OK(shunt_send(job->world, NULL, 0, 1, 0, NULL));
	} else if (job->rank == 1) {
		OK(shunt_recv(job->world, NULL, 0, 0, 0, 0, NULL, NULL));
	}
}

TEST(progress_when_room_returns, 2)
{
	test_with(job, "spin_time = 0", job->rank ? 0 : SHUNT_INIT_NO_HELPER, fill_and_sleep);
}

static void mix(struct job *job)
{
	test_mix(job, test_scaled(1000), 1);
}

/* Every wait sleeps at once, so a lost wake-up hangs. */
TEST(progress_without_spinning, 1)
{
	test_with(job, "spin_time = 0", 0, mix);
	test_with(job, "spin_time = 0", SHUNT_INIT_NO_HELPER, mix);
}

struct hooks {
	struct job outer;
	struct job inner;
	/* How far the clock is ahead, and how much each idle call adds to that. */
	_Atomic uint64_t ahead;
	uint64_t leap;
	int calls;
	/* The idle call that sends this rank a message. */
	int sending_call;
	int answer;
};

static uint64_t read_clock(void *arg)
{
	return test_now() + container_of(arg, struct hooks, outer)->ahead;
}

static int be_idle(void *arg)
{
	struct hooks *hooks = container_of(arg, struct hooks, outer);

	hooks->ahead += hooks->leap;
	if (++hooks->calls == hooks->sending_call)
		OK(shunt_send(hooks->inner.world, NULL, 0, hooks->inner.rank, 0, NULL));
	return hooks->answer;
}

TEST(progress_hooks, 1)
{
	struct shunt_config config = { .settings = "spin_time = 0", .clock = read_clock };
	struct hooks hooks = { .outer = *job };
	struct job *inner = &hooks.inner;
	struct shunt_req *req;
	uint64_t sleeps;

	config.idle = be_idle;
	test_config(&hooks.outer, &config);
	test_job_open(inner, &config);
	OK(shunt_recv(inner->world, NULL, 0, inner->rank, 0, 0, NULL, &req));

	test_note("to wait for an hour of the injected clock, without sleeping");
	sleeps = test_stat(inner, "sleeps");
	hooks.leap = SECOND;
	hooks.answer = 1;
	FAILS(shunt_wait(req, 3600 * 1000), -ETIMEDOUT, "");
	CHECK(hooks.ahead > 3500 * SECOND && hooks.ahead < 3700 * SECOND);
	CHECK_EQUAL(test_stat(inner, "sleeps"), sleeps);

	test_note("to sleep between idle calls, the last of which calls Shunt");
	hooks.leap = 0;
	hooks.answer = 0;
	hooks.sending_call = hooks.calls + 30;
	OK(shunt_wait(req, -1));
	CHECK(test_stat(inner, "sleeps") > sleeps);
	test_sync(inner);
	OK(shunt_finalize(inner->ctx));
}
