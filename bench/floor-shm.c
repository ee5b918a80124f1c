// SPDX-License-Identifier: MIT
/*
 * The least that two ranks can do over shared memory: a message is one cache
 * line with its flag inside, and nothing is matched, checked or locked.
 */
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "pair.h"

/* No rank gets more than two messages ahead, so no line is reused too soon. */
#define LINES 64

struct line {
	/* Released in send_line() and acquired in await_line(); publishes `data`. */
	alignas(CACHE_LINE) _Atomic uint64_t number;
	double data[7];
};

static struct line *outbox, *inbox;
static uint64_t sent, received;

static void start(struct bench_job *job)
{
	struct line(*rings)[LINES] = mmap(NULL, 2 * sizeof(*rings), PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (rings == MAP_FAILED)
		bench_die("cannot map shared memory: %m");
	shunt_pair_start(job);
	outbox = rings[job->rank];
	inbox = rings[!job->rank];
	snprintf(job->library, sizeof(job->library), "Bare cache lines");
}

static void send_line(const void *buf, size_t len, int peer)
{
	struct line *line = &outbox[++sent % LINES];

	if (len > sizeof(line->data))
		bench_die("a cache line carries at most %zu bytes", sizeof(line->data));
	memcpy(line->data, buf, len);
	atomic_store_explicit(&line->number, sent, memory_order_release);
}

static const double *await_line(void)
{
	struct line *line = &inbox[++received % LINES];

	while (atomic_load_explicit(&line->number, memory_order_acquire) != received)
		cpu_relax();
	return line->data;
}

static void recv_line(void *buf, size_t len, int peer)
{
	memcpy(buf, await_line(), len);
}

/* A barrier is an allreduce of nothing. */
static void collective(const struct shunt_collective *call)
{
	const double *mine = call->src, *theirs;
	double *sum = call->dst;

	send_line(mine, call->count * sizeof(*mine), 0);
	theirs = await_line();
	for (size_t i = 0; i < call->count; i++)
		sum[i] = mine[i] + theirs[i];
}

int main(int argc, char **argv)
{
	static const struct bench_backend lines = {
		.operations = BENCH_BIT(BENCH_LATENCY) | BENCH_BIT(SHUNT_BARRIER) |
			      BENCH_BIT(SHUNT_ALLREDUCE),
		.start = start,
		.stop = shunt_pair_stop,
		.maximum = shunt_pair_maximum,
		.collective = collective,
		.send = send_line,
		.recv = recv_line,
	};

	return shunt_bench_run(&lines, argc, argv);
}
