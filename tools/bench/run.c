// SPDX-License-Identifier: MIT
/* Turns the benchmark's options into a list of cells, and measures each in turn. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"

struct run {
	const struct bench_backend *backend;
	struct bench_options options;
	struct bench_job job;
	struct bench_board board;
	struct bench_cell *cells;
	size_t count;
	/* The largest of the cells' rooms. */
	size_t room;
};

void *shunt_bench_calloc(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		bench_die("out of memory");
	return memory;
}

/* Sizes that an operation rounds to the same cell are measured once. */
static bool repeats_last(const struct run *run, const struct bench_cell *cell)
{
	const struct bench_cell *last;

	if (!run->count)
		return false;
	last = &run->cells[run->count - 1];
	return last->operation == cell->operation && last->memory == cell->memory &&
	       last->size.len == cell->size.len && last->size.offset == cell->size.offset;
}

static bool plan_operation(struct run *run, enum bench_memory memory, int operation)
{
	const struct bench_options *options = &run->options;
	const char *name = shunt_bench_operations[operation];

	if (!(run->backend->operations & BENCH_BIT(operation)))
		return bench_refuse("%s has no %s", run->job.library, name);
	if (run->job.ranks < 2 && !(BENCH_COLLECTIVES & BENCH_BIT(operation)))
		return bench_refuse("%s needs two ranks; try `shunt run -n 2 shunt bench`", name);
	for (size_t i = 0; i < options->size_count; i++) {
		struct bench_cell cell =
			shunt_bench_cell(operation, options->sizes[i], options->window);
		size_t room = shunt_bench_cell_room(&cell, run->job.ranks);

		if (room > INT_MAX)
			return bench_refuse(
				"%s of %zu bytes needs a buffer of 2 GiB or more; use smaller --sizes",
				name, cell.size.len);
		cell.memory = memory;
		run->room = MAX(run->room, room);
		if (!repeats_last(run, &cell))
			run->cells[run->count++] = cell;
	}
	return true;
}

static bool plan(struct run *run)
{
	const struct bench_options *options = &run->options;

	run->cells = shunt_bench_calloc(options->size_count * BENCH_MEMORIES * BENCH_OPERATIONS,
					sizeof(*run->cells));
	for (enum bench_memory memory = 0; memory < BENCH_MEMORIES; memory++) {
		for (int i = 0; i < BENCH_OPERATIONS; i++) {
			/* Messages come first. */
			int operation = (BENCH_LATENCY + i) % BENCH_OPERATIONS;

			if (options->memories & BENCH_BIT(memory) &&
			    options->operations & BENCH_BIT(operation) &&
			    !plan_operation(run, memory, operation))
				return false;
		}
	}
	return true;
}

static void measure_on(struct run *run, enum bench_memory memory)
{
	const struct bench_backend *backend = run->backend;
	bool from_library = memory == BENCH_ALLOC && backend->alloc;
	bool one_sided = run->options.operations & BENCH_ONE_SIDED;
	size_t len = 2 * run->room + BENCH_PAGE;
	char *buf = from_library ? backend->alloc(len) : shunt_bench_calloc(1, len);
	char *base = buf + -(uintptr_t)buf % BENCH_PAGE;
	uint8_t stamp = 0;

	if (one_sided)
		backend->window_open(base, 2 * run->room);
	for (struct bench_cell *cell = run->cells; cell < run->cells + run->count; cell++) {
		if (cell->memory != memory)
			continue;
		shunt_bench_cell_open(cell, backend, &run->job, base);
		/* Numbering goes on, so that what one cell leaves is wrong for the next. */
		cell->stamp = stamp;
		shunt_bench_measure(cell, &run->board, &run->options);
		stamp = cell->stamp;
		shunt_bench_cell_close(cell);
		if (run->job.rank == 0 && !run->options.json)
			shunt_bench_print_row(cell);
	}
	if (one_sided)
		backend->window_close();
	(from_library ? backend->free : free)(buf);
}

static void measure_all(struct run *run)
{
	int64_t turn;

	shunt_bench_board_open(&run->board, run->backend, &run->job);
	turn = run->board.crowded ? shunt_bench_time_empty_call(&run->board) : 0;
	if (run->job.rank == 0 && !run->options.json)
		shunt_bench_print_heading(&run->board, turn);
	for (enum bench_memory memory = 0; memory < BENCH_MEMORIES; memory++)
		if (run->options.memories & BENCH_BIT(memory))
			measure_on(run, memory);
	if (run->job.rank == 0 && run->options.json)
		shunt_bench_print_json(&run->board, turn, run->cells, run->count);
	shunt_bench_board_close(&run->board);
}

static bool prepare(struct run *run, int argc, char **argv)
{
	return shunt_bench_parse(&run->options, argc, argv) && plan(run);
}

int shunt_bench_run(const struct bench_backend *backend, int argc, char **argv)
{
	struct run run = { .backend = backend };
	int64_t status = -1;

	shunt_subcommand = "bench";
	backend->start(&run.job);
	/* Rank 0 goes first, so that the usage or a refusal is printed once. */
	if (run.job.rank == 0 && !prepare(&run, argc, argv))
		status = run.options.help ? EXIT_SUCCESS : SHUNT_EXIT_USAGE;
	status = backend->maximum(status);
	if (status < 0) {
		if (run.job.rank != 0 && !prepare(&run, argc, argv))
			bench_die("rank %d was given other options than rank 0", run.job.rank);
		measure_all(&run);
	}
	backend->stop();
	free(run.cells);
	return (int)MAX(status, EXIT_SUCCESS);
}
