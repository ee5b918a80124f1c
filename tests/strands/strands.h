/* SPDX-License-Identifier: MIT */
/*
 * A job of real contexts in one process, on rails made of memory and a clock that
 * the test turns. One thread runs at a time, so a seed fixes all that happens.
 */
#ifndef SHUNT_TESTS_STRANDS_H
#define SHUNT_TESTS_STRANDS_H

#include <stdlib.h>
#include <string.h>

#include "transport/rail.h"

#define RANKS_MAX 3
#define RAILS_MAX 6
/* No wait is longer, in the job's time. */
#define PATIENCE (30 * SECOND)

/* Where a rail meets its switch. */
struct port {
	/* Traffic waits, as if it were being repeated, while its direction is cut. */
	bool cut_out;
	bool cut_in;
	/* The rail tells the core. */
	bool unplugged;
};

struct rank {
	const char *settings;
	struct port ports[RAILS_MAX];
	/* Its kernel and its NICs go on. */
	uint64_t paused_until;
	bool killed;
	struct shunt *ctx;
	struct shunt_team *world;
	struct shunt_window *window;
};

/* A case fills in the first fields, and the ranks' settings. */
struct job {
	int size;
	/* Rails that act like verbs' come first, then those that act like tcp's. */
	int rdma_rails;
	int stream_rails;
	/* Every rail reaches all of its transport, so there are spares. */
	bool one_subnet;
	/* What shunt_init() is to return. */
	int outcome;
	struct rank ranks[RANKS_MAX];
	uint64_t now;
};

extern struct job job;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): this declares `rank`. */
#define for_each_rank(rank) for (int rank = 0; rank < job.size; rank++)

/* cases.c */

struct test_case {
	const char *name;
	void (*run)(void);
	int seeds;
};

/* The last has no name. */
extern const struct test_case cases[];

/* main.c */

extern int seed;

printf_like(3, 4) _Noreturn void fail_at(const char *file, int line, const char *format, ...);
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
#define OK(call) ((call) ? FAIL("%s: %s", #call, shunt_last_error()) : (void)0)
uint64_t random_below(uint64_t bound);
void *zeroed(size_t size);

/* job.c */

/* Has all ranks make a blocking call. */
void job_together(void (*call)(int rank));
void job_start(void);
/* Lets a little time pass, and polls each rank that is running. */
void job_step(void);
/* Finalizes, and checks that no path or pin is left. */
void job_end(void);

/* wire.c */

/* Moves what is due. Returns whether anything is in motion. */
bool wire_step(void);
void wire_clear(void);
/* From now on only its kernel answers, and its own calls find everybody else dead. */
void wire_kill(int rank);

/* traffic.c */

void traffic_open(void);
/* For `time`, keeps checked operations under way between all ranks; starts at most `count`. */
void traffic_run(unsigned int count, uint64_t time);
/* Waits for all that are under way. */
void traffic_drain(void);
void traffic_close(void);
/* In its place, for two ranks that have lost each other: one's operations end, well or not. */
void traffic_abandon(int rank, int peer);
/* One checked message, between two ranks that are otherwise idle. */
void traffic_message(int from, int to, size_t len);

#endif
