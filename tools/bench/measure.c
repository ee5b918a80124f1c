// SPDX-License-Identifier: MIT
/*
 * Times one cell. A sample runs from a start common to all ranks until the
 * last has finished, and no two samples overlap.
 */
#include <stdlib.h>

#include "bench.h"

#define SAMPLES_MAX 100000
/* To get this many samples of a slow call, a phase may take OVERRUN times the cell's time. */
#define SAMPLES_WANTED 5
#define OVERRUN 8
#define EMPTY_SAMPLES 128
#define BATCH 8
#define BATCHES_WANTED 16

struct timer {
	struct bench_cell *cell;
	struct bench_board *board;
	/* What this rank measures for a call that does nothing. */
	int64_t empty;
	int64_t overrun;
	int64_t samples[SAMPLES_MAX];
};

static int compare(const void *left, const void *right)
{
	const int64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

/*
 * The median is that of the means of short batches. It resolves less than a
 * step of the clock, and counts work that a library does every few calls.
 */
struct bench_figure shunt_bench_figure(int64_t *samples, size_t count, size_t calls_per_sample)
{
	size_t batch = MAX(MIN(count / BATCHES_WANTED, BATCH), 1), batches = count / batch;
	int64_t *sums = shunt_bench_calloc(batches, sizeof(*sums));
	struct bench_figure figure = { .samples = count };
	int64_t middle_two, tail;

	for (size_t i = 0; i < batches * batch; i++)
		sums[i / batch] += samples[i];
	qsort(sums, batches, sizeof(*sums), compare);
	middle_two = sums[(batches - 1) / 2] + sums[batches / 2];
	free(sums);
	qsort(samples, count, sizeof(*samples), compare);
	tail = samples[count - 1 - count / 100];
	figure.median = (double)middle_two / (double)(2 * batch * calls_per_sample);
	figure.tail = (double)tail / (double)calls_per_sample;
	return figure;
}

static void read_result(const struct timer *timer)
{
	const struct bench_cell *cell = timer->cell;
	const char *wrong = shunt_bench_check(&cell->reads, cell->stamp);

	if (wrong)
		bench_die("wrong data on rank %d after %s of %zu bytes, at byte %td",
			  timer->board->job->rank, shunt_bench_operations[cell->operation],
			  cell->size.len, wrong - cell->reads.list->at);
}

static int64_t sample(const struct timer *timer, enum bench_measure measure)
{
	struct bench_cell *cell = timer->cell;
	/* A target cannot tell when the origin acts, so it writes and reads between samples. */
	bool whole = measure == BENCH_CYCLE && !cell->passive;
	int64_t start, time;

	cell->stamp++;
	if (!whole)
		shunt_bench_write(&cell->writes, cell->stamp);
	start = shunt_bench_start(timer->board);
	if (whole)
		shunt_bench_write(&cell->writes, cell->stamp);
	for (size_t left = cell->repeats; left; left--)
		cell->call(cell);
	if (whole)
		read_result(timer);
	time = bench_now() - start - timer->empty;
	time = shunt_bench_meet(timer->board, MAX(time, 0), cell->passive);
	if (!whole)
		read_result(timer);
	return time;
}

int64_t shunt_bench_time_empty_call(struct bench_board *board)
{
	int64_t samples[EMPTY_SAMPLES];

	for (size_t i = 0; i < EMPTY_SAMPLES; i++) {
		int64_t start = shunt_bench_start(board);

		samples[i] = bench_now() - start;
		if (board->crowded)
			samples[i] = shunt_bench_meet(board, samples[i], false);
	}
	return (int64_t)shunt_bench_figure(samples, EMPTY_SAMPLES, 1).median;
}

/* Returns how many samples it took. */
static size_t run_phase(struct timer *timer, enum bench_measure measure, int64_t time)
{
	int64_t start = shunt_bench_agreed_time(timer->board), spent;
	size_t count = 0;

	do {
		timer->samples[count++] = sample(timer, measure);
		spent = shunt_bench_agreed_time(timer->board) - start;
	} while (count < SAMPLES_MAX && spent < (count < SAMPLES_WANTED ? timer->overrun : time));
	return count;
}

/* An atomic changes its word, so that a second call would not find what is expected. */
static size_t count_repeats(const struct bench_cell *cell, uint64_t volume)
{
	size_t len = cell->size.len * cell->window;

	if (!len || cell->operation >= BENCH_FETCH_ADD)
		return 1;
	return MAX(howmany(volume, len), 1);
}

void shunt_bench_measure(struct bench_cell *cell, struct bench_board *board,
			 const struct bench_options *options)
{
	static struct timer timer;
	int64_t time = (int64_t)options->cell_time, warm_up = time / 5;
	int64_t each = (time - warm_up) / __builtin_popcount(options->measures);
	size_t calls = cell->window * (cell->operation == BENCH_LATENCY ? 2 : 1);

	cell->repeats = count_repeats(cell, options->volume);
	calls *= cell->repeats;
	timer.cell = cell;
	timer.board = board;
	/* On shared CPUs the wait for a turn is part of any call, so nothing is taken off. */
	timer.empty = board->crowded ? 0 : shunt_bench_time_empty_call(board);
	timer.overrun = OVERRUN * time;
	/* The first call, with its page faults and connections, could use up the warm-up. */
	sample(&timer, BENCH_CALL);
	run_phase(&timer, BENCH_CALL, warm_up);
	cell->crossing[0] = shunt_bench_crossing(board);
	for (enum bench_measure measure = 0; measure < BENCH_MEASURES; measure++) {
		size_t count;

		if (!(options->measures & BENCH_BIT(measure)))
			continue;
		count = run_phase(&timer, measure, each);
		cell->figures[measure] = shunt_bench_figure(timer.samples, count, calls);
	}
	cell->crossing[1] = shunt_bench_crossing(board);
}
