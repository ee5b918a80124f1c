// SPDX-License-Identifier: MIT
/*
 * The ranks and their clock. Calls that block run on a thread for each rank, and
 * the threads take turns whenever one waits.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "boot/boot.h"
#include "boot/topology.h"
#include "strands.h"

#define STEP_MIN (40 * MICROSECOND)
#define STEP_MAX (10 * MILLISECOND)

struct job job;

static struct {
	void (*call)(int rank);
	uint64_t deadline;
	sem_t turns[RANKS_MAX];
	bool busy[RANKS_MAX];
	int current;
} crew;

static uint64_t stride;

/* In place of the library's: each rank has a host to itself, whatever runs the test. */
int shunt_topology_locate(struct shunt_place *place)
{
	uint64_t host = (uint64_t)crew.current + 1;

	*place =
		(struct shunt_place){ .machine = host, .host = host, .cpus = 1, .cache_kib = 1024 };
	return 0;
}

/* In place of libc's: on a loaded machine each would cost a time slice. */
int sched_yield(void)
{
	return 0;
}

static void pass_time(void)
{
	job.now += stride;
	stride = wire_step() ? STEP_MIN : MIN(2 * stride, STEP_MAX);
}

static void poll_rank(const struct rank *rank)
{
	if (rank->ctx && !rank->killed && job.now >= rank->paused_until)
		OK(shunt_progress(rank->ctx));
}

void job_step(void)
{
	pass_time();
	for_each_rank(rank) poll_rank(&job.ranks[rank]);
}

/* Wakes the next rank that is inside its call. Those that are through are polled, as by a helper.
 */
static void hand_over(void)
{
	for (int i = 0; i < job.size; i++) {
		crew.current = (crew.current + 1) % job.size;
		if (!crew.current)
			pass_time();
		if (crew.busy[crew.current]) {
			sem_post(&crew.turns[crew.current]);
			return;
		}
		poll_rank(&job.ranks[crew.current]);
	}
}

static int idle(void *arg)
{
	int rank = crew.current;

	if (job.now > crew.deadline)
		FAIL("rank %d hangs in a blocking call", rank);
	hand_over();
	sem_wait(&crew.turns[rank]);
	return 1;
}

static void *run(void *turn)
{
	int rank = (int)((sem_t *)turn - crew.turns);

	sem_wait(turn);
	crew.call(rank);
	crew.busy[rank] = false;
	hand_over();
	return NULL;
}

void job_together(void (*call)(int rank))
{
	pthread_t threads[RANKS_MAX];
	int size = job.size;

	crew.call = call;
	crew.deadline = job.now + PATIENCE;
	crew.current = 0;
	for (int rank = 0; rank < size; rank++) {
		crew.busy[rank] = true;
		CHECK(!sem_init(&crew.turns[rank], 0, 0));
		CHECK(!pthread_create(&threads[rank], NULL, run, &crew.turns[rank]));
	}
	sem_post(&crew.turns[0]);
	for (int rank = 0; rank < size; rank++)
		pthread_join(threads[rank], NULL);
}

/* After one round of turns all have given, and after another all have taken. */
static int allgather(const void *mine, void *all, size_t len, void *arg)
{
	static char board[RANKS_MAX * SHUNT_CARD_MAX];

	memcpy(board + (size_t)crew.current * len, mine, len);
	idle(NULL);
	memcpy(all, board, (size_t)job.size * len);
	idle(NULL);
	return 0;
}

/* The hosts' clocks disagree. */
static uint64_t read_clock(void *rank)
{
	return job.now + (uint64_t)((struct rank *)rank - job.ranks) * UINT64_C(12345678901234);
}

static void init(int number)
{
	struct rank *rank = &job.ranks[number];
	struct shunt_config config = { .size = sizeof(config),
				       .flags = SHUNT_INIT_NO_HELPER,
				       .settings = rank->settings,
				       .allgather = allgather,
				       .rank = number,
				       .ranks = job.size,
				       .clock = read_clock,
				       .idle = idle,
				       .arg = rank };
	int ret = shunt_init(&config, &rank->ctx);

	if (ret != job.outcome)
		FAIL("shunt_init() gives %d: %s", ret, shunt_last_error());
	rank->world = ret ? NULL : shunt_world(rank->ctx);
}

void job_start(void)
{
	job.now = SECOND + random_below(SECOND);
	stride = STEP_MIN;
	wire_clear();
	job_together(init);
}

static void finalize(int rank)
{
	if (job.ranks[rank].ctx)
		OK(shunt_finalize(job.ranks[rank].ctx));
	job.ranks[rank].ctx = NULL;
}

void job_end(void)
{
	job_together(finalize);
	wire_clear();
}
