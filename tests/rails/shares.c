// SPDX-License-Identifier: MIT
/* Which rails carry the bytes, and how many each. */
#include <stdlib.h>
#include <string.h>

#include "rails.h"

#define LEN (2 * MIB + 24)
#define SHORT_BLOCK (16 * KIB)
#define SETTLED 2

struct transfers {
	struct job *job;
	/* The window is the source, and then the destination. */
	struct exposed exposed;
	uint8_t *out;
	uint8_t *in;
	uint64_t seed;
};

/* In each, rank 1's destination gets the first `len` bytes of rank 0's source. */
struct operation {
	const char *name;
	int (*run)(struct transfers *transfers, size_t len);
	size_t len;
};

static int run_send(struct transfers *t, size_t len)
{
	return t->job->rank ? shunt_recv(t->job->world, t->in, len, 0, 0, 0, NULL, NULL)
			    : shunt_send(t->job->world, t->out, len, 1, 0, NULL);
}

static int run_put(struct transfers *t, size_t len)
{
	return t->job->rank ? shunt_notify_wait(t->exposed.window, 0, 1, NULL, NULL, -1)
			    : shunt_put_notify(t->exposed.window, t->out, len, 1, LEN, 0, 1, NULL);
}

static int run_get(struct transfers *t, size_t len)
{
	return t->job->rank ? shunt_get(t->exposed.window, t->in, len, 0, 0, NULL) : 0;
}

static int run_bcast(struct transfers *t, size_t len)
{
	return shunt_bcast(t->job->world, t->job->rank ? t->in : t->out, len, 0, NULL);
}

static int run_gather(struct transfers *t, size_t len)
{
	return shunt_gather(t->job->world, t->out, t->in, len, 1, NULL);
}

static int run_allgather(struct transfers *t, size_t len)
{
	return shunt_allgather(t->job->world, t->out, t->in, len, NULL);
}

/* Rank 0 has the data in rank 1's block too. */
static int run_scatter(struct transfers *t, size_t len)
{
	memcpy(t->out + len, t->out, len);
	return shunt_scatter(t->job->world, t->out, t->in, len, 0, NULL);
}

static int run_alltoall(struct transfers *t, size_t len)
{
	memcpy(t->out + len, t->out, len);
	return shunt_alltoall(t->job->world, t->out, t->in, len, NULL);
}

static int run_many_alltoalls(struct transfers *t, size_t len)
{
	for (size_t done = 0; done < LEN; done += len)
		OK(run_alltoall(t, len));
	return 0;
}

/* Rank 1's source stays zero. */
static int run_allreduce(struct transfers *t, size_t len)
{
	return shunt_allreduce(t->job->world, t->out, t->in, len / 8, SHUNT_U64, SHUNT_SUM, NULL);
}

static const struct operation one_to_one[] = {
	{ "send", run_send, LEN },
	{ "put", run_put, LEN },
	{ "get", run_get, LEN },
};

static const struct operation collectives[] = {
	{ "bcast", run_bcast, LEN },	       { "gather", run_gather, LEN / 2 },
	{ "scatter", run_scatter, LEN / 2 },   { "allgather", run_allgather, LEN / 2 },
	{ "alltoall", run_alltoall, LEN / 2 }, { "allreduce", run_allreduce, LEN },
};

static struct transfers open_transfers(struct job *job)
{
	struct transfers transfers = { .job = job,
				       .exposed = test_expose(job, MEMORY_SHUNT, 2 * LEN, 1) };

	CHECK_EQUAL(job->size, 2);
	transfers.out = transfers.exposed.memory.bytes;
	transfers.in = transfers.out + LEN;
	return transfers;
}

/* Gives each rail's part of the bytes, in percent. */
static void measure(struct transfers *t, const struct operation *operation, double shares[RAILS])
{
	struct tally before[RAILS], after[RAILS];
	uint64_t total = 0;

	t->seed++;
	if (t->job->rank == 0)
		test_fill(t->out, operation->len, t->seed);
	test_tally(t->job, before);
	OK(operation->run(t, operation->len));
	if (t->job->rank == 1)
		CHECK_DATA(t->in, operation->len, t->seed);
	test_sync(t->job);
	test_tally(t->job, after);
	for (int rail = 0; rail < RAILS; rail++)
		total += after[rail].bytes - before[rail].bytes;
	CHECK(total >= operation->len);
	for (int rail = 0; rail < RAILS; rail++)
		shares[rail] =
			100.0 * (double)(after[rail].bytes - before[rail].bytes) / (double)total;
}

/* Repeats the operation until, twice running, each share is within a factor of its rate's. */
static void await_shares(struct transfers *t, const struct operation *operation,
			 const int rates[RAILS], double factor)
{
	double sum = rates[0] + rates[1] + rates[2] + rates[3], shares[RAILS];

	for (int good = 0; good < SETTLED;) {
		measure(t, operation, shares);
		good++;
		for (int rail = 0; rail < RAILS; rail++) {
			double wanted = 100 * rates[rail] / sum;

			if (shares[rail] < wanted / factor || shares[rail] > wanted * factor)
				good = 0;
		}
		test_note("to have %s shared as %d:%d:%d:%d, not %.0f:%.0f:%.0f:%.0f",
			  operation->name, rates[0], rates[1], rates[2], rates[3], shares[0],
			  shares[1], shares[2], shares[3]);
	}
}

static void shape(struct job *job, const int rates[RAILS])
{
	for (int rail = 0; rail < RAILS; rail++)
		test_shell("link %d %d rate %d", job->rank, rail, rates[rail]);
	test_sync(job);
}

/* The rates are low, so that the links set the pace on a loaded machine too. */
TEST(shares_follow_the_rates, 2)
{
	static const int rates[][RAILS] = { { 40, 40, 40, 40 },
					    { 80, 40, 20, 20 },
					    { 20, 20, 40, 80 } };
	static const struct operation short_ones = { "a short alltoall", run_many_alltoalls,
						     SHORT_BLOCK };
	struct transfers transfers = open_transfers(job);

	for (size_t turn = 0; turn < ARRAY_SIZE(rates); turn++) {
		shape(job, rates[turn]);
		for (size_t i = 0; i < ARRAY_SIZE(one_to_one); i++)
			await_shares(&transfers, &one_to_one[i], rates[turn], 1.35);
		if (turn == 0)
			await_shares(&transfers, &short_ones, rates[turn], 1.35);
	}
	test_withdraw(job, &transfers.exposed);
}

/* Over RDMA the data also goes straight into its destination. */
static void check_spread(struct transfers *transfers, const struct operation *operation)
{
	static const int equal[RAILS] = { 1, 1, 1, 1 };
	struct job *job = transfers->job;
	uint64_t copied;

	await_shares(transfers, operation, equal, 4);
	copied = test_stat(job, "bytes_copied");
	measure(transfers, operation, (double[RAILS]){ 0 });
	if (test_over_rdma(job))
		CHECK_AT_MOST(test_stat(job, "bytes_copied") - copied, REAL_TRAFFIC);
}

TEST(shares_of_every_operation, 2)
{
	struct transfers transfers = open_transfers(job);

	for (size_t i = 0; i < ARRAY_SIZE(one_to_one); i++)
		check_spread(&transfers, &one_to_one[i]);
	for (size_t i = 0; i < ARRAY_SIZE(collectives); i++)
		check_spread(&transfers, &collectives[i]);
	test_withdraw(job, &transfers.exposed);
}

static uint64_t transmitted(struct job *job, int rail)
{
	FILE *file = fopen(test_text("/sys/class/net/eth%d/statistics/tx_bytes", rail), "re");
	char line[32];

	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return test_sum(job, strtoull(line, NULL, 10));
}

/* Shunt counts a byte where it is sent and where it arrives; over RDMA, at one of the two. */
TEST(shares_are_what_the_devices_sent, 2)
{
	struct flood *flood = test_flood_open(job, MEMORY_SHUNT);
	struct tally before[RAILS], after[RAILS];
	uint64_t sent[RAILS];

	for (int rail = 0; rail < RAILS; rail++)
		sent[rail] = transmitted(job, rail);
	test_tally(job, before);
	for (int turn = 0; turn < 2; turn++)
		test_flood_until(flood, ALL_RAILS);
	test_tally(job, after);
	for (int rail = 0; rail < RAILS; rail++) {
		uint64_t counted = after[rail].bytes - before[rail].bytes;

		sent[rail] = transmitted(job, rail) - sent[rail];
		test_note("rail %d", rail);
		CHECK_AT_MOST(counted, 2 * sent[rail]);
		CHECK_AT_MOST(sent[rail], 2 * counted);
	}
	test_flood_close(flood);
}
