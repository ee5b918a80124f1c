// SPDX-License-Identifier: MIT
/* Which receive takes which message: order, wildcards, probes and cancellation. */
#include <stdlib.h>

#include "harness.h"

#define ANY_TAG UINT64_MAX

/* Short and long messages travel differently, and still may not overtake each other. */
static size_t mixed_len(size_t index)
{
	static const size_t lens[] = { 8, 200 * KIB, 0, 3000, 40, 20 * KIB, 1 };

	return lens[index % ARRAY_SIZE(lens)];
}

static void in_order(struct job *job, size_t posted_early)
{
	size_t count = test_scaled(70) + 7, room = mixed_len(1);
	struct shunt_status *statuses = test_calloc(count, sizeof(*statuses));
	struct shunt_req **reqs = test_calloc(2 * count, sizeof(struct shunt_req *));
	uint8_t *out = test_calloc(count, room), *in = test_calloc(count, room);

	posted_early = count * posted_early / 100;
	for (size_t step = 0; step <= count; step++) {
		/* Exact and wildcard receives take turns, as a library may queue them apart. */
		int peer = step % 3 == 1 ? SHUNT_ANY_PEER : job->previous;

		if (step == posted_early) {
			test_sync(job);
			for (size_t i = 0; i < count; i++) {
				test_fill(out + i * room, mixed_len(i), i);
				OK(shunt_send(job->world, out + i * room, mixed_len(i), job->next,
					      6, &reqs[count + i]));
			}
			test_ring(job, NULL, NULL, 0, 100);
		}
		if (step < count)
			OK(shunt_recv(job->world, in + step * room, room, peer, 6, step % 4 == 2,
				      &statuses[step], &reqs[step]));
	}
	OK(shunt_wait_all(reqs, 2 * count, -1));
	for (size_t i = 0; i < count; i++) {
		test_note("message %zu, with %zu receives posted early", i, posted_early);
		CHECK_EQUAL(statuses[i].len, mixed_len(i));
		CHECK_DATA(in + i * room, mixed_len(i), i);
	}
	free(statuses);
	free(reqs);
	free(out);
	free(in);
}

TEST(match_in_order, 1)
{
	in_order(job, 100);
	in_order(job, 50);
	in_order(job, 0);
}

TEST(match_any_source, 1)
{
	size_t each = test_scaled(500);
	uint64_t *values = test_calloc(each, sizeof(*values));
	uint64_t *seen = test_calloc(job->size, sizeof(*seen));
	struct shunt_req **reqs = test_calloc(each * job->size, sizeof(struct shunt_req *));

	for (size_t i = 0; i < each; i++) {
		values[i] = i * job->size + job->rank;
		for (int peer = 0; peer < job->size; peer++)
			OK(shunt_send(job->world, &values[i], sizeof(*values), peer, 7,
				      &reqs[i * job->size + peer]));
	}
	for (size_t i = 0; i < each * job->size; i++) {
		struct shunt_status status;
		uint64_t value;

		OK(shunt_recv(job->world, &value, sizeof(value), SHUNT_ANY_PEER, 7, 0, &status,
			      NULL));
		CHECK(status.peer >= 0 && status.peer < job->size);
		CHECK_EQUAL(value, seen[status.peer]++ * job->size + status.peer);
	}
	OK(shunt_wait_all(reqs, each * job->size, -1));
	free(values);
	free(seen);
	free(reqs);
}

TEST(match_by_source, 2)
{
	struct shunt_req **reqs = test_calloc(job->size, sizeof(struct shunt_req *));

	for (int peer = 0; peer < job->size; peer++)
		OK(shunt_send(job->world, &job->rank, sizeof(job->rank), peer, 0, &reqs[peer]));
	for (int peer = 0; peer < job->size; peer++)
		OK(shunt_probe(job->world, peer, 0, 0, &(struct shunt_status){ 0 }, -1));
	for (int peer = job->size - 1, value; peer >= 0; peer--) {
		OK(shunt_recv(job->world, &value, sizeof(value), peer, 0, 0, NULL, NULL));
		CHECK_EQUAL(value, peer);
	}
	OK(shunt_wait_all(reqs, job->size, -1));
	free(reqs);
}

static void expect_tag(struct shunt_team *team, int peer, uint64_t tag, uint64_t ignore,
		       uint64_t wanted)
{
	struct shunt_status probed, status;

	OK(shunt_probe(team, peer, tag, ignore, &probed, -1));
	OK(shunt_recv(team, NULL, 0, peer, tag, ignore, &status, NULL));
	CHECK_EQUAL(probed.tag, wanted);
	CHECK_EQUAL(status.tag, wanted);
}

TEST(match_every_tag_bit, 1)
{
	struct shunt_team *team = test_team(job);
	struct shunt_req *reqs[2 * 64];

	for (int bit = 0; bit < 64; bit++) {
		OK(shunt_send(team, NULL, 0, job->next, UINT64_C(1) << bit, &reqs[bit]));
		OK(shunt_send(team, NULL, 0, job->next, ~(UINT64_C(1) << bit), &reqs[64 + bit]));
	}
	for (int bit = 63; bit >= 0; bit--) {
		uint64_t tag = UINT64_C(1) << bit;

		test_note("bit %d", bit);
		expect_tag(team, job->previous, tag, 0, tag);
		expect_tag(team, job->previous, ANY_TAG, tag, ~tag);
	}
	OK(shunt_wait_all(reqs, ARRAY_SIZE(reqs), -1));
	OK(shunt_team_free(team));
}

TEST(match_masks, 1)
{
	static const uint64_t tags[] = { 0x110, 0x220, 0x121, 0x221, ANY_TAG, 0 };
	struct shunt_team *team = test_team(job);
	struct shunt_req *reqs[ARRAY_SIZE(tags)];
	struct shunt_status status;

	for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
		OK(shunt_send(team, NULL, 0, job->next, tags[i], &reqs[i]));
	expect_tag(team, job->previous, 0, 0, 0);
	FAILS(shunt_probe(team, job->previous, 0x300, 0xff, &status, 0), -ETIMEDOUT, "");
	/* What the receive's own tag has in the ignored bits does not count. */
	expect_tag(team, job->previous, 0x2ab, 0xff, 0x220);
	expect_tag(team, SHUNT_ANY_PEER, 0x021, 0xf00, 0x121);
	expect_tag(team, SHUNT_ANY_PEER, 5, ANY_TAG, 0x110);
	expect_tag(team, job->previous, ANY_TAG, 0, ANY_TAG);
	expect_tag(team, job->previous, 0, ANY_TAG, 0x221);
	OK(shunt_wait_all(reqs, ARRAY_SIZE(reqs), -1));
	OK(shunt_team_free(team));
}

TEST(match_probe_leaves_the_message, 1)
{
	uint8_t *out = test_calloc(LONG_LEN, 1), *in = test_calloc(LONG_LEN, 1);
	struct shunt_status status;
	struct shunt_req *send;

	FAILS(shunt_probe(job->world, job->previous, 1, 0, &status, 0), -ETIMEDOUT, "");
	test_sync(job);
	test_fill(out, LONG_LEN, 1);
	OK(shunt_send(job->world, out, LONG_LEN, job->next, 1, &send));
	/* Polling alone must bring the message in. */
	while (shunt_probe(job->world, SHUNT_ANY_PEER, 1, 0, &status, 0) == -ETIMEDOUT)
		test_sleep(10 * MICROSECOND);
	for (int i = 0; i < 3; i++) {
		CHECK(status.len == LONG_LEN && status.peer == job->previous && status.tag == 1);
		OK(shunt_probe(job->world, job->previous, 1, 0, &status, 0));
	}
	OK(shunt_recv(job->world, in, status.len, status.peer, status.tag, 0, NULL, NULL));
	CHECK_DATA(in, LONG_LEN, 1);
	FAILS(shunt_probe(job->world, job->previous, 1, 0, &status, 0), -ETIMEDOUT, "");
	OK(shunt_wait(send, -1));
	free(out);
	free(in);
}

TEST(cancel_passes_the_message_on, 1)
{
	uint64_t out, in, untouched[3];
	struct shunt_req *reqs[3];

	test_guard(untouched, sizeof(untouched));
	OK(shunt_recv(job->world, &untouched[0], 8, job->previous, 2, 0, NULL, &reqs[0]));
	OK(shunt_recv(job->world, &untouched[1], 8, SHUNT_ANY_PEER, 2, 0, NULL, &reqs[1]));
	OK(shunt_recv(job->world, &untouched[2], 8, job->previous, 2, 1, NULL, &reqs[2]));
	for (int i = 0; i < 3; i++)
		OK(shunt_cancel(reqs[i]));
	FAILS(shunt_cancel(reqs[0]), -EBUSY, "receive");
	test_sync(job);
	test_ring(job, &out, &in, sizeof(in), 2);
	for (int i = 0; i < 3; i++)
		FAILS(shunt_wait(reqs[i], 0), -ECANCELED, "cancel");
	CHECK_GUARD(untouched, sizeof(untouched));
}

TEST(cancel_refused, 1)
{
	uint8_t *out = test_calloc(LONG_LEN, 1), *in = test_calloc(LONG_LEN, 1);

	for (size_t len = 1; len <= LONG_LEN; len *= 32) {
		struct shunt_req *reqs[3];

		test_fill(out, len, len);
		OK(shunt_send(job->world, out, len, job->next, 0, &reqs[0]));
		OK(shunt_barrier(job->world, &reqs[1]));
		OK(shunt_probe(job->world, job->previous, 0, 0, &(struct shunt_status){ 0 }, -1));
		OK(shunt_recv(job->world, in, len, job->previous, 0, 0, NULL, &reqs[2]));
		for (int i = 0; i < 3; i++)
			FAILS(shunt_cancel(reqs[i]), -EBUSY, "receive");
		OK(shunt_wait_all(reqs, 3, -1));
		CHECK_DATA(in, len, len);
	}
	free(out);
	free(in);
}

/* Whichever wins, the message is received exactly once. */
TEST(cancel_races_with_arrival, 1)
{
	for (uint64_t round = 0; round < test_scaled(1000); round++) {
		struct shunt_req *send, *receive;
		uint64_t value = UINT64_MAX;

		OK(shunt_recv(job->world, &value, 8, job->previous, 3, 0, NULL, &receive));
		OK(shunt_send(job->world, &round, 8, job->next, 3, &send));
		for (uint64_t i = 0; i < round % 4; i++)
			OK(shunt_progress(job->ctx));
		if (!shunt_cancel(receive)) {
			FAILS(shunt_wait(receive, -1), -ECANCELED, "");
			CHECK_EQUAL(value, UINT64_MAX);
			OK(shunt_recv(job->world, &value, 8, job->previous, 3, 0, NULL, &receive));
		}
		OK(shunt_wait(receive, -1));
		OK(shunt_wait(send, -1));
		CHECK_EQUAL(value, round);
	}
}
