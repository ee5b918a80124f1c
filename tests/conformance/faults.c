// SPDX-License-Identifier: MIT
/*
 * Jobs whose last rank is killed or paused. They need eight ranks on one machine,
 * and `shunt run --keep-going`.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"

#define RANKS 8
#define VICTIM (RANKS - 1)
#define SURVIVORS VICTIM
#define PROMISED_MS 2000
/* Eight ranks on an emulated CPU add delays of their own to a NIC's retries. */
#define ALLOWED_MS (getenv("TEST_EMULATED") ? 2 * PROMISED_MS : PROMISED_MS)

struct victim {
	pid_t pid;
	char host[HOST_NAME_MAX + 1];
	/* No later than the death. */
	uint64_t doomed_at;
};

static void open_job(struct job *job)
{
	test_job_open(job, NULL);
	CHECK_EQUAL(job->size, RANKS);
}

/* Only rank 0 talks to the victim for this. */
static struct victim meet_victim(struct job *job, pid_t pid)
{
	struct victim all[RANKS], mine = { .pid = pid };

	CHECK(!gethostname(mine.host, sizeof(mine.host)));
	mine.doomed_at = test_now();
	test_allgather(job, &mine, all, sizeof(mine));
	return all[VICTIM];
}

#define MOURNS(victim, call) (test_note("%s", #call), check_mourning(victim, call))

static void check_mourning(const struct victim *victim, int outcome)
{
	CHECK(outcome != -ETIMEDOUT);
	FAILS(outcome, ANY_ERROR, test_naming(VICTIM));
	FAILS(outcome, ANY_ERROR, victim->host);
	CHECK_AT_MOST((test_now() - victim->doomed_at) / MILLISECOND, ALLOWED_MS);
}

/* The victim dies once every survivor has come here, and has had time to fall asleep. */
static void doom(struct job *job, struct victim *victim, uint64_t delay)
{
	if (job->rank != VICTIM) {
		victim->doomed_at = test_now();
		OK(shunt_send(job->world, NULL, 0, VICTIM, TEST_TAG | 1, NULL));
		return;
	}
	for (int peer = 0; peer < SURVIVORS; peer++)
		OK(shunt_recv(job->world, NULL, 0, peer, TEST_TAG | 1, 0, NULL, NULL));
	test_sleep(delay);
	raise(SIGKILL);
}

/* Each survivor starts with a different call, so each kind has to notice by itself. */
static void fail_each_call(struct job *job, const struct victim *victim)
{
	uint8_t *buf = test_calloc(LONG_LEN, 1);
	struct shunt_status status;
	int value = 0;

	for (int turn = job->rank; turn < job->rank + 3; turn++) {
		if (turn % 3 == 0)
			MOURNS(victim, shunt_recv(job->world, buf, 8, VICTIM, 5, 0, NULL, NULL));
		else if (turn % 3 == 1)
			MOURNS(victim, shunt_barrier(job->world, NULL));
		else
			MOURNS(victim, shunt_send(job->world, buf, LONG_LEN, VICTIM, 5, NULL));
	}
	MOURNS(victim, shunt_send(job->world, buf, 8, VICTIM, 5, NULL));
	MOURNS(victim, shunt_recv(job->world, buf, 8, SHUNT_ANY_PEER, 5, 0, NULL, NULL));
	MOURNS(victim, shunt_team_split(job->world, 0, 0, &(struct shunt_team *){ NULL }));
	MOURNS(victim, shunt_probe(job->world, VICTIM, 5, 0, &status, -1));
	MOURNS(victim, shunt_allreduce(job->world, &value, &value, 1, SHUNT_I32, SHUNT_SUM, NULL));
	free(buf);
}

/* The survivors agree on who is dead, and work on in a team of their own. */
static void carry_on(struct job *job)
{
	static const int ranks[SURVIVORS] = { 0, 1, 2, 3, 4, 5, 6 };
	struct job rest = { .ctx = job->ctx, .rank = job->rank, .size = SURVIVORS };
	int dead[RANKS];

	test_note("to carry on");
	CHECK_EQUAL(shunt_team_dead(job->world, dead, RANKS), 1);
	CHECK_EQUAL(dead[0], VICTIM);
	OK(shunt_team_create(job->world, ranks, SURVIVORS, 0, &rest.world));
	CHECK_EQUAL(shunt_team_dead(rest.world, NULL, 0), 0);
	test_mix(&rest, test_scaled(300), 1);
	OK(shunt_team_free(rest.world));
	/* No barrier holds the end back now, and still what was sent must arrive. */
	test_note("to finalize");
	for (int i = 0, heard; i < 100; i++) {
		if (job->rank < SURVIVORS - 1)
			OK(shunt_send(job->world, &i, sizeof(i), SURVIVORS - 1, 6, NULL));
		for (int peer = 0; job->rank == SURVIVORS - 1 && peer < job->rank; peer++) {
			OK(shunt_recv(job->world, &heard, sizeof(heard), peer, 6, 0, NULL, NULL));
			CHECK_EQUAL(heard, i);
		}
	}
	OK(shunt_finalize(job->ctx));
}

TEST_JOB(killed_while_awaited)
{
	uint8_t *buf = test_calloc(LONG_LEN, 1);
	struct shunt_req *reqs[3] = { 0 };
	struct shunt_team *team;
	struct victim victim;

	open_job(job);
	team = test_team(job);
	victim = meet_victim(job, 0);
	for (int peer = 0; job->rank == VICTIM && peer < SURVIVORS; peer++)
		OK(shunt_send(team, "last words", 10, peer, 0, NULL));
	if (job->rank != VICTIM)
		OK(shunt_probe(team, VICTIM, 0, 0, NULL, -1));
	if (job->rank != VICTIM) {
		OK(shunt_recv(job->world, NULL, 0, VICTIM, 1, 0, NULL, &reqs[0]));
		OK(shunt_send(job->world, buf, LONG_LEN, VICTIM, 1, &reqs[1]));
		OK(shunt_barrier(job->world, &reqs[2]));
	}
	doom(job, &victim, 50 * MILLISECOND);
	for (int i = 0; i < 3; i++)
		MOURNS(&victim, shunt_wait(reqs[(job->rank + i) % 3], -1));
	fail_each_call(job, &victim);
	OK(shunt_recv(team, buf, 10, VICTIM, 0, 0, NULL, NULL));
	CHECK(!memcmp(buf, "last words", 10));
	OK(shunt_team_free(team));
	carry_on(job);
	free(buf);
}

TEST_JOB(killed_as_a_stranger)
{
	struct victim victim;

	open_job(job);
	/* The job is large enough that start-up leaves some ranks unconnected. */
	CHECK(test_sum(job, test_stat(job, "peers") < SURVIVORS) > 0);
	victim = meet_victim(job, 0);
	if (job->rank == VICTIM)
		raise(SIGKILL);
	test_sleep(5 * MILLISECOND);
	fail_each_call(job, &victim);
	carry_on(job);
}

static int one_sided_call(struct shunt_window *window, uint8_t *buf, int which)
{
	if (which == 0)
		return shunt_fetch_add(window, 1, VICTIM, 0, NULL, NULL);
	if (which == 1)
		return shunt_get(window, buf, LONG_LEN, VICTIM, 8, NULL);
	return shunt_put(window, buf, LONG_LEN, VICTIM, 8 + LONG_LEN, NULL)
		       ?: shunt_flush(window, VICTIM, NULL);
}

/* A mapping of the victim's memory goes on working, so the calls have to learn otherwise. */
static void killed_as_a_target(struct job *job, enum memory_kind kind)
{
	uint8_t *buf = test_calloc(LONG_LEN, 1);
	struct exposed exposed;
	struct victim victim;
	int result = 0;

	open_job(job);
	exposed = test_expose(job, kind, 8 + 2 * LONG_LEN, 1);
	victim = meet_victim(job, 0);
	doom(job, &victim, 20 * MILLISECOND);
	while (!result && test_now() - victim.doomed_at <= ALLOWED_MS * MILLISECOND)
		result = one_sided_call(exposed.window, buf, job->rank % 3);
	MOURNS(&victim, result);
	for (int which = 0; which < 3; which++)
		MOURNS(&victim, one_sided_call(exposed.window, buf, which));
	MOURNS(&victim, shunt_put_notify(exposed.window, buf, 8, VICTIM, 8, 0, 1, NULL));
	MOURNS(&victim, shunt_notify_wait(exposed.window, 0, 1, NULL, NULL, -1));
	OK(shunt_fetch_add(exposed.window, 1, job->rank, 0, NULL, NULL));
	MOURNS(&victim, shunt_window_free(exposed.window));
	test_memory_free(job, &exposed.memory);
	carry_on(job);
	free(buf);
}

TEST_JOB(killed_as_a_target_on_malloc)
{
	killed_as_a_target(job, MEMORY_HEAP);
}

TEST_JOB(killed_as_a_target_on_shunt_alloc)
{
	killed_as_a_target(job, MEMORY_SHUNT);
}

/* Every message arrives whole, or its receive fails. */
TEST_JOB(killed_in_mid_transfer)
{
	size_t len = test_scaled(4 * MIB);
	struct memory memory;
	struct victim victim;
	int result = 0;

	open_job(job);
	memory = test_memory(job, job->rank % 2 ? MEMORY_SHUNT : MEMORY_HEAP, len);
	test_fill(memory.bytes, len, 0);
	victim = meet_victim(job, getpid());
	for (int turn = 0; job->rank == VICTIM; turn++)
		OK(shunt_send(job->world, memory.bytes, len, turn % SURVIVORS, 1,
			      turn % 16 ? &(struct shunt_req *){ NULL } : NULL));
	for (int count = 0; !result; count++) {
		if (job->rank == 0 && count == 3)
			CHECK(!kill(victim.pid, SIGKILL));
		test_guard(memory.bytes, len);
		result = shunt_recv(job->world, memory.bytes, len, VICTIM, 1, 0, NULL, NULL);
		if (!result)
			CHECK_DATA(memory.bytes, len, 0);
	}
	MOURNS(&victim, result);
	test_memory_free(job, &memory);
	carry_on(job);
}

/* Without helpers, a rank that sleeps leaves its connections just as they are. */
static void open_bereaved_job(struct job *job, struct exposed *exposed, size_t len)
{
	struct shunt_config config = { .size = sizeof(config), .flags = SHUNT_INIT_NO_HELPER };
	struct victim victim;

	test_job_open(job, &config);
	*exposed = test_expose(job, MEMORY_HEAP, job->rank == 0 ? len : 8, 0);
	victim = meet_victim(job, 0);
	doom(job, &victim, 0);
	MOURNS(&victim, shunt_recv(job->world, NULL, 0, VICTIM, 0, 0, NULL, NULL));
}

/* Rank 0 frees a window while a packet of rank 1's put has half arrived. */
TEST_JOB(killed_before_a_window_is_freed)
{
	size_t len = 16 * MIB;
	uint8_t *buf = test_calloc(len, 1);
	struct shunt_req *req;
	struct exposed exposed;

	open_bereaved_job(job, &exposed, len);
	if (job->rank == 0) {
		OK(shunt_recv(job->world, NULL, 0, 1, 1, 0, NULL, NULL));
		OK(shunt_send(job->world, NULL, 0, 1, 1, NULL));
		test_sleep(50 * MILLISECOND);
		shunt_probe(job->world, 1, 2, 0, NULL, 30);
	} else if (job->rank == 1) {
		OK(shunt_send(job->world, NULL, 0, 0, 1, NULL));
		OK(shunt_recv(job->world, NULL, 0, 0, 1, 0, NULL, NULL));
		OK(shunt_put(exposed.window, buf, len, 0, 0, &req));
		shunt_wait_all(&req, 1, 20);
		test_sleep(200 * MILLISECOND);
		OK(shunt_wait_all(&req, 1, -1));
		OK(shunt_send(job->world, NULL, 0, 0, 2, NULL));
	}
	FAILS(shunt_window_free(exposed.window), ANY_ERROR, test_naming(VICTIM));
	if (job->rank == 0) {
		test_guard(exposed.memory.bytes, len);
		OK(shunt_recv(job->world, NULL, 0, 1, 2, 0, NULL, NULL));
		CHECK_GUARD(exposed.memory.bytes, len);
	}
	test_memory_free(job, &exposed.memory);
	OK(shunt_finalize(job->ctx));
	free(buf);
}

/* Rank 0 replaces its paths while the others, past their last sends, are leaving. */
TEST_JOB(killed_before_a_last_reconnection)
{
	struct exposed exposed;

	open_bereaved_job(job, &exposed, 8);
	for (int peer = 1; job->rank == 0 && peer < SURVIVORS; peer++)
		OK(shunt_recv(job->world, NULL, 0, peer, 1, 0, NULL, NULL));
	for (int peer = 1; job->rank == 0 && peer < SURVIVORS; peer++)
		OK(shunt_send(job->world, NULL, 0, peer, 1, NULL));
	if (job->rank) {
		OK(shunt_send(job->world, NULL, 0, 0, 1, NULL));
		OK(shunt_recv(job->world, NULL, 0, 0, 1, 0, NULL, NULL));
		OK(shunt_send(job->world, NULL, 0, 0, 2, NULL));
	} else {
		test_sleep(100 * MILLISECOND);
	}
	for (int peer = 1; job->rank == 0 && peer < SURVIVORS; peer++)
		OK(shunt_reconnect(job->world, peer));
	for (int peer = 1; job->rank == 0 && peer < SURVIVORS; peer++)
		OK(shunt_recv(job->world, NULL, 0, peer, 2, 0, NULL, NULL));
	OK(shunt_finalize(job->ctx));
	free(exposed.memory.bytes);
}

/* The child outlives the bound, and has left the session so that no launcher ends it. */
TEST_JOB(killed_leaving_a_child)
{
	struct victim victim;
	pid_t child = 0;

	open_job(job);
	test_mix(job, 300, 0);
	if (job->rank == VICTIM) {
		child = fork();
		CHECK(child >= 0);
		if (!child) {
			setsid();
			test_sleep((uint64_t)2 * ALLOWED_MS * MILLISECOND);
			_exit(EXIT_SUCCESS);
		}
	}
	victim = meet_victim(job, child);
	doom(job, &victim, 20 * MILLISECOND);
	fail_each_call(job, &victim);
	carry_on(job);
	if (job->rank == 0)
		CHECK(!kill(victim.pid, SIGKILL));
}

/* Some ranks are connected to the victim when it stops, and others first connect meanwhile. */
TEST_JOB(paused_is_not_dead)
{
	size_t len = test_scaled(4 * MIB), count = 1000;
	struct shunt_req **reqs = test_calloc(count + 2, sizeof(struct shunt_req *));
	uint8_t *buf = test_calloc(len, 1);
	struct victim victim;

	open_job(job);
	victim = meet_victim(job, getpid());
	if (job->rank == VICTIM) {
		raise(SIGSTOP);
		for (int peer = 0; peer < SURVIVORS; peer++) {
			for (size_t i = 0; i < count; i++) {
				OK(shunt_recv(job->world, buf, len, peer, 1, 0, NULL, NULL));
				CHECK_DATA(buf, i ? MIN(len, 4 * KIB) : len, peer);
			}
			OK(shunt_send(job->world, NULL, 0, peer, 2, NULL));
		}
	} else {
		test_sleep(50 * MILLISECOND);
		test_fill(buf, len, job->rank);
		for (size_t i = 0; i < count; i++)
			OK(shunt_send(job->world, buf, i ? MIN(len, 4 * KIB) : len, VICTIM, 1,
				      &reqs[i]));
		OK(shunt_recv(job->world, NULL, 0, VICTIM, 2, 0, NULL, &reqs[count]));
		OK(shunt_barrier(job->world, &reqs[count + 1]));
		FAILS(shunt_wait(reqs[count], PROMISED_MS + 500), -ETIMEDOUT, test_naming(VICTIM));
		CHECK_EQUAL(shunt_team_dead(job->world, NULL, 0), 0);
		if (job->rank)
			OK(shunt_send(job->world, NULL, 0, 0, 3, NULL));
		for (int peer = 1; job->rank == 0 && peer < SURVIVORS; peer++)
			OK(shunt_recv(job->world, NULL, 0, peer, 3, 0, NULL, NULL));
		if (job->rank == 0)
			CHECK(!kill(victim.pid, SIGCONT));
	}
	OK(job->rank == VICTIM ? shunt_barrier(job->world, NULL)
			       : shunt_wait_all(reqs, count + 2, -1));
	test_mix(job, test_scaled(300), 1);
	OK(shunt_finalize(job->ctx));
	free(reqs);
	free(buf);
}
