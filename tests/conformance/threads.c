// SPDX-License-Identifier: MIT
/* Eight threads on one context. */
#include <pthread.h>
#include <stdlib.h>

#include "harness.h"

#define THREADS 8

struct worker {
	struct job *job;
	int index;
	void *shared;
	void (*work)(struct worker *worker);
	pthread_t thread;
};

static void *start(void *arg)
{
	struct worker *worker = arg;

	test_note("thread %d", worker->index);
	worker->work(worker);
	return NULL;
}

/* The caller is one of the eight: the context has got used to it. */
static void in_threads(struct job *job, void (*work)(struct worker *worker), void *shared)
{
	struct worker workers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ job, i, shared, work, 0 };
		if (i)
			CHECK(!pthread_create(&workers[i].thread, NULL, start, &workers[i]));
	}
	start(&workers[0]);
	for (int i = 1; i < THREADS; i++)
		CHECK(!pthread_join(workers[i].thread, NULL));
}

static void exchange(struct worker *worker)
{
	uint64_t state = test_seed() + worker->index;

	for (uint64_t round = 0; round < test_scaled(100); round++) {
		size_t len = 1 + (test_random(&state) % (256 * KIB) >> round % 16);
		struct memory out = test_memory_take(worker->job, round % 3, len, NULL);
		struct memory in = test_memory_take(worker->job, round / 3 % 3, len, NULL);

		test_ring(worker->job, out.bytes, in.bytes, len, round * THREADS + worker->index);
		test_memory_free(worker->job, &out);
		test_memory_free(worker->job, &in);
	}
}

TEST(threads_exchange_messages, 1)
{
	in_threads(job, exchange, NULL);
}

static void share_a_queue(struct worker *worker)
{
	_Atomic uint8_t *seen = worker->shared;
	struct job *job = worker->job;

	for (uint64_t i = 0; i < test_scaled(500); i++) {
		uint64_t out = i * THREADS + worker->index, in;
		struct shunt_req *req;

		OK(shunt_send(job->world, &out, sizeof(out), job->next, 0, &req));
		OK(shunt_recv(job->world, &in, sizeof(in), SHUNT_ANY_PEER, 0, 0, NULL, NULL));
		OK(shunt_wait(req, -1));
		CHECK(in < test_scaled(500) * THREADS);
		CHECK_EQUAL(atomic_fetch_add(&seen[in], 1), 0);
	}
}

TEST(threads_take_each_message_once, 1)
{
	void *seen = test_calloc(test_scaled(500), THREADS);

	in_threads(job, share_a_queue, seen);
	free(seen);
}

/* Word 0 is everybody's counter, and each thread has one more word and a slot. */
static void use_window(struct worker *worker)
{
	struct exposed *exposed = worker->shared;
	size_t offset = 8 * ((size_t)worker->index + 1);
	int next = worker->job->next;

	for (uint64_t round = 1; round <= test_scaled(100); round++) {
		uint64_t word;

		OK(shunt_fetch_add(exposed->window, 1, next, 0, NULL, NULL));
		OK(shunt_put(exposed->window, &round, 8, next, offset, NULL));
		OK(shunt_flush(exposed->window, next, NULL));
		OK(shunt_get(exposed->window, &word, 8, next, offset, NULL));
		CHECK_EQUAL(word, round);
	}
	OK(shunt_put_notify(exposed->window, NULL, 0, next, 0, worker->index, 1, NULL));
	OK(shunt_notify_wait(exposed->window, 0, THREADS, &(unsigned int){ 0 }, &(uint64_t){ 0 },
			     -1));
}

TEST(threads_share_a_window, 1)
{
	for (enum memory_kind kind = 0; kind <= MEMORY_SHUNT; kind++) {
		struct exposed exposed = test_expose(job, kind, (size_t)8 * (THREADS + 1), THREADS);

		in_threads(job, use_window, &exposed);
		CHECK_EQUAL(exposed.words[0], THREADS * test_scaled(100));
		test_withdraw(job, &exposed);
	}
}

static void reduce_on_own_team(struct worker *worker)
{
	struct job *job = worker->job;
	struct shunt_team *team;

	OK(shunt_team_create(job->world, worker->shared, job->size, worker->index, &team));
	for (int64_t round = 0; round < (int64_t)test_scaled(50); round++) {
		int64_t value = round * THREADS + worker->index, sum;

		OK(shunt_allreduce(team, &value, &sum, 1, SHUNT_I64, SHUNT_SUM, NULL));
		CHECK_EQUAL(sum, value * job->size);
		OK(shunt_barrier(team, NULL));
	}
	OK(shunt_team_free(team));
}

TEST(threads_run_collectives, 1)
{
	int *ranks = test_calloc(job->size, sizeof(*ranks));

	for (int rank = 0; rank < job->size; rank++)
		ranks[rank] = rank;
	in_threads(job, reduce_on_own_team, ranks);
	free(ranks);
}

/* The others sleep on requests that thread 0 started, and its own calls must wake them. */
static void finish_for_another(struct worker *worker)
{
	struct shunt_req **reqs = worker->shared;
	struct job *job = worker->job;

	if (worker->index % 2) {
		FAILS(shunt_wait(reqs[worker->index], -1), -ECANCELED, "cancel");
	} else if (worker->index) {
		OK(shunt_wait(reqs[worker->index], -1));
	} else {
		test_sleep(30 * MILLISECOND);
		for (int i = 1; i < THREADS; i++)
			OK(i % 2 ? shunt_cancel(reqs[i])
				 : shunt_send(job->world, NULL, 0, job->rank, i, NULL));
	}
}

TEST(threads_wait_for_each_others_requests, 1)
{
	struct shunt_req *reqs[THREADS];

	for (int i = 1; i < THREADS; i++)
		OK(shunt_recv(job->world, NULL, 0, job->rank, i, 0, NULL, &reqs[i]));
	in_threads(job, finish_for_another, reqs);
}

static void fail_alone(struct worker *worker)
{
	int peer = worker->job->size + 1000 + worker->index;
	int result = shunt_send(worker->job->world, NULL, 0, peer, 0, NULL);

	pthread_barrier_wait(worker->shared);
	FAILS(result, -EINVAL, test_text("%d", peer));
}

TEST(threads_have_their_own_errors, 1)
{
	pthread_barrier_t all_failed;

	CHECK(!pthread_barrier_init(&all_failed, NULL, THREADS));
	in_threads(job, fail_alone, &all_failed);
	CHECK(!pthread_barrier_destroy(&all_failed));
}
