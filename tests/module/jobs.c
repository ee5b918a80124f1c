// SPDX-License-Identifier: MIT
/* Whole jobs over soft-RoCE: under a small ulimit -l, with a module of another version, killed. */
#include <linux/capability.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sysfs.h"
#include "tests/conformance/harness.h"
#include "uapi/shunt.h"

static int version_skew;

/* Takes the place of libc's for the library too. */
int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	long result;

	va_start(args, request);
	result = syscall(SYS_ioctl, fd, request, va_arg(args, void *));
	va_end(args);
	return (int)result + (request == SHUNT_IOCTL_VERSION && result > 0 ? version_skew : 0);
}

/* Root is exempt from the limit while it has the capability. */
static void limit_locked_memory(size_t bytes)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2];

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }));
	CHECK(!syscall(SYS_capget, &header, sets));
	sets[0].effective &= ~(1U << CAP_IPC_LOCK);
	CHECK(!syscall(SYS_capset, &header, sets));
}

static void send_one_way(struct job *job, uint8_t *buf, size_t len, uint64_t seed)
{
	if (job->rank == 0) {
		test_fill(buf, len, seed);
		OK(shunt_send(job->world, buf, len, 1, 0, NULL));
	} else {
		OK(shunt_recv(job->world, buf, len, 0, 0, 0, NULL, NULL));
		CHECK_DATA(buf, len, seed);
	}
}

TEST_JOB(limit_of_8_mib)
{
	size_t len = MAX(test_scaled(1024), 16) * MIB;
	uint8_t *buf = test_calloc(1, len);

	limit_locked_memory(8 * MIB);
	test_job_open(job, NULL);
	send_one_way(job, buf, len, 0);
	CHECK_AT_MOST(test_stat(job, "pinned_bytes"), 4 * MIB);
	CHECK_AT_MOST(test_stat(job, "bytes_copied"), MIB);
	/* What fits still goes without a copy, also when all of it together does not fit. */
	for (size_t i = 0; i < 8; i++) {
		uint64_t copied = test_stat(job, "bytes_copied");

		send_one_way(job, buf + i * 2 * MIB, MIB + 1, i);
		CHECK_EQUAL(test_stat(job, "bytes_copied"), copied);
		CHECK_AT_MOST(test_stat(job, "pinned_bytes"), 4 * MIB);
	}
	OK(shunt_finalize(job->ctx));
	free(buf);
}

TEST_JOB(limit_of_64_kib)
{
	limit_locked_memory(64 * KIB);
	FAILS(shunt_init(NULL, &job->ctx), -ENOMEM, "64 KiB.*ulimit -l");
}

static void find_module(const struct shunt_fact *fact, void *text)
{
	if (!strcmp(fact->value, "module"))
		sprintf(text, "%.10s: %.200s", fact->origin, fact->detail);
}

static void work_and_tell(struct job *job, const char *wanted, uint64_t registrations)
{
	uint8_t *buf = memset(test_calloc(1, MIB), 1, MIB);
	char text[256] = "";

	test_job_open(job, NULL);
	OK(shunt_inspect(job->ctx, SHUNT_DEVICES, find_module, text));
	if (strncmp(text, wanted, strlen(wanted)) != 0)
		FAIL("the module is \"%s\", not \"%s\"", text, wanted);
	send_one_way(job, buf, MIB, 1);
	send_one_way(job, buf, MIB, 2);
	CHECK_EQUAL(test_stat(job, "registrations"), registrations);
	OK(shunt_finalize(job->ctx));
	free(buf);
}

TEST_JOB(module_in_use)
{
	work_and_tell(job, "used: interface version 1", 1);
}

TEST_JOB(module_absent)
{
	work_and_tell(job, "unused: shunt.ko is not loaded", 2);
}

TEST_JOB(module_of_another_version)
{
	version_skew = 1;
	work_and_tell(job, "unused: shunt.ko has interface version 2, and this library 1", 2);
}

struct pair {
	int rank;
	int socket;
};

static int swap(const void *mine, void *all, size_t len, void *arg)
{
	const struct pair *pair = arg;

	memcpy((char *)all + pair->rank * len, mine, len);
	CHECK_EQUAL(send(pair->socket, mine, len, 0), len);
	CHECK_EQUAL(recv(pair->socket, (char *)all + !pair->rank * len, len, MSG_WAITALL), len);
	return 0;
}

/* Says on `started` when a first message has moved, and goes on until it or its peer is killed. */
static _Noreturn void transfer_for_ever(struct pair pair, int started)
{
	struct shunt_config config = { .size = sizeof(config),
				       .allgather = swap,
				       .rank = pair.rank,
				       .ranks = 2,
				       .arg = &pair };
	uint8_t *buf = test_calloc(8, 64 * KIB);
	struct job job;

	test_job_open(&job, &config);
	send_one_way(&job, buf, 64 * KIB, 0);
	CHECK_EQUAL(write(started, "", 1), 1);
	for (size_t i = 0;; i++) {
		uint8_t *part = buf + i % 8 * 64 * KIB;

		if (pair.rank ? shunt_recv(job.world, part, 64 * KIB, 0, 0, 0, NULL, NULL)
			      : shunt_send(job.world, part, 64 * KIB, 1, 0, NULL))
			pause();
	}
}

static void start_and_kill(uint64_t *random)
{
	int first = (int)(test_random(random) % 2);
	int sockets[2], started[2], status;
	pid_t ranks[2];
	char byte;

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) && !pipe(started));
	for (int rank = 0; rank < 2; rank++) {
		ranks[rank] = fork();
		CHECK(ranks[rank] >= 0);
		if (!ranks[rank])
			transfer_for_ever((struct pair){ rank, sockets[rank] }, started[1]);
	}
	CHECK(!close(sockets[0]) && !close(sockets[1]) && !close(started[1]));
	CHECK(read(started[0], &byte, 1) == 1 && read(started[0], &byte, 1) == 1);
	CHECK(sysfs_number("memory/regions") >= 2);
	for (int i = 0; i < 2; i++) {
		test_sleep(test_random(random) % (10 * MILLISECOND));
		CHECK(!kill(ranks[first ^ i], SIGKILL));
	}
	for (int rank = 0; rank < 2; rank++)
		CHECK(waitpid(ranks[rank], &status, 0) == ranks[rank] && WIFSIGNALED(status) &&
		      WTERMSIG(status) == SIGKILL);
	CHECK(!close(started[0]));
}

/* One process, without a launcher. The script checks afterwards that no page is left pinned. */
TEST_JOB(killed_again_and_again)
{
	uint64_t random = test_seed();

	for (size_t round = 0; round < test_scaled(1000); round++) {
		test_note("round %zu", round);
		start_and_kill(&random);
		CHECK(sysfs_reaches("memory/opens", 0));
	}
}
