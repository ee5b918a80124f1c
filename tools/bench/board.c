// SPDX-License-Identifier: MIT
/*
 * Synchronises the ranks of one machine through memory of the benchmark's own,
 * so that how a sample starts owes nothing to the library being measured.
 * Ranks on several machines can only meet through that library.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "bench.h"

/* Prefetchers fetch lines in pairs. */
#define APART (2 * CACHE_LINE)
/* Nanoseconds in which every rank hears of a start before it is due. */
#define NOTICE(ranks) (1500 + 50 * (int64_t)(ranks))
/*
 * A library may return from a call with data still queued for a peer, so a
 * rank that waits long drives it; but seldom, lest it work while untimed.
 */
#define PROGRESS_INTERVAL (200 * (int64_t)MICROSECOND)
#define RALLIES 6
#define RALLY 32
#define SPINS_BEFORE_YIELD 262144

/* Only a seat's rank writes it, except for `hits`, which is used in rank 0's alone. */
struct bench_seat {
	/* Released in shunt_bench_meet() and acquired there; publishes `values` and `cpus`. */
	alignas(APART) _Atomic uint64_t meetings;
	/* Taken in turn, since nobody gets more than one meeting ahead. */
	int64_t values[2];
	cpu_set_t cpus;
	alignas(APART) _Atomic uint64_t hits;
};

static size_t board_len(const struct bench_board *board)
{
	return (size_t)board->job->ranks * sizeof(struct bench_seat);
}

static int64_t from_rank_0(const struct bench_board *board, int64_t value)
{
	return board->backend->maximum(board->job->rank == 0 ? value : 0);
}

/* The random name proves that the path leads to rank 0's memory, and not to a stranger's file. */
static int open_by_name(int64_t pid, int64_t fd, const char *name)
{
	char path[64], target[128] = "";

	snprintf(path, sizeof(path), "/proc/%" PRId64 "/fd/%" PRId64, pid, fd);
	if (readlink(path, target, sizeof(target) - 1) < 0 || !strstr(target, name))
		return -1;
	return open(path, O_RDWR | O_CLOEXEC);
}

static struct bench_seat *map_seats(const struct bench_board *board)
{
	uint64_t secret;
	char name[64];
	void *seats;
	int own = 0, fd;
	int64_t pid = from_rank_0(board, getpid());
	bool failed;

	if (getrandom(&secret, sizeof(secret), 0) < 0)
		bench_die("getrandom: %m");
	snprintf(name, sizeof(name), "shunt-bench-%" PRId64,
		 from_rank_0(board, (int64_t)(secret >> 1)));
	if (board->job->rank == 0) {
		own = memfd_create(name, MFD_CLOEXEC);
		if (own < 0 || ftruncate(own, (off_t)board_len(board)))
			bench_die("cannot make shared memory: %m");
	}
	fd = open_by_name(pid, from_rank_0(board, own), name);
	seats = mmap(NULL, board_len(board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	failed = board->backend->maximum(seats == MAP_FAILED);
	if (fd >= 0)
		close(fd);
	if (board->job->rank == 0)
		close(own);
	if (failed && seats != MAP_FAILED)
		munmap(seats, board_len(board));
	return failed ? NULL : seats;
}

int shunt_bench_cpu(const struct bench_board *board, int rank)
{
	const cpu_set_t *cpus = &board->seats[rank].cpus;
	int cpu = 0;

	if (CPU_COUNT(cpus) != 1)
		return -1;
	while (!CPU_ISSET(cpu, cpus))
		cpu++;
	return cpu;
}

static void survey_cpus(struct bench_board *board)
{
	int cpu = shunt_bench_cpu(board, 0);
	cpu_set_t all;

	CPU_ZERO(&all);
	for (int rank = 0; rank < board->job->ranks; rank++) {
		CPU_OR(&all, &all, &board->seats[rank].cpus);
		if (cpu < 0 || shunt_bench_cpu(board, rank) != cpu)
			board->partner = rank;
	}
	board->crowded = board->job->ranks > CPU_COUNT(&all);
}

void shunt_bench_board_open(struct bench_board *board, const struct bench_backend *backend,
			    const struct bench_job *job)
{
	*board = (struct bench_board){ .backend = backend, .job = job, .crowded = true };
	board->seats = map_seats(board);
	board->opened = bench_now();
	if (!board->seats) {
		board->crowded = false;
		return;
	}
	if (sched_getaffinity(0, sizeof(cpu_set_t), &board->seats[job->rank].cpus))
		bench_die("sched_getaffinity: %m");
	shunt_bench_meet(board, 0, false);
	survey_cpus(board);
}

void shunt_bench_board_close(struct bench_board *board)
{
	if (board->seats)
		munmap(board->seats, board_len(board));
}

static void await_seat(const struct bench_board *board, struct bench_seat *seat, bool serve)
{
	int64_t due = 0;

	for (unsigned int spins = 1;
	     atomic_load_explicit(&seat->meetings, memory_order_acquire) < board->meetings;
	     spins++) {
		if (board->crowded)
			sched_yield();
		else
			cpu_relax();
		if (!board->backend->progress || (!serve && spins % 64))
			continue;
		if (serve || (due && bench_now() >= due))
			board->backend->progress();
		if (bench_now() >= due)
			due = bench_now() + PROGRESS_INTERVAL;
	}
}

int64_t shunt_bench_meet(struct bench_board *board, int64_t value, bool serve)
{
	size_t turn = ++board->meetings % 2;
	struct bench_seat *own;

	if (!board->seats)
		return board->backend->maximum(value);
	own = &board->seats[board->job->rank];
	own->values[turn] = value;
	atomic_store_explicit(&own->meetings, board->meetings, memory_order_release);
	for (int rank = 0; rank < board->job->ranks; rank++) {
		await_seat(board, &board->seats[rank], serve);
		value = MAX(value, board->seats[rank].values[turn]);
	}
	return value;
}

int64_t shunt_bench_start(struct bench_board *board)
{
	static _Atomic int fence;
	int64_t start;

	/* The caller's stores, which may be waiting for their lines, end before the sample. */
	atomic_exchange(&fence, 0);
	start = shunt_bench_meet(board, bench_now() + NOTICE(board->job->ranks), false);
	if (!board->seats)
		return bench_now();
	while (bench_now() < start)
		;
	return start;
}

int64_t shunt_bench_agreed_time(struct bench_board *board)
{
	return shunt_bench_meet(board, bench_now() - board->opened, false);
}

/* Relaxed, since the count is all that the players tell each other. */
static void return_ball(_Atomic uint64_t *hits, uint64_t side)
{
	uint64_t seen;

	for (unsigned int spins = 1;
	     (seen = atomic_load_explicit(hits, memory_order_relaxed)) % 2 != side; spins++)
		if (spins % SPINS_BEFORE_YIELD == 0)
			sched_yield();
	atomic_store_explicit(hits, seen + 1, memory_order_relaxed);
}

/* The fastest rally counts, since one in which a player lost its CPU says nothing. */
static int64_t play(_Atomic uint64_t *hits, uint64_t side)
{
	int64_t fastest = INT64_MAX;

	for (int rally = 0; rally < RALLIES; rally++) {
		int64_t start, time;

		return_ball(hits, side);
		start = bench_now();
		for (int i = 0; i < RALLY; i++)
			return_ball(hits, side);
		time = bench_now() - start;
		fastest = MIN(fastest, time);
	}
	return fastest / RALLY / 2;
}

int64_t shunt_bench_crossing(struct bench_board *board)
{
	int rank = board->job->rank;
	int64_t crossing = 0;

	if (!board->partner)
		return 0;
	shunt_bench_meet(board, 0, false);
	if (rank == 0 || rank == board->partner)
		crossing = play(&board->seats[0].hits, rank != 0);
	return shunt_bench_meet(board, crossing, false);
}
