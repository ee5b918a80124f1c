// SPDX-License-Identifier: MIT
/* The ways to wait: for one, any or all, with a timeout, and through the descriptor. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness.h"

#define TIMEOUT_MS 20

/* The call times out no sooner than it was told to. */
#define TIMES_OUT(call, cause)                                           \
	do {                                                             \
		uint64_t started = test_now();                           \
                                                                         \
		FAILS(call, -ETIMEDOUT, cause);                          \
		CHECK(test_now() - started >= TIMEOUT_MS * MILLISECOND); \
	} while (0)

TEST(wait_timeout_names_the_peer, 2)
{
	uint8_t *out = test_calloc(LONG_LEN, 1), *in = test_calloc(LONG_LEN, 1);
	struct shunt_req *send, *receive;
	struct shunt_status status;
	size_t index;

	OK(shunt_recv(job->world, NULL, 0, job->previous, 1, 0, NULL, &receive));
	OK(shunt_send(job->world, out, LONG_LEN, job->next, 2, &send));
	FAILS(shunt_wait(receive, 0), -ETIMEDOUT, "");
	TIMES_OUT(shunt_wait(receive, TIMEOUT_MS), test_naming(job->previous));
	TIMES_OUT(shunt_wait(send, TIMEOUT_MS), test_naming(job->next));
	TIMES_OUT(shunt_wait_all(&receive, 1, TIMEOUT_MS), test_naming(job->previous));
	TIMES_OUT(shunt_wait_any(&send, 1, &index, TIMEOUT_MS), test_naming(job->next));
	TIMES_OUT(shunt_probe(job->world, job->previous, 3, 0, &status, TIMEOUT_MS),
		  test_naming(job->previous));
	test_sync(job);
	OK(shunt_recv(job->world, in, LONG_LEN, job->previous, 2, 0, NULL, NULL));
	OK(shunt_send(job->world, NULL, 0, job->next, 1, NULL));
	OK(shunt_wait(send, -1));
	OK(shunt_wait(receive, -1));
	free(out);
	free(in);
}

TEST(wait_by_polling, 1)
{
	uint8_t *out = test_calloc(LONG_LEN, 1), *in = test_calloc(LONG_LEN, 1);
	struct shunt_req *reqs[2];

	test_fill(out, LONG_LEN, 1);
	OK(shunt_recv(job->world, in, LONG_LEN, job->previous, 0, 0, NULL, &reqs[0]));
	OK(shunt_send(job->world, out, LONG_LEN, job->next, 0, &reqs[1]));
	for (int i = 0, result; i < 2; i++) {
		do
			result = shunt_wait(reqs[i], 0);
		while (result == -ETIMEDOUT);
		OK(result);
	}
	CHECK_DATA(in, LONG_LEN, 1);
	free(out);
	free(in);
}

TEST(wait_any_finishes_one, 1)
{
	static const size_t order[] = { 3, 0, 5, 2 };
	struct shunt_req *reqs[6] = { 0 };
	size_t index;

	FAILS(shunt_wait_any(reqs, 6, &index, -1), -ENOENT, "request");
	FAILS(shunt_wait_any(reqs, 0, &index, -1), -ENOENT, "request");
	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		OK(shunt_recv(job->world, NULL, 0, job->previous, order[i], 0, NULL,
			      &reqs[order[i]]));
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		bool truncated = i == 2;

		FAILS(shunt_wait_any(reqs, 6, &index, 0), -ETIMEDOUT, "");
		test_sync(job);
		OK(shunt_send(job->world, "x", truncated, job->next, order[i], NULL));
		FAILS(shunt_wait_any(reqs, 6, &index, -1), truncated ? -EMSGSIZE : 0, "");
		CHECK_EQUAL(index, order[i]);
		for (size_t j = 0; j < ARRAY_SIZE(order); j++)
			CHECK_EQUAL(!reqs[order[j]], j <= i);
	}
	FAILS(shunt_wait_any(reqs, 6, &index, 0), -ENOENT, "request");
}

TEST(wait_all_reports_the_first_failure, 1)
{
	struct shunt_req *reqs[5] = { 0 };

	OK(shunt_wait_all(reqs, 0, -1));
	OK(shunt_wait_all(reqs, 5, 0));
	for (int i = 1; i < 5; i++)
		OK(shunt_recv(job->world, NULL, 0, job->previous, i, 0, NULL, &reqs[i]));
	test_sync(job);
	OK(shunt_send(job->world, NULL, 0, job->next, 1, NULL));
	OK(shunt_send(job->world, "x", 1, job->next, 2, NULL));
	test_ring(job, NULL, NULL, 0, 9);
	OK(shunt_cancel(reqs[3]));
	/* A failure among the finished ones is not lost to the timeout. */
	FAILS(shunt_wait_all(reqs, 5, 1), -ETIMEDOUT, "");
	CHECK(reqs[4]);
	test_sync(job);
	OK(shunt_send(job->world, NULL, 0, job->next, 4, NULL));
	FAILS(shunt_wait_all(reqs, 5, -1), -EMSGSIZE, "bytes");
	for (int i = 0; i < 5; i++)
		CHECK(!reqs[i]);
}

static bool readable(int fd, int timeout_ms)
{
	struct pollfd event = { fd, POLLIN, 0 };
	uint64_t count;

	if (!poll(&event, 1, timeout_ms))
		return false;
	CHECK_EQUAL(read(fd, &count, sizeof(count)), sizeof(count));
	return true;
}

/* An event loop: it looks only after the descriptor has woken it. */
#define WHEN_WOKEN(fd, look)                           \
	do {                                           \
		int seen;                              \
                                                       \
		do                                     \
			CHECK(readable(fd, -1));       \
		while ((seen = (look)) == -ETIMEDOUT); \
		OK(seen);                              \
	} while (0)

static void be_woken(struct job *job, struct shunt_window *window, uint8_t *buf, int fd)
{
	struct shunt_status status;
	struct shunt_req *req;
	unsigned int slot;
	uint64_t value;

	test_note("to be woken by an unexpected message");
	OK(shunt_send(job->world, NULL, 0, 1, 0, NULL));
	WHEN_WOKEN(fd, shunt_probe(job->world, 1, 1, 0, &status, 0));
	test_note("to be woken by a long receive");
	OK(shunt_recv(job->world, buf, LONG_LEN, 1, 1, 0, NULL, &req));
	WHEN_WOKEN(fd, shunt_wait(req, 0));
	test_note("to be woken by a long send");
	OK(shunt_send(job->world, buf, LONG_LEN, 1, 2, &req));
	WHEN_WOKEN(fd, shunt_wait(req, 0));
	test_note("to be woken by a notification");
	OK(shunt_send(job->world, NULL, 0, 1, 0, NULL));
	WHEN_WOKEN(fd, shunt_notify_wait(window, 0, 1, &slot, &value, 0));
	OK(shunt_send(job->world, NULL, 0, 1, 0, NULL));
}

static void wake(struct job *job, struct shunt_window *window, uint8_t *buf, uint64_t delay)
{
	OK(shunt_recv(job->world, NULL, 0, 0, 0, 0, NULL, NULL));
	test_sleep(delay);
	OK(shunt_send(job->world, buf, LONG_LEN, 0, 1, NULL));
	test_sleep(delay);
	OK(shunt_recv(job->world, buf, LONG_LEN, 0, 2, 0, NULL, NULL));
	OK(shunt_recv(job->world, NULL, 0, 0, 0, 0, NULL, NULL));
	test_sleep(delay);
	OK(shunt_put_notify(window, buf, 8, 0, 0, 0, 1, NULL));
	/* No packet follows that could wake rank 0 in its place. */
	OK(shunt_recv(job->world, NULL, 0, 0, 0, 0, NULL, NULL));
}

static void event_loop(struct job *job)
{
	uint8_t *buf = test_calloc(LONG_LEN, 1);
	int fd, again;

	OK(shunt_descriptor(job->ctx, &fd));
	OK(shunt_descriptor(job->ctx, &again));
	CHECK_EQUAL(again, fd);
	for (size_t round = 0; round < test_scaled(8) + 4; round++) {
		struct exposed exposed =
			test_expose(job, round % 2 ? MEMORY_SHUNT : MEMORY_HEAP, 8, 1);
		uint64_t delay = round & 2 ? 3 * MILLISECOND : 0;

		if (job->rank == 0) {
			int wakes = 0;

			/* With nothing under way, it falls silent. */
			while (readable(fd, 2))
				CHECK_AT_MOST(++wakes, 10 + job->size);
			be_woken(job, exposed.window, buf, fd);
		} else if (job->rank == 1) {
			wake(job, exposed.window, buf, delay);
		}
		test_withdraw(job, &exposed);
	}
	free(buf);
}

/* On a context of its own, since asking for the descriptor may change how a context waits. */
TEST(wait_on_descriptor, 2)
{
	test_with(job, NULL, 0, event_loop);
}
