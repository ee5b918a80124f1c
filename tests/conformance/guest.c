// SPDX-License-Identifier: MIT
/* The library as a guest: it leaves the process as it was, rests when idle, and survives fork. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

struct process {
	sighandler_t handlers[NSIG];
	sigset_t blocked;
	cpu_set_t affinity;
	struct rlimit limits[RLIM_NLIMITS];
};

static struct process at_start;

static void describe(struct process *process)
{
	memset(process, 0, sizeof(*process));
	for (int signal = 1; signal < NSIG; signal++) {
		struct sigaction action;

		/* SIGALRM is the harness's. */
		if (signal != SIGALRM && !sigaction(signal, NULL, &action))
			process->handlers[signal] = action.sa_handler;
	}
	CHECK(!pthread_sigmask(SIG_SETMASK, NULL, &process->blocked));
	CHECK(!sched_getaffinity(0, sizeof(process->affinity), &process->affinity));
	for (int limit = 0; limit < RLIM_NLIMITS; limit++)
		CHECK(!getrlimit(limit, &process->limits[limit]));
}

__attribute__((constructor)) static void describe_start(void)
{
	describe(&at_start);
}

TEST(guest_changes_no_setting_of_the_process, 1)
{
	struct process now;

	describe(&now);
	CHECK(!memcmp(now.handlers, at_start.handlers, sizeof(now.handlers)));
	for (int signal = 1; signal < NSIG; signal++)
		CHECK_EQUAL(sigismember(&now.blocked, signal),
			    sigismember(&at_start.blocked, signal));
	CHECK(CPU_EQUAL(&now.affinity, &at_start.affinity));
	CHECK(!memcmp(now.limits, at_start.limits, sizeof(now.limits)));
}

struct holdings {
	int threads;
	int descriptors;
	/* Descriptors that a program started by exec would get. */
	int inheritable;
	int shared_mappings;
};

static int count_entries(const char *path, int *inheritable)
{
	DIR *directory = opendir(path);
	struct dirent *entry;
	int count = 0;

	CHECK(directory);
	while ((entry = readdir(directory))) {
		if (*entry->d_name == '.')
			continue;
		count++;
		if (inheritable)
			*inheritable += !fcntl((int)strtol(entry->d_name, NULL, 10), F_GETFD);
	}
	closedir(directory);
	return count;
}

static struct holdings count_holdings(void)
{
	struct holdings holdings = { .threads = count_entries("/proc/self/task", NULL) };
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[PATH_MAX];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps))
		holdings.shared_mappings += strstr(line, "-s ") != NULL;
	fclose(maps);
	holdings.descriptors = count_entries("/proc/self/fd", &holdings.inheritable);
	return holdings;
}

/* The context ends with an allocation, a registration, a team and a window still there. */
static void live_and_end(struct job *outer, unsigned int flags)
{
	struct shunt_config config = { .flags = flags };
	struct holdings before, during, after;
	struct shunt_window *window;
	struct job job;
	void *buf;

	/* Rank 0 may still be hearing from a rank for the first time. */
	test_sync(outer);
	before = count_holdings();
	test_config(outer, &config);
	test_job_open(&job, &config);
	test_mix(&job, test_scaled(200), 5);
	FAILS(shunt_descriptor(job.ctx, &(int){ 0 }), flags ? -ENOTSUP : 0, flags ? "helper" : "");
	OK(shunt_alloc(job.ctx, MIB, 0, &buf));
	OK(shunt_register(job.ctx, &config, sizeof(config), 0));
	OK(shunt_window_create(test_team(&job), buf, MIB, 1, 0, &window));
	during = count_holdings();
	CHECK_EQUAL(during.threads, before.threads + !flags);
	CHECK_EQUAL(during.inheritable, before.inheritable);
	OK(shunt_finalize(job.ctx));
	/* A joined thread stays in /proc for a moment. */
	test_note("to see the helper thread go");
	while ((after = count_holdings()).threads != before.threads)
		test_sleep(MILLISECOND);
	test_note("flags %u", flags);
	CHECK_AT_MOST(after.descriptors, before.descriptors);
	CHECK_AT_MOST(after.shared_mappings, before.shared_mappings);
	test_sync(outer);
}

TEST(guest_leaves_nothing_behind, 1)
{
	live_and_end(job, 0);
	live_and_end(job, SHUNT_INIT_NO_HELPER);
}

static int gather_alone(const void *mine, void *all, size_t len, void *arg)
{
	memcpy(all, mine, len);
	return 0;
}

/* Each limit lets start-up get one descriptor further. */
TEST(guest_runs_out_of_descriptors, 1)
{
	struct shunt_config config = { .size = sizeof(config),
				       .allgather = gather_alone,
				       .ranks = 1 };
	struct rlimit tight = at_start.limits[RLIMIT_NOFILE];
	int before, result = -1;
	struct shunt *ctx;

	test_sync(job);
	before = count_holdings().descriptors;
	for (tight.rlim_cur = 3; result; tight.rlim_cur++) {
		test_note("a limit of %d", (int)tight.rlim_cur);
		CHECK(!setrlimit(RLIMIT_NOFILE, &tight));
		result = shunt_init(&config, &ctx);
		CHECK(!setrlimit(RLIMIT_NOFILE, &at_start.limits[RLIMIT_NOFILE]));
		if (result)
			FAILS(result, ANY_ERROR, "open files|ulimit -n");
	}
	OK(shunt_finalize(ctx));
	CHECK_AT_MOST(count_holdings().descriptors, before);
}

/* If a thread of the library took the signal, its default action would end the process. */
TEST(guest_takes_no_signals, 1)
{
	sigset_t set, old;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	CHECK(!pthread_sigmask(SIG_BLOCK, &set, &old));
	CHECK(!kill(getpid(), SIGUSR1));
	test_sleep(5 * MILLISECOND);
	CHECK_EQUAL(sigwaitinfo(&set, NULL), SIGUSR1);
	CHECK(!pthread_sigmask(SIG_SETMASK, &old, NULL));
}

static void ignore_tick(int signal)
{
}

/* As under a profiler: every system call may be interrupted. */
TEST(guest_bears_a_stream_of_signals, 1)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2 };
	struct itimerspec often = { .it_interval.tv_nsec = 1000000, .it_value.tv_nsec = 1 };
	struct sigaction action = { .sa_handler = ignore_tick }, old;
	struct shunt_status status;
	uint64_t start = test_now();
	timer_t timer;

	CHECK(!sigaction(SIGUSR2, &action, &old));
	CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
	CHECK(!timer_settime(timer, 0, &often, NULL));
	FAILS(shunt_probe(job->world, 0, 1 << 30, 0, &status, 20), -ETIMEDOUT, "");
	CHECK(test_now() - start >= 20 * MILLISECOND);
	test_mix(job, test_scaled(500), 2);
	CHECK(!timer_delete(timer));
	CHECK(!sigaction(SIGUSR2, &old, NULL));
}

/* Whether the whole process slept through most of a tenth of a second, and seldom woke. */
static bool rests(struct job *job, bool in_a_call)
{
	clock_t start = clock();
	struct rusage before, after;

	CHECK(!getrusage(RUSAGE_SELF, &before));
	if (in_a_call)
		FAILS(shunt_probe(job->world, SHUNT_ANY_PEER, 0, 0, &(struct shunt_status){ 0 },
				  100),
		      -ETIMEDOUT, "");
	else
		test_sleep(100 * MILLISECOND);
	CHECK(!getrusage(RUSAGE_SELF, &after));
	return after.ru_nvcsw - before.ru_nvcsw <= 12 && clock() - start < CLOCKS_PER_SEC / 40;
}

/* The helper may nap for a while after traffic, so any one tenth out of twenty will do. */
TEST(guest_sleeps_when_idle, 1)
{
	uint64_t sleeps = test_stat(job, "sleeps");

	for (int in_a_call = 0; in_a_call < 2; in_a_call++) {
		test_note("to rest %s a call", in_a_call ? "inside" : "outside");
		for (int tries = 1; !rests(job, in_a_call); tries++)
			CHECK_AT_MOST(tries, 20);
	}
	CHECK(test_stat(job, "sleeps") > sleeps);
}

static void be_the_child(struct job *job, struct exposed *exposed, struct shunt_req *req)
{
	size_t page = getpagesize();
	uint8_t *shared = exposed->memory.bytes;
	uint64_t word = 0;
	void *buf;

	FAILS(shunt_send(job->world, &word, 8, job->next, 0, NULL), ANY_ERROR, "fork");
	FAILS(shunt_recv(job->world, &word, 8, job->previous, 0, 0, NULL, NULL), ANY_ERROR, "fork");
	FAILS(shunt_wait(req, -1), ANY_ERROR, "fork");
	FAILS(shunt_cancel(req), ANY_ERROR, "fork");
	FAILS(shunt_progress(job->ctx), ANY_ERROR, "fork");
	FAILS(shunt_barrier(job->world, NULL), ANY_ERROR, "fork");
	FAILS(shunt_put(exposed->window, &word, 8, job->next, 0, NULL), ANY_ERROR, "fork");
	FAILS(shunt_fetch_add(exposed->window, 1, job->next, 0, NULL, NULL), ANY_ERROR, "fork");
	FAILS(shunt_notify_wait(exposed->window, 0, 1, &(unsigned int){ 0 }, &word, 0), ANY_ERROR,
	      "fork");
	FAILS(shunt_alloc(job->ctx, 8, 0, &buf), ANY_ERROR, "fork");
	FAILS(shunt_free(job->ctx, shared), ANY_ERROR, "fork");
	FAILS(shunt_reconnect(job->world, job->next), ANY_ERROR, "fork");
	FAILS(shunt_finalize(job->ctx), ANY_ERROR, "fork");
	CHECK(msync(shared - (uintptr_t)shared % page, page, MS_ASYNC) && errno == ENOMEM);
}

/* The child scribbles on its copy of buffers that the parent has in flight. */
TEST(guest_forks_during_transfers, 1)
{
	struct exposed exposed = test_expose(job, MEMORY_SHUNT, 8, 1);
	struct memory out = test_memory(job, MEMORY_REGISTERED, LONG_LEN);
	struct memory in = test_memory(job, MEMORY_HEAP, LONG_LEN);

	for (uint64_t round = 0; round < test_scaled(4) + 1; round++) {
		struct shunt_req *reqs[2];
		int status;
		pid_t child;

		test_fill(out.bytes, LONG_LEN, round);
		OK(shunt_recv(job->world, in.bytes, LONG_LEN, job->previous, 1, 0, NULL, &reqs[0]));
		OK(shunt_send(job->world, out.bytes, LONG_LEN, job->next, 1, &reqs[1]));
		child = fork();
		if (!child) {
			alarm(10);
			test_guard(out.bytes, LONG_LEN);
			be_the_child(job, &exposed, reqs[0]);
			_exit(EXIT_SUCCESS);
		}
		if (round % 2)
			OK(shunt_wait_all(reqs, 2, -1));
		CHECK(child > 0 && waitpid(child, &status, 0) == child);
		CHECK_EQUAL(status, 0);
		OK(shunt_wait_all(reqs, 2, -1));
		CHECK_DATA(in.bytes, LONG_LEN, round);
	}
	CHECK_EQUAL(exposed.words[0], 0);
	test_memory_free(job, &out);
	test_memory_free(job, &in);
	test_withdraw(job, &exposed);
}
