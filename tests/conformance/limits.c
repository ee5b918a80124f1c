// SPDX-License-Identifier: MIT
/* Floods and long queues: memory stays bounded, cost stays linear, and nothing is lost. */
#include <stdlib.h>

#include "harness.h"

#define UNEXPECTED_LIMIT (64 * KIB)
#define FLOOD_LEN ((size_t)1000)
/* What a message may cost its receiver while its data waits at the sender. */
#define HEADER_ALLOWANCE 256
#define REQUESTS_MAX 100

static void drain_flood(struct job *job, size_t each)
{
	size_t senders = job->size - 1;
	uint8_t in[FLOOD_LEN];

	test_sleep(100 * MILLISECOND);
	OK(shunt_barrier(job->world, NULL));
	for (int peer = 1; peer < job->size; peer++) {
		OK(shunt_recv(job->world, in, FLOOD_LEN, peer, 2, 0, NULL, NULL));
		CHECK_DATA(in, FLOOD_LEN, 0);
	}
	CHECK(test_stat(job, "unexpected_bytes") > 0);
	for (size_t i = 0; i < each; i++) {
		for (int peer = 1; peer < job->size; peer++) {
			OK(shunt_recv(job->world, in, FLOOD_LEN, peer, 1, 0, NULL, NULL));
			CHECK_DATA(in, FLOOD_LEN, i);
		}
	}
	CHECK_EQUAL(test_stat(job, "unexpected_bytes"), 0);
	CHECK_AT_MOST(test_stat(job, "unexpected_peak"),
		      UNEXPECTED_LIMIT + senders * each * HEADER_ALLOWANCE);
	for (int peer = 1; peer < job->size; peer++)
		OK(shunt_send(job->world, NULL, 0, peer, 3, NULL));
}

static void send_flood(struct job *job, size_t each)
{
	struct shunt_req **reqs = test_calloc(each + 1, sizeof(struct shunt_req *));
	uint8_t *out = test_calloc(each, FLOOD_LEN);

	for (size_t i = 0; i < each; i++) {
		test_fill(out + i * FLOOD_LEN, FLOOD_LEN, i);
		OK(shunt_send(job->world, out + i * FLOOD_LEN, FLOOD_LEN, 0, 1, &reqs[i]));
	}
	OK(shunt_send(job->world, out, FLOOD_LEN, 0, 2, &reqs[each]));
	OK(shunt_barrier(job->world, NULL));
	OK(shunt_wait_all(reqs, each + 1, -1));
	OK(shunt_recv(job->world, NULL, 0, 0, 3, 0, NULL, NULL));
	free(reqs);
	free(out);
}

/* Twice, so that the second flood meets whatever credit the first has left. */
static void flood(struct job *job)
{
	size_t each = test_scaled(3000) + 300;

	for (int round = 0; round < 2; round++) {
		if (job->rank)
			send_flood(job, each);
		else
			drain_flood(job, each);
	}
}

TEST(limit_flood_of_requests, 2)
{
	test_with(job, "unexpected_limit = 64 KiB", 0, flood);
}

/* A blocking sender is simply held back, so not even headers pile up. */
static void blocking_flood(struct job *job)
{
	size_t each = test_scaled(3000) + 300, senders = job->size - 1;
	uint8_t buf[FLOOD_LEN];

	if (job->rank == 0)
		test_sleep(100 * MILLISECOND);
	for (size_t i = 0; i < each; i++) {
		test_fill(buf, FLOOD_LEN, i);
		if (job->rank)
			OK(shunt_send(job->world, buf, FLOOD_LEN, 0, 1, NULL));
		for (int peer = 1; job->rank == 0 && peer < job->size; peer++) {
			test_guard(buf, FLOOD_LEN);
			OK(shunt_recv(job->world, buf, FLOOD_LEN, peer, 1, 0, NULL, NULL));
			CHECK_DATA(buf, FLOOD_LEN, i);
		}
	}
	CHECK_AT_MOST(test_stat(job, "unexpected_peak"),
		      UNEXPECTED_LIMIT +
			      (UNEXPECTED_LIMIT / FLOOD_LEN + senders) * HEADER_ALLOWANCE);
}

TEST(limit_flood_of_blocking_sends, 2)
{
	test_with(job, "unexpected_limit = 64 KiB", 0, blocking_flood);
}

/* The target takes nothing until the origin has been held back. */
static void notification_flood(struct job *job)
{
	struct exposed exposed = test_expose(job, MEMORY_HEAP, 8, 1);
	struct shunt_req *req = NULL;

	for (int count = 0; job->rank == 0 && !req; count++) {
		CHECK_AT_MOST(count, 100000);
		OK(shunt_put_notify(exposed.window, NULL, 0, 1, 0, 0, 1, &req));
		if (shunt_wait_all(&req, 1, 0) != -ETIMEDOUT)
			CHECK(!req);
	}
	test_sync(job->outer);
	OK(shunt_wait_all(&req, 1, -1));
	test_withdraw(job, &exposed);
}

TEST(limit_flood_of_notifications, 2)
{
	test_with(job, NULL, SHUNT_INIT_NO_HELPER, notification_flood);
}

/* A search from the head of a queue would take 5 billion steps, and time out. */
static void reversed(struct job *job, int source, bool expected)
{
	size_t count = test_scaled(100000);
	struct shunt_req **reqs = test_calloc(count, sizeof(struct shunt_req *));
	uint64_t *values = test_calloc(count, sizeof(*values));
	int first = expected ? 0 : 1;

	test_note("%s messages from source %d", expected ? "expected" : "unexpected", source);
	for (int turn = first; turn < first + 2; turn++) {
		for (size_t i = 0; i < count && job->rank == turn % 2; i++) {
			size_t tag = count - 1 - i;

			if (job->rank == 0) {
				OK(shunt_recv(job->world, &values[i], 8, source, i, 0, NULL,
					      &reqs[i]));
			} else {
				values[i] = ~tag;
				OK(shunt_send(job->world, &values[i], 8, 0, tag, &reqs[i]));
			}
		}
		test_sync(job);
	}
	OK(shunt_wait_all(reqs, count, -1));
	for (size_t i = 0; i < count && job->rank == 0; i++)
		CHECK_EQUAL(values[i], ~i);
	free(reqs);
	free(values);
}

TEST(limit_many_requests_in_reverse, 2)
{
	reversed(job, 1, true);
	reversed(job, 1, false);
	reversed(job, SHUNT_ANY_PEER, true);
	reversed(job, SHUNT_ANY_PEER, false);
}

static void too_many_requests(struct job *job)
{
	struct shunt_req *reqs[REQUESTS_MAX], *extra;
	struct shunt_status status;

	for (int i = 0; i < REQUESTS_MAX; i++)
		OK(shunt_recv(job->world, NULL, 0, job->rank, i, 0, NULL, &reqs[i]));
	FAILS(shunt_recv(job->world, NULL, 0, job->rank, 0, 0, NULL, &extra), -ENOBUFS,
	      "max_requests");
	FAILS(shunt_send(job->world, NULL, 0, job->rank, REQUESTS_MAX, &extra), -ENOBUFS,
	      "max_requests");
	/* The refused send has not happened, and room comes back with a wait. */
	FAILS(shunt_probe(job->world, job->rank, REQUESTS_MAX, 0, &status, 0), -ETIMEDOUT, "");
	OK(shunt_cancel(reqs[0]));
	FAILS(shunt_wait(reqs[0], -1), -ECANCELED, "");
	for (int i = 1; i < REQUESTS_MAX; i++) {
		OK(shunt_send(job->world, NULL, 0, job->rank, i, &extra));
		OK(shunt_wait(extra, -1));
	}
	OK(shunt_wait_all(reqs + 1, REQUESTS_MAX - 1, -1));
}

TEST(limit_max_requests, 1)
{
	test_with(job, "max_requests = 100", 0, too_many_requests);
}
