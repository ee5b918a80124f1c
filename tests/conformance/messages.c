// SPDX-License-Identifier: MIT
/* Messages carry the right bytes, and only those, at every size and on every kind of memory. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness.h"

#define SKEW_MAX 64
#define SLACK (SKEW_MAX + 2 * GUARD_LEN + 1)

/* One message from every rank to the rank `distance` further on. */
struct shift {
	struct memory from;
	struct memory to;
	int distance;
	uint64_t count;
};

/* `room` is the receive's length. The misalignment of both ends changes with every call. */
static void shift(struct job *job, struct shift *shift, size_t len, size_t room, bool expected)
{
	int target = (job->rank + shift->distance) % job->size;
	int source = (job->rank + job->size - shift->distance) % job->size;
	uint64_t tag = ++shift->count;
	size_t skew = tag % 3 ? tag * 7 % SKEW_MAX : 0, kept = MIN(len, room);
	uint8_t *in = shift->to.bytes + GUARD_LEN + (tag % 5 ? tag * 11 % SKEW_MAX : 0);
	struct shunt_req *send, *receive;
	struct shunt_status status;

	test_note("%zu bytes of %s memory into %zu of %s memory, %s", len,
		  test_memory_names[shift->from.kind], room, test_memory_names[shift->to.kind],
		  expected ? "expected" : "unexpected");
	test_memory_fill(&shift->from, skew, len, tag * job->size + job->rank);
	test_guard(in - GUARD_LEN, MAX(len, room) + 2 * GUARD_LEN);
	if (expected) {
		OK(shunt_recv(job->world, in, room, source, tag, 0, &status, &receive));
		OK(shunt_send(job->world, NULL, 0, source, 0, &send));
		OK(shunt_recv(job->world, NULL, 0, target, 0, 0, NULL, NULL));
		OK(shunt_wait(send, -1));
		OK(shunt_send(job->world, shift->from.bytes + skew, len, target, tag, NULL));
		send = NULL;
	} else {
		OK(shunt_send(job->world, shift->from.bytes + skew, len, target, tag, &send));
		OK(shunt_probe(job->world, source, tag, 0, &status, -1));
		CHECK_EQUAL(status.len, len);
		status = (struct shunt_status){ .peer = -1 };
		OK(shunt_recv(job->world, in, room, source, tag, 0, &status, &receive));
	}
	if (len > room)
		FAILS(shunt_wait(receive, -1), -EMSGSIZE, "bytes");
	else
		OK(shunt_wait(receive, -1));
	OK(shunt_wait_all(&send, 1, -1));
	CHECK(status.len == len && status.tag == tag && status.peer == source);
	CHECK_DATA(in, kept, tag * job->size + source);
	CHECK_GUARD(in - GUARD_LEN, GUARD_LEN);
	CHECK_GUARD(in + kept, MAX(len, room) - kept + GUARD_LEN);
}

static void with_memory(struct job *job, enum memory_kind from, enum memory_kind to, int distance,
			size_t largest,
			void (*body)(struct job *job, struct shift *shift, size_t largest))
{
	struct shift buffers = { .distance = distance % job->size };

	buffers.from = test_memory(job, from, largest + SLACK);
	buffers.to = test_memory(job, to, largest + SLACK);
	body(job, &buffers, largest);
	test_memory_free(job, &buffers.from);
	test_memory_free(job, &buffers.to);
}

static void both_ways(struct job *job, struct shift *buffers, size_t len, size_t room)
{
	shift(job, buffers, len, room, true);
	shift(job, buffers, len, room, false);
}

static void around_powers(struct job *job, struct shift *buffers, size_t largest)
{
	for_each_size(len, largest)
		both_ways(job, buffers, len, len);
}

/* Each size once; which of them are expected differs from one pairing to the next. */
static void around_powers_once(struct job *job, struct shift *buffers, size_t largest)
{
	unsigned int turn = buffers->from.kind + buffers->to.kind;

	for_each_size(len, largest)
		shift(job, buffers, len, len, turn++ % 2);
}

/* A rail's limits lie a header or two below a power of two. */
static void below_powers(struct job *job, struct shift *buffers, size_t largest)
{
	for (size_t power = 128; power <= largest; power *= 2)
		for (size_t len = power - 128; len < power; len += power <= 256 ? 1 : 8)
			shift(job, buffers, len, len, buffers->count % 2);
}

static void too_short(struct job *job, struct shift *buffers, size_t largest)
{
	for (size_t len = 1; len <= largest; len *= 2) {
		both_ways(job, buffers, len, len - 1);
		both_ways(job, buffers, len + 1, len / 3);
		both_ways(job, buffers, len, 0);
	}
}

static void too_long(struct job *job, struct shift *buffers, size_t largest)
{
	for (size_t len = 1; len <= largest; len *= 2) {
		both_ways(job, buffers, len - 1, len);
		both_ways(job, buffers, len / 3, len + 1);
	}
}

/* Shunt's own memory and the user's take different ways. */
static void on_both_memories(struct job *job, int distance, size_t largest,
			     void (*body)(struct job *job, struct shift *shift, size_t largest))
{
	with_memory(job, MEMORY_HEAP, MEMORY_HEAP, distance, largest, body);
	with_memory(job, MEMORY_SHUNT, MEMORY_SHUNT, distance, largest, body);
}

TEST(message_sizes, 1)
{
	on_both_memories(job, 1, test_scaled(8 * MIB), around_powers);
}

TEST(message_sizes_below_powers, 1)
{
	on_both_memories(job, 1, test_scaled(128 * KIB), below_powers);
}

TEST(message_memory_pairings, 1)
{
	size_t largest = MIN(test_scaled(MIB), 2 * MIB);

	for (enum memory_kind from = 0; from < MEMORY_KINDS; from++)
		for (enum memory_kind to = 0; to < MEMORY_READ_ONLY; to++)
			with_memory(job, from, to, 1, largest, around_powers_once);
}

TEST(message_to_every_rank, 3)
{
	for (int distance = 2; distance < job->size; distance++)
		on_both_memories(job, distance, test_scaled(MIB), around_powers_once);
}

TEST(message_to_self, 1)
{
	on_both_memories(job, 0, test_scaled(MIB), around_powers);
	on_both_memories(job, 0, test_scaled(MIB), too_short);
}

TEST(message_truncated, 1)
{
	size_t largest = test_scaled(2 * MIB);

	on_both_memories(job, 1, largest, too_short);
	with_memory(job, MEMORY_SHUNT, MEMORY_HEAP, 1, largest, too_short);
	with_memory(job, MEMORY_REGISTERED, MEMORY_SHUNT, 1, largest, too_short);
}

TEST(message_shorter_than_buffer, 1)
{
	on_both_memories(job, 1, test_scaled(2 * MIB), too_long);
}

static void at_every_limit(struct job *job)
{
	on_both_memories(job, 1, test_scaled(MIB), around_powers_once);
}

TEST(message_eager_limit, 1)
{
	test_with(job, "eager_limit = 0", 0, at_every_limit);
	test_with(job, "eager_limit = 1000", 0, at_every_limit);
	test_with(job, "eager_limit = 512 KiB", 0, at_every_limit);
}

/* The receiver is late, so a send that returned too early shows as the wrong bytes. */
TEST(message_buffer_reused_after_send, 2)
{
	for (enum memory_kind kind = 0; kind <= MEMORY_REGISTERED; kind++) {
		struct memory memory = test_memory(job, kind, LONG_LEN);

		for (size_t len = 1; len <= LONG_LEN; len *= 4) {
			test_note("%zu bytes of %s memory", len, test_memory_names[kind]);
			if (job->rank == 0) {
				test_fill(memory.bytes, len, len);
				OK(shunt_send(job->world, memory.bytes, len, 1, 0, NULL));
				memset(memory.bytes, 0, len);
			} else if (job->rank == 1) {
				test_sleep(MILLISECOND);
				OK(shunt_recv(job->world, memory.bytes, len, 0, 0, 0, NULL, NULL));
				CHECK_DATA(memory.bytes, len, len);
			}
		}
		test_memory_free(job, &memory);
	}
}

/* Reading or writing one byte too many faults. */
TEST(message_against_unmapped_pages, 1)
{
	size_t page = getpagesize(), room = roundup(test_scaled(MIB) + 1, page);
	uint8_t *area = test_map(2 * room + 3 * page);
	uint8_t *out = area + page, *in = out + room + page;

	for (int i = 0; i < 3; i++)
		CHECK(!mprotect(area + i * (room + page), page, PROT_NONE));
	for_each_size(len, room - 1) {
		test_note("%zu bytes", len);
		test_ring(job, out + room - len, in + room - len, len, len);
		test_ring(job, out, in, len, len + 1);
	}
	CHECK(!munmap(area, 2 * room + 3 * page));
}

/* A registration or mapping that outlived its pages would move the old bytes. */
TEST(message_from_replaced_pages, 1)
{
	size_t len = 256 * KIB;
	uint8_t *area = test_map(2 * len);

	for (size_t round = 0; round < test_scaled(100); round++) {
		test_note("round %zu", round);
		if (round % 3 == 2)
			OK(shunt_register(job->ctx, area, 2 * len, 0));
		test_ring(job, area, area + len, len, round);
		if (round % 3 == 2)
			OK(shunt_deregister(job->ctx, area));
		if (round % 2)
			CHECK(!madvise(area, 2 * len, MADV_DONTNEED));
		else
			CHECK_EQUAL(syscall(SYS_mmap, area, 2 * len, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
				    (uintptr_t)area);
	}
	CHECK(!munmap(area, 2 * len));
}

TEST(message_from_reallocated_memory, 1)
{
	uint64_t state = test_seed();

	for (size_t round = 0; round < test_scaled(60); round++) {
		size_t len = 1 + (test_random(&state) % (2 * MIB) >> round % 12);
		void *out, *in;

		test_note("%zu bytes in round %zu", len, round);
		OK(shunt_alloc(job->ctx, len, 0, &out));
		OK(shunt_alloc(job->ctx, len, 0, &in));
		test_ring(job, out, in, len, round);
		OK(shunt_free(job->ctx, round % 2 ? out : in));
		OK(shunt_free(job->ctx, round % 2 ? in : out));
	}
}

/* More allocations than a process usually has descriptors. */
TEST(message_from_many_allocations, 1)
{
	size_t count = 2 * test_scaled(1000), len = 4 * KIB + 1;
	void **buffers = test_calloc(count, sizeof(*buffers));

	for (size_t i = 0; i < count; i++)
		OK(shunt_alloc(job->ctx, len, 0, &buffers[i]));
	for (size_t i = 0; i < count; i += 2)
		test_ring(job, buffers[i], buffers[i + 1], len, i);
	for (size_t i = 0; i < count; i += 2) {
		CHECK_DATA(buffers[i], len, i * job->size + job->rank);
		OK(shunt_free(job->ctx, buffers[i]));
		OK(shunt_free(job->ctx, buffers[i + 1]));
	}
	free(buffers);
}
