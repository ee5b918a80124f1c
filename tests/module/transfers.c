// SPDX-License-Identifier: MIT
/* Two ranks over soft-RoCE, with the module or without: memory changes between transfers. */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "changes.h"
#include "client.h"
#include "sysfs.h"
#include "tests/conformance/harness.h"

/* Too long to go ahead of its receive; and long enough to be pinned without the module. */
#define SHORT (36 * KIB)
#define LONG (512 * KIB)
#define THREADS 3

static bool has_module(void)
{
	return !access(SYSFS, F_OK);
}

static bool skipped_without_module(void)
{
	if (!has_module())
		test_skip("it needs the module");
	return !has_module();
}

static void *map(void *at, size_t len)
{
	void *buf = mmap(at, len, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);

	CHECK(buf != MAP_FAILED);
	return buf;
}

/* From rank 0 to rank 1. */
static void move(struct job *job, void *buf, size_t len, uint64_t tag)
{
	if (job->rank == 0)
		OK(shunt_send(job->world, buf, len, 1, tag, NULL));
	else
		OK(shunt_recv(job->world, buf, len, 0, tag, 0, NULL, NULL));
}

static void move_checked(struct job *job, void *buf, size_t len, uint64_t tag, uint64_t seed)
{
	if (job->rank == 0)
		test_fill(buf, len, seed);
	move(job, buf, len, tag);
	CHECK_DATA(buf, len, seed);
}

/* The sender's pages change first, then the receiver's, so that neither can hide the other. */
static void try_change(struct job *job, const struct change *change, uint64_t seed)
{
	struct area area = area_map(change);
	uint64_t copied = test_stat(job, "bytes_copied");

	for (int side = 0; side < 2; side++) {
		test_note("%s, on rank %d", change->name, side);
		move(job, area.bytes, area.len, 0);
		move(job, area.bytes, area.len, 0);
		if (job->rank == side)
			change->apply(&area);
		move_checked(job, area.bytes, area.len, 0, 2 * seed + side);
	}
	/* What the kernel does in the background may spoil both tries at a pin. */
	if (has_module() && !change->advisory)
		CHECK_EQUAL(test_stat(job, "bytes_copied"), copied);
	area_unmap(&area);
}

TEST(every_change_between_messages, 2)
{
	for (size_t i = 0; i < change_count; i++)
		try_change(job, &changes[i], i);
}

/* The control: a registration that does outlive its pages is one that these tests notice. */
TEST(a_broken_promise_moves_the_old_bytes, 2)
{
	uint8_t *buf = map(NULL, SHORT);

	OK(shunt_register(job->ctx, buf, SHORT, 0));
	move_checked(job, buf, SHORT, 0, 1);
	if (job->rank == 0)
		test_fill(map(buf, SHORT), SHORT, 2);
	move(job, buf, SHORT, 0);
	if (job->rank == 1)
		CHECK_DATA(buf, SHORT, 1);
	OK(shunt_deregister(job->ctx, buf));
	CHECK(!munmap(buf, SHORT));
}

static void *remap(void *buf, size_t way)
{
	if (way == 0)
		CHECK(!munmap(buf, SHORT));
	else if (way == 1)
		CHECK(!syscall(SYS_munmap, buf, SHORT));
	return map(buf, SHORT);
}

/* Each mapping is used twice, or the cache would give up on it, and prove nothing. */
static void remap_and_move(struct job *job)
{
	size_t rounds = test_scaled(10000);
	uint8_t *buf = map(NULL, SHORT);

	for (size_t round = 0; round < rounds; round++) {
		test_note("round %zu", round);
		move_checked(job, remap(buf, round % 3), SHORT, 0, round);
		move(job, buf, SHORT, 0);
	}
	CHECK_EQUAL(test_stat(job, "registration_hits"), has_module() ? rounds : 0);
	CHECK(!munmap(buf, SHORT));
}

TEST(remapped_again_and_again, 2)
{
	test_with(job, "", 0, remap_and_move);
}

TEST(freed_and_allocated_again, 2)
{
	/* Otherwise malloc learns to keep such blocks. */
	CHECK(mallopt(M_MMAP_THRESHOLD, LONG));
	for (size_t round = 0; round < test_scaled(300); round++) {
		void *buf = test_calloc(1, LONG);

		move_checked(job, buf, LONG, 0, round);
		move(job, buf, LONG, 0);
		free(buf);
	}
}

TEST(puts_and_gets_follow_changes, 2)
{
	struct exposed exposed = test_expose(job, MEMORY_HEAP, LONG, 0);
	uint8_t *out = map(NULL, LONG), *in = map(NULL, LONG);

	for (size_t round = 0; round < 4; round++) {
		test_fill(round % 2 ? out : map(out, LONG), LONG, round);
		OK(shunt_put(exposed.window, out, LONG, job->next, 0, NULL));
		OK(shunt_flush(exposed.window, job->next, NULL));
		OK(shunt_get(exposed.window, round % 2 ? in : map(in, LONG), LONG, job->next, 0,
			     NULL));
		CHECK_DATA(in, LONG, round);
	}
	test_withdraw(job, &exposed);
	CHECK(!munmap(out, LONG) && !munmap(in, LONG));
}

struct discarder {
	pthread_t thread;
	struct job *job;
	uint8_t *buf;
	uint64_t tag;
};

/* One discarded page lies within the message; the other, in the pin of an earlier, longer one. */
static void *discard_and_refill(void *arg)
{
	const struct discarder *self = arg;
	uint8_t *buf = self->buf;

	for (size_t round = 0; round < test_scaled(1000); round++) {
		if (round % 3 == 0)
			CHECK(!madvise(buf + (round % 2 ? SHORT : round % 8 * PAGE), PAGE,
				       MADV_DONTNEED));
		move_checked(self->job, buf, SHORT + (round % 2 ? 0 : PAGE), self->tag,
			     round * THREADS + self->tag);
	}
	return NULL;
}

TEST(threads_discard_and_refill, 2)
{
	uint8_t *space = map(NULL, THREADS * (SHORT + PAGE));
	struct discarder threads[THREADS];

	for (size_t i = 0; i < THREADS; i++) {
		threads[i] = (struct discarder){ .job = job,
						 .buf = space + i * (SHORT + PAGE),
						 .tag = i };
		CHECK(!pthread_create(&threads[i].thread, NULL, discard_and_refill, &threads[i]));
	}
	for (size_t i = 0; i < THREADS; i++)
		CHECK(!pthread_join(threads[i].thread, NULL));
	CHECK(!munmap(space, THREADS * (SHORT + PAGE)));
}

/* Kernels differ on whether a NIC may write to a file's pages; the file must get the data. */
TEST(a_mapped_file_gets_what_is_received_after_writeback, 2)
{
	char path[] = "mapped.XXXXXX";
	int fd = mkstemp(path);
	uint8_t *buf, *copy = map(NULL, LONG);

	CHECK(fd >= 0 && !ftruncate(fd, LONG));
	buf = mmap(NULL, LONG, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(buf != MAP_FAILED);
	for (size_t round = 0; round < 3; round++) {
		move_checked(job, buf, LONG, 0, round);
		CHECK(!msync(buf, LONG, MS_SYNC));
		CHECK_EQUAL(pread(fd, copy, LONG, 0), LONG);
		CHECK_DATA(copy, LONG, round);
	}
	CHECK(!munmap(buf, LONG) && !munmap(copy, LONG) && !close(fd) && !unlink(path));
}

static void reuse_a_buffer(struct job *job)
{
	uint64_t registrations = test_stat(job, "registrations");
	uint64_t copied = test_stat(job, "bytes_copied");
	void *buf = test_calloc(1, SHORT);

	memset(buf, 1, SHORT);
	for (size_t round = 0; round < test_scaled(1000); round++)
		move_checked(job, buf, SHORT, 0, round);
	CHECK_EQUAL(test_stat(job, "registrations") - registrations, 1);
	CHECK_EQUAL(test_stat(job, "bytes_copied") - copied, 0);
	free(buf);
}

TEST(reused_buffer_is_registered_once, 2)
{
	if (!skipped_without_module())
		test_with(job, "", 0, reuse_a_buffer);
}

static void free_and_stay_away(struct job *job)
{
	void *buf = memset(map(NULL, LONG), 1, LONG);

	move(job, buf, LONG, 0);
	test_sync(job);
	if (job->rank == 0) {
		CHECK(sysfs_reaches("memory/bytes", 2 * LONG));
		CHECK(!munmap(buf, LONG));
		CHECK(sysfs_reaches("memory/bytes", LONG));
		CHECK_EQUAL(test_stat(job, "pinned_bytes"), 0);
	}
	test_sync(job);
	CHECK(job->rank == 0 || !munmap(buf, LONG));
}

/* Its name puts it ahead of the cases that leave pins behind, which the node's count would show. */
TEST(a_buffer_once_freed_is_unpinned_without_a_call, 2)
{
	if (!skipped_without_module())
		test_with(job, "", 0, free_and_stay_away);
}

/* The second message is cut short, and its path is replaced while the pieces move. */
static void move_in_pieces(struct job *job)
{
	size_t len = 4 * LONG + 1001, room = len - LONG;
	uint8_t *buf = map(NULL, len);
	struct shunt_req *req;

	move_checked(job, buf, len, 0, 1);
	CHECK(test_sum(job, test_stat(job, "bytes_direct")) >= 4 * LONG);
	test_fill(buf, len, 2 + job->rank);
	test_guard(buf + room, job->rank ? len - room : 0);
	OK(job->rank ? shunt_recv(job->world, buf, room, 0, 0, 0, NULL, &req)
		     : shunt_send(job->world, buf, len, 1, 0, &req));
	for (int i = 0; i < 3; i++) {
		test_sleep(5 * MILLISECOND);
		OK(shunt_reconnect(job->world, job->next));
	}
	CHECK_EQUAL(shunt_wait(req, -1), job->rank ? -EMSGSIZE : 0);
	CHECK_DATA(buf, room, 2);
	CHECK_GUARD(buf + room, job->rank ? len - room : 0);
	CHECK(!munmap(buf, len));
}

static void move_without_pieces(struct job *job)
{
	uint8_t *buf = map(NULL, 2 * LONG);

	move_checked(job, buf, 2 * LONG, 0, 1);
	CHECK_EQUAL(test_stat(job, "bytes_direct"), 0);
	CHECK(!munmap(buf, 2 * LONG));
}

TEST(pieces_when_either_end_is_limited, 2)
{
	const char *limited = "pinned_limit = 1 MiB";

	test_with(job, limited, 0, move_in_pieces);
	for (int side = 0; side < 2; side++) {
		test_with(job, job->rank == side ? limited : "", 0, move_in_pieces);
		test_with(job, job->rank == side ? "pinned_limit = 0" : "", 0, move_without_pieces);
	}
}

static void find_spin_time(const struct shunt_fact *fact, void *text)
{
	if (!strcmp(fact->name, "spin_time"))
		stpcpy(stpcpy(stpcpy(text, fact->value), " from "), fact->origin);
}

static void await_spin_time(struct job *job, const char *wanted)
{
	char text[128] = "";

	test_note("to see spin_time become %s", wanted);
	for (; strcmp(text, wanted) != 0; test_sleep(MILLISECOND))
		OK(shunt_inspect(job->ctx, SHUNT_SETTINGS, find_spin_time, text));
	test_sync(job);
}

static void tune(struct job *job, const char *file, const char *value)
{
	test_sync(job);
	CHECK(job->rank || !sysfs_write(file, value));
	test_sync(job);
}

static void keep_own_spin_time(struct job *job)
{
	void *buf = map(NULL, LONG);

	move_checked(job, buf, LONG, 0, 1);
	CHECK_EQUAL(test_stat(job, "pinned_bytes"), LONG);
	tune(job, "tuning/spin_time", "2 ms");
	tune(job, "tuning/pinned_limit", "0");
	move_checked(job, buf, LONG, 0, 2);
	CHECK_EQUAL(test_stat(job, "pinned_bytes"), 0);
	await_spin_time(job, "7 ms from caller");
	tune(job, "tuning/pinned_limit", "\n");
	move_checked(job, buf, LONG, 0, 3);
	CHECK_EQUAL(test_stat(job, "pinned_bytes"), LONG);
	CHECK(!munmap(buf, LONG));
}

TEST(running_jobs_follow_tuning, 2)
{
	if (skipped_without_module())
		return;
	test_with(job, "spin_time = 7 ms", 0, keep_own_spin_time);
	await_spin_time(job, "2 ms from sysfs");
	tune(job, "tuning/spin_time", "\n");
	await_spin_time(job, "5 ms from built-in");
}
