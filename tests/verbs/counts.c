// SPDX-License-Identifier: MIT
/* What messages cost over RDMA, in counts, and jobs with little lockable memory. Two ranks. */
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/conformance/harness.h"

#define MESSAGES 1000
#define PROBE_EVERY (25 * MILLISECOND)

static void report(struct job *job, const char *what, uint64_t count, uint64_t out_of)
{
	if (job->rank == 0)
		printf("count %s: %.3f\n", what, (double)count / (double)out_of);
}

/* The allowances are for credits, and for the probes of quiet paths, which come with time. */
TEST(short_message_is_one_work_request, 2)
{
	uint64_t requests, start = test_now(), word = 0;

	test_sync(job);
	requests = test_stat(job, "work_requests");
	for (int turn = 0; turn < 2 * MESSAGES; turn++) {
		if (turn % 2 == job->rank)
			OK(shunt_send(job->world, &word, sizeof(word), job->next, 1, NULL));
		else
			OK(shunt_recv(job->world, &word, sizeof(word), job->next, 1, 0, NULL,
				      NULL));
	}
	requests = test_stat(job, "work_requests") - requests;
	CHECK(requests >= MESSAGES);
	CHECK_AT_MOST(requests, MESSAGES + MESSAGES / 100 + (test_now() - start) / PROBE_EVERY);
	report(job, "work requests per 8 B message", requests, MESSAGES);
}

static void stream(struct job *job, size_t len, int count)
{
	struct shunt_req **reqs = test_calloc(count, sizeof(struct shunt_req *));
	uint8_t *buf = test_calloc(count, len);
	uint64_t doorbells;

	test_note("%zu bytes", len);
	if (job->rank == 0)
		test_fill(buf, count * len, len);
	for (int i = 0; job->rank == 1 && i < count; i++)
		OK(shunt_recv(job->world, buf + i * len, len, 0, 1, 0, NULL, &reqs[i]));
	test_sync(job);
	doorbells = test_stat(job, "doorbells");
	for (int i = 0; job->rank == 0 && i < count; i++)
		OK(shunt_send(job->world, buf + i * len, len, 1, 1, &reqs[i]));
	OK(shunt_wait_all(reqs, count, -1));
	test_sync(job);
	doorbells = test_stat(job, "doorbells") - doorbells;
	CHECK_DATA(buf, count * len, len);
	if (job->rank == 0)
		CHECK_AT_MOST(doorbells, count / 8);
	report(job, test_text("doorbells per %zu B message in a stream", len), doorbells, count);
	free(reqs);
	free(buf);
}

TEST(stream_shares_doorbells, 2)
{
	stream(job, 8, MESSAGES);
	stream(job, KIB, MESSAGES);
}

static void move(struct job *job, const struct memory *memory)
{
	if (job->rank == 0) {
		test_fill(memory->bytes, memory->len, 1);
		OK(shunt_send(job->world, memory->bytes, memory->len, 1, 1, NULL));
	} else {
		OK(shunt_recv(job->world, memory->bytes, memory->len, 0, 1, 0, NULL, NULL));
		CHECK_DATA(memory->bytes, memory->len, 1);
	}
}

/* The sum of how much a counter grows on both ranks while the memory is sent. */
static uint64_t cost(struct job *job, const struct memory *memory, const char *counter)
{
	uint64_t before = test_stat(job, counter);

	move(job, memory);
	return test_sum(job, test_stat(job, counter) - before);
}

TEST(long_message_is_not_copied, 2)
{
	uint64_t copied = 0, messages = 0;

	for (enum memory_kind kind = MEMORY_SHUNT; kind <= MEMORY_REGISTERED; kind++) {
		for (size_t len = 64 * KIB; len <= MIB; len *= 16) {
			struct memory memory = test_memory(job, kind, len);

			test_note("%zu bytes of %s", len, test_memory_names[kind]);
			CHECK_EQUAL(cost(job, &memory, "bytes_direct"), len);
			CHECK_EQUAL(cost(job, &memory, "registrations"), 0);
			copied += cost(job, &memory, "bytes_copied");
			messages++;
			test_memory_free(job, &memory);
		}
	}
	CHECK_EQUAL(copied, 0);
	report(job, "bytes copied per long message in registered memory", copied, messages);
}

/* Root is exempt from the limit until it gives up this capability. */
static void limit_locked_memory(rlim_t bytes)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[2];

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }));
	CHECK(!syscall(SYS_capget, &header, held));
	held[0].effective &= ~(1U << CAP_IPC_LOCK);
	CHECK(!syscall(SYS_capset, &header, held));
}

TEST_JOB(message_beyond_locked_memory)
{
	limit_locked_memory(8 * MIB);
	test_job_open(job, NULL);
	for (enum memory_kind kind = MEMORY_HEAP; kind <= MEMORY_SHUNT; kind++) {
		struct memory small = test_memory(job, kind, MIB);
		struct memory large = test_memory(job, kind, 12 * MIB);

		CHECK_EQUAL(cost(job, &small, "bytes_direct"), small.len);
		move(job, &large);
		test_memory_free(job, &small);
		test_memory_free(job, &large);
	}
	OK(shunt_finalize(job->ctx));
}

static void count_rail(const struct shunt_fact *fact, void *count)
{
	*(int *)count += !strcmp(fact->value, "verbs") && !strcmp(fact->origin, "used");
}

static int rails_within(struct job *job, rlim_t bytes)
{
	int count = 0;

	limit_locked_memory(bytes);
	test_job_open(job, NULL);
	OK(shunt_inspect(job->ctx, SHUNT_DEVICES, count_rail, &count));
	return count;
}

static size_t pinned_now(void)
{
	FILE *file = fopen("/proc/self/status", "re");
	char line[256];

	CHECK(file);
	do
		CHECK(fgets(line, sizeof(line), file));
	while (strncmp(line, "VmPin:", strlen("VmPin:")) != 0);
	fclose(file);
	return strtoul(line + strlen("VmPin:"), NULL, 10) * KIB;
}

/* One rank, with no peer. The two rails share a quarter of the limit. */
TEST_JOB(idle_rail_has_no_buffers)
{
	CHECK_EQUAL(rails_within(job, 8 * MIB), 2);
	CHECK(pinned_now() > MIB / 2);
	CHECK_AT_MOST(pinned_now(), MIB + MIB / 4);
	OK(shunt_finalize(job->ctx));
}

TEST_JOB(little_locked_memory_means_one_rail)
{
	struct memory memory;

	CHECK_EQUAL(rails_within(job, MIB), 1);
	memory = test_memory(job, MEMORY_HEAP, 2 * MIB);
	move(job, &memory);
	test_memory_free(job, &memory);
	OK(shunt_finalize(job->ctx));
}

TEST_JOB(too_little_locked_memory)
{
	limit_locked_memory(64 * KIB);
	FAILS(shunt_init(NULL, &job->ctx), -ENOMEM, "locked memory is 64 KiB.*ulimit -l");
}
