// SPDX-License-Identifier: MIT
/* Rails that are missing at the start or all at once, and peers that stop while one is cut. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "rails.h"

static void open_job(struct job *job, const char *settings)
{
	test_job_open(job,
		      &(struct shunt_config){ sizeof(struct shunt_config), .settings = settings });
	CHECK_EQUAL(job->size, 2);
}

static void use_every_rail(struct job *job)
{
	struct flood *flood = test_flood_open(job, MEMORY_HEAP);

	test_flood_until(flood, ALL_RAILS);
	test_flood_close(flood);
}

/* The traffic is seen to stand still, and then takes every rail again. */
static void survive_darkness(struct job *job, const char *action)
{
	struct flood *flood;
	uint64_t longest = 0;
	FILE *shell = NULL;

	open_job(job, "rail_timeout = 50 s");
	flood = test_flood_open(job, MEMORY_HEAP);
	test_flood_until(flood, ALL_RAILS);
	if (job->rank == 0)
		shell = test_shell_start("link 1 all %s; sleep 2; link 1 all restore", action);
	for (bool more = true; more;) {
		uint64_t start = test_now();

		test_flood(flood);
		more = test_sum(job, shell && !test_shell_ended(shell));
		longest = MAX(longest, test_now() - start);
	}
	if (shell) {
		test_shell_finish(shell);
		CHECK(longest > SECOND);
	}
	test_flood_until(flood, ALL_RAILS);
	test_flood_close(flood);
	OK(shunt_finalize(job->ctx));
}

TEST_JOB(all_unplugged_for_a_while)
{
	survive_darkness(job, "unplug");
}

TEST_JOB(all_dropped_for_a_while)
{
	survive_darkness(job, "drop");
}

static int exchange(struct job *job, uint8_t *buf)
{
	struct shunt_req *reqs[2] = { 0 };
	int result =
		shunt_recv(job->world, buf, LONG_LEN, job->next, 0, 0, NULL, &reqs[0])
			?: shunt_send(job->world, buf + LONG_LEN, LONG_LEN, job->next, 0, &reqs[1]);

	return shunt_wait_all(reqs, 2, -1) ?: result;
}

static void check_stranded(struct job *job, int result, const char *cause)
{
	FAILS(result, ANY_ERROR, test_naming(job->next));
	FAILS(result, ANY_ERROR, test_text("host%d", job->next));
	for (int rail = 0; rail < RAILS; rail++)
		FAILS(result, ANY_ERROR, test_text("eth%d", rail));
	FAILS(result, ANY_ERROR, cause);
}

#define SILENCE "answer|silent|silence|timed out|no route|unreachable"

/* Rank 0's host is cut off for good. Rank 1 is never told. */
static void lose_every_rail(struct job *job, const char *action, const char *cause)
{
	uint8_t *buf = test_calloc(2, LONG_LEN);
	FILE *shell = NULL;
	uint64_t start;
	int result;

	open_job(job, "rail_timeout = 1 s");
	use_every_rail(job);
	start = test_now();
	if (job->rank == 0)
		shell = test_shell_start("link 0 all %s", action);
	else
		cause = SILENCE;
	while (!(result = exchange(job, buf)))
		;
	check_stranded(job, result, cause);
	check_stranded(job, shunt_send(job->world, buf, 8, job->next, 0, NULL), cause);
	check_stranded(job, shunt_barrier(job->world, NULL), cause);
	if (shell) {
		CHECK(test_now() - start >= SECOND);
		test_shell_finish(shell);
	}
	OK(shunt_finalize(job->ctx));
	free(buf);
}

TEST_JOB(all_unplugged_for_good)
{
	lose_every_rail(job, "unplug", "link|carrier");
}

TEST_JOB(all_dropped_for_good)
{
	lose_every_rail(job, "drop", SILENCE);
}

/* Only the last rail works at first. */
TEST_JOB(cut_from_the_start)
{
	struct flood *flood;

	if (test_own_host() == 0)
		test_shell("link 0 0 drop; link 0 1 drop-in");
	else
		test_shell("link 1 2 unplug");
	open_job(job, NULL);
	flood = test_flood_open(job, MEMORY_HEAP);
	CHECK_EQUAL(test_flood_rails(flood), 0x8);
	test_shell("link %d all restore", job->rank);
	test_flood_until(flood, ALL_RAILS);
	test_flood_close(flood);
	OK(shunt_finalize(job->ctx));
}

/* Rank 1 stands still for longer than rail_timeout, and meanwhile the first rail is cut. */
TEST_JOB(paused_while_a_rail_is_cut)
{
	uint8_t *buf = test_calloc(LONG_LEN, 1);
	struct shunt_req *req;
	pid_t paused;

	open_job(job, "rail_timeout = 1 s");
	use_every_rail(job);
	paused = (pid_t)test_sum(job, job->rank ? getpid() : 0);
	if (job->rank == 1) {
		OK(shunt_recv(job->world, NULL, 0, 0, 0, 0, NULL, NULL));
		raise(SIGSTOP);
		OK(shunt_recv(job->world, buf, LONG_LEN, 0, 0, 0, NULL, NULL));
		CHECK_DATA(buf, LONG_LEN, 1);
	} else {
		OK(shunt_send(job->world, NULL, 0, 1, 0, NULL));
		test_shell(
			"until grep -q stopped /proc/%d/status; do sleep 0.01; done; link 1 0 drop",
			paused);
		test_fill(buf, LONG_LEN, 1);
		OK(shunt_send(job->world, buf, LONG_LEN, 1, 0, &req));
		FAILS(shunt_wait(req, 4000), -ETIMEDOUT, test_naming(1));
		CHECK_EQUAL(shunt_team_dead(job->world, NULL, 0), 0);
		CHECK(!kill(paused, SIGCONT));
		OK(shunt_wait(req, -1));
	}
	OK(shunt_finalize(job->ctx));
	free(buf);
}

/* The rail that tells nothing does not keep hope alive. */
TEST_JOB(killed_while_a_rail_is_cut)
{
	open_job(job, "rail_timeout = 3600 s");
	use_every_rail(job);
	if (job->rank == 1) {
		OK(shunt_recv(job->world, NULL, 0, 0, 0, 0, NULL, NULL));
		test_shell("link 1 0 drop");
		raise(SIGKILL);
	}
	OK(shunt_send(job->world, NULL, 0, 1, 0, NULL));
	FAILS(shunt_recv(job->world, NULL, 0, 1, 0, 0, NULL, NULL), ANY_ERROR, test_naming(1));
	CHECK_EQUAL(shunt_team_dead(job->world, NULL, 0), 1);
	OK(shunt_finalize(job->ctx));
}
