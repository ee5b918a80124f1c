/* SPDX-License-Identifier: MIT */
/*
 * The parts of the benchmark. A cell is one operation at one size on one kind
 * of memory; Documentation/performance.md explains how a cell is timed.
 */
#ifndef SHUNT_BENCH_BENCH_H
#define SHUNT_BENCH_BENCH_H

#include <time.h>

#include "backend.h"

static inline int64_t bench_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * (int64_t)SECOND + now.tv_nsec;
}

/* options.c */

enum bench_memory {
	BENCH_ALLOC,
	BENCH_MALLOC,
	BENCH_MEMORIES
};
enum bench_measure {
	BENCH_CALL,
	BENCH_CYCLE,
	BENCH_MEASURES
};

extern const char *const shunt_bench_memories[BENCH_MEMORIES];
extern const char *const shunt_bench_measures[BENCH_MEASURES];
extern const char *const shunt_bench_operations[BENCH_OPERATIONS];

#define BENCH_DEFAULT_SIZES "8,1k,16k,256k,1m"
#define BENCH_SIZES_MAX 256
#define BENCH_PAGE 4096

struct bench_size {
	size_t len;
	/* The source starts this far into a page, and the destination twice as far. */
	size_t offset;
};

struct bench_options {
	/* Sets, made of BENCH_BIT()s. */
	unsigned int operations;
	unsigned int memories;
	unsigned int measures;
	struct bench_size sizes[BENCH_SIZES_MAX];
	size_t size_count;
	/* Messages in a sample; 0 leaves it to the operation and size. */
	uint64_t window;
	/* A sample repeats its call until the sizes add up to this. */
	uint64_t volume;
	uint64_t cell_time;
	bool json;
	bool help;
};

#define bench_refuse(...) (shunt_say(__VA_ARGS__), false)

/* Returns false when it has printed the usage, or why the options are refused. */
bool shunt_bench_parse(struct bench_options *options, int argc, char **argv);
/* Each reads one list, also for `shunt info`. Returns false when it has said why it is refused. */
bool shunt_bench_add_operations(struct bench_options *options, const char *list);
bool shunt_bench_add_sizes(struct bench_options *options, const char *list);

/* pattern.c */

/* In the call numbered `stamp`, word i of the block is first + stamp * per_stamp + i * step. */
struct bench_block {
	char *at;
	size_t len;
	uint64_t first;
	uint64_t per_stamp;
	uint64_t step;
};

struct bench_blocks {
	struct bench_block *list;
	size_t count;
};

static inline uint64_t bench_first_word(const struct bench_block *block, uint8_t stamp)
{
	return block->first + stamp * block->per_stamp;
}

/* Data that is only moved; the pair of numbers tells blocks apart. */
struct bench_block shunt_bench_bytes(int from, int to);
/* The sum of the operands of ranks `first` up to `end`, from element `skip` on. */
struct bench_block shunt_bench_sum(int first, int end, size_t skip);
void shunt_bench_write(const struct bench_blocks *blocks, uint8_t stamp);
/* Returns the first wrong byte, or NULL. */
const char *shunt_bench_check(const struct bench_blocks *blocks, uint8_t stamp);

/* board.c */

struct bench_board {
	const struct bench_backend *backend;
	const struct bench_job *job;
	/* NULL when the ranks cannot all map one piece of memory, as on several machines. */
	struct bench_seat *seats;
	uint64_t meetings;
	int64_t opened;
	/* Whether ranks outnumber their CPUs. */
	bool crowded;
	/* The rank with which rank 0 times a cache line, or 0 for none. */
	int partner;
};

void shunt_bench_board_open(struct bench_board *board, const struct bench_backend *backend,
			    const struct bench_job *job);
void shunt_bench_board_close(struct bench_board *board);
/* The one CPU that a rank is bound to, or -1. */
int shunt_bench_cpu(const struct bench_board *board, int rank);
/* A barrier that returns the largest value passed. `serve` drives the library throughout. */
int64_t shunt_bench_meet(struct bench_board *board, int64_t value, bool serve);
/* A barrier that all leave at one moment. Returns that moment, by this rank's clock. */
int64_t shunt_bench_start(struct bench_board *board);
/* Collective: a time, in nanoseconds, that is the same on every rank. */
int64_t shunt_bench_agreed_time(struct bench_board *board);
/* Collective: the nanoseconds that a cache line takes from one rank to another, or 0. */
int64_t shunt_bench_crossing(struct bench_board *board);

/* cell.c */

/* Nanoseconds for one call or message, at the slowest rank. */
struct bench_figure {
	double median;
	double tail;
	size_t samples;
};

struct bench_cell {
	int operation;
	struct bench_size size;
	enum bench_memory memory;
	size_t window;

	/* From shunt_bench_cell_open() until the cell is closed. */
	const struct bench_backend *backend;
	void (*call)(const struct bench_cell *cell);
	/* Whether this is the target of a one-sided operation, which takes no part. */
	bool passive;
	uint8_t stamp;
	char *base;
	struct bench_stream out;
	struct bench_stream in;
	struct shunt_collective collective;
	size_t *arrays;
	struct bench_blocks writes;
	struct bench_blocks reads;

	/* From shunt_bench_measure(). */
	size_t repeats;
	struct bench_figure figures[BENCH_MEASURES];
	int64_t crossing[2];
};

/* Rounds the size and offset to what the operation takes, and chooses the window. */
struct bench_cell shunt_bench_cell(int operation, struct bench_size size, size_t window);
/* A whole number of pages that holds the source, or the destination, on any rank. */
size_t shunt_bench_cell_room(const struct bench_cell *cell, int ranks);
/* `base` starts a page, and has twice the cell's room. */
void shunt_bench_cell_open(struct bench_cell *cell, const struct bench_backend *backend,
			   const struct bench_job *job, char *base);
void shunt_bench_cell_close(struct bench_cell *cell);

/* measure.c */

void shunt_bench_measure(struct bench_cell *cell, struct bench_board *board,
			 const struct bench_options *options);
/* Collective: this rank's time for a call that does nothing; if crowded, the slowest rank's. */
int64_t shunt_bench_time_empty_call(struct bench_board *board);
/* Reorders the samples. */
struct bench_figure shunt_bench_figure(int64_t *samples, size_t count, size_t calls_per_sample);

/* output.c */

/* `turn` is the time of an empty call on shared CPUs, or 0. */
void shunt_bench_print_heading(const struct bench_board *board, int64_t turn);
void shunt_bench_print_row(const struct bench_cell *cell);
void shunt_bench_print_json(const struct bench_board *board, int64_t turn,
			    const struct bench_cell *cells, size_t count);

#endif
