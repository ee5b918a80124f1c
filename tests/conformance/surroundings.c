// SPDX-License-Identifier: MIT
/* Jobs in hard surroundings: a bare container, too few cores, ranks set up differently. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "harness.h"

#define NOBODY 65534

/* No /dev/shm to write to, no privilege, and no process may look into another. */
TEST_JOB(confined)
{
	if (geteuid() || unshare(CLONE_NEWNS)) {
		test_skip("it takes root to hide /dev/shm and change user");
		return;
	}
	CHECK(!mount(NULL, "/", "none", MS_REC | MS_PRIVATE, NULL));
	CHECK(!mount("none", "/dev/shm", "tmpfs", MS_RDONLY, "size=4k") || errno == ENOENT);
	/* An ordinary user's namespace has no other user, and no real privilege to lose. */
	CHECK((!setgid(NOBODY) && !setuid(NOBODY)) || errno == EINVAL);
	CHECK(!prctl(PR_SET_DUMPABLE, 0));
	test_job_open(job, NULL);
	for (int round = 0; round < 3; round++)
		test_mix(job, test_scaled(1000), 1);
	OK(shunt_finalize(job->ctx));
}

/* Undoes the launcher's binding, in favour of the first two CPUs that the job may have. */
static void crowd_together(void)
{
	cpu_set_t cpus;
	int kept = 0;

	memset(&cpus, 0xff, sizeof(cpus));
	CHECK(!sched_setaffinity(0, sizeof(cpus), &cpus));
	CHECK(!sched_getaffinity(0, sizeof(cpus), &cpus));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && ++kept > 2)
			CPU_CLR(cpu, &cpus);
	CHECK(!sched_setaffinity(0, sizeof(cpus), &cpus));
}

/* If each wait cost a scheduler's slice, 16 ranks would need minutes, and time out. */
TEST_JOB(crowded)
{
	uint64_t out, in;

	crowd_together();
	test_job_open(job, NULL);
	for (uint64_t round = 0; round < test_scaled(2000); round++) {
		test_ring(job, &out, &in, sizeof(in), round);
		OK(shunt_barrier(job->world, NULL));
	}
	test_mix(job, test_scaled(2000), 1);
	OK(shunt_finalize(job->ctx));
}

/* The second of the two counts is of resident pages. */
static size_t resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];

	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line + strcspn(line, " "), NULL, 10) * getpagesize();
}

TEST_JOB(idle_rank_is_small)
{
	if (TEST_SANITIZED) {
		test_skip("a sanitizer takes more memory than the library");
		return;
	}
	test_job_open(job, NULL);
	OK(shunt_barrier(job->world, NULL));
	test_note("%zu KiB", resident_bytes() / KIB);
	CHECK_AT_MOST(resident_bytes(), 8 * MIB);
	OK(shunt_finalize(job->ctx));
}

static void disagree(struct job *job, int odd_one)
{
	struct shunt_config config = { 0 };
	struct shunt *ctx;

	test_config(job, &config);
	config.settings = job->rank == odd_one ? "unexpected_limit = 1 MiB" : NULL;
	test_note("rank %d with a limit of its own", odd_one);
	FAILS(shunt_init(&config, &ctx), ANY_ERROR, "unexpected_limit");
}

/* Repeated, since the first rank to find out leaves while connections are still being made. */
TEST(settings_that_disagree, 2)
{
	for (int round = 0; round < (int)test_scaled(40) + job->size; round++)
		disagree(job, round % job->size);
}
