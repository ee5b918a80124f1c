// SPDX-License-Identifier: MIT
/* Prints the benchmark's results, as a table or as JSON. */
#include <cJSON.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/quantity.h"
#include "base/text.h"
#include "bench.h"

void shunt_bench_print_heading(const struct bench_board *board, int64_t turn)
{
	printf("%s, %d rank%s\n", board->job->library, board->job->ranks,
	       board->job->ranks == 1 ? "" : "s");
	if (turn)
		printf("Ranks share CPUs, so even an empty call takes %.1f us.\n",
		       (double)turn / 1e3);
	if (!board->seats)
		puts("The ranks share no memory, so the library's own allreduce starts each sample.");
	puts("Microseconds at the slowest rank. A cycle is write, call and read.\n");
	printf("%-15s %12s %-6s %10s %10s %10s %10s %7s %7s %11s\n", "operation", "size", "memory",
	       "call", "99%", "cycle", "99%", "GB/s", "M/s", "crossing ns");
}

static void print_size(struct bench_size size)
{
	char text[48] = "";

	shunt_quantity_format(SHUNT_BYTES, size.len, text, sizeof(text));
	if (size.offset)
		shunt_append(text, sizeof(text), "+%zu", size.offset);
	printf(" %12s", text);
}

void shunt_bench_print_row(const struct bench_cell *cell)
{
	double call = cell->figures[BENCH_CALL].median;

	printf("%-15s", shunt_bench_operations[cell->operation]);
	print_size(cell->size);
	printf(" %-6s", shunt_bench_memories[cell->memory]);
	for (size_t i = 0; i < BENCH_MEASURES; i++) {
		const struct bench_figure *figure = &cell->figures[i];

		if (figure->samples)
			printf(" %10.3f %10.3f", figure->median / 1e3, figure->tail / 1e3);
		else
			printf(" %10s %10s", "-", "-");
	}
	if (call > 0)
		printf(" %7.2f %7.2f", (double)cell->size.len / call, 1e3 / call);
	else
		printf(" %7s %7s", "-", "-");
	if (cell->crossing[0])
		printf(" %5" PRId64 " %5" PRId64, cell->crossing[0], cell->crossing[1]);
	putchar('\n');
	fflush(stdout);
}

static void add_tenths(cJSON *object, const char *name, double value)
{
	cJSON_AddNumberToObject(object, name, (double)(int64_t)(value * 10 + 0.5) / 10);
}

static cJSON *cell_json(const struct bench_cell *cell)
{
	const double crossing[] = { (double)cell->crossing[0], (double)cell->crossing[1] };
	cJSON *json = cJSON_CreateObject();

	cJSON_AddStringToObject(json, "operation", shunt_bench_operations[cell->operation]);
	cJSON_AddNumberToObject(json, "size", (double)cell->size.len);
	cJSON_AddNumberToObject(json, "offset", (double)cell->size.offset);
	cJSON_AddStringToObject(json, "memory", shunt_bench_memories[cell->memory]);
	cJSON_AddNumberToObject(json, "window", (double)cell->window);
	cJSON_AddNumberToObject(json, "repeats", (double)cell->repeats);
	for (size_t i = 0; i < BENCH_MEASURES; i++) {
		cJSON *figure;

		if (!cell->figures[i].samples)
			continue;
		figure = cJSON_AddObjectToObject(json, shunt_bench_measures[i]);
		add_tenths(figure, "median_ns", cell->figures[i].median);
		add_tenths(figure, "p99_ns", cell->figures[i].tail);
		cJSON_AddNumberToObject(figure, "samples", (double)cell->figures[i].samples);
	}
	if (cell->crossing[0])
		cJSON_AddItemToObject(json, "crossing_ns", cJSON_CreateDoubleArray(crossing, 2));
	return json;
}

static void *allocate_or_die(size_t size)
{
	return shunt_bench_calloc(1, size);
}

void shunt_bench_print_json(const struct bench_board *board, int64_t turn,
			    const struct bench_cell *cells, size_t count)
{
	cJSON *json, *list;
	char *text;

	cJSON_InitHooks(&(cJSON_Hooks){ .malloc_fn = allocate_or_die });
	json = cJSON_CreateObject();
	cJSON_AddStringToObject(json, "library", board->job->library);
	cJSON_AddNumberToObject(json, "ranks", board->job->ranks);
	cJSON_AddStringToObject(json, "start", board->seats ? "clock" : "barrier");
	if (turn)
		cJSON_AddNumberToObject(json, "empty_call_ns", (double)turn);
	list = cJSON_AddArrayToObject(json, "cpus");
	for (int rank = 0; board->seats && rank < board->job->ranks; rank++) {
		int cpu = shunt_bench_cpu(board, rank);

		cJSON_AddItemToArray(list, cpu < 0 ? cJSON_CreateNull() : cJSON_CreateNumber(cpu));
	}
	list = cJSON_AddArrayToObject(json, "cells");
	for (size_t i = 0; i < count; i++)
		cJSON_AddItemToArray(list, cell_json(&cells[i]));
	text = cJSON_PrintUnformatted(json);
	puts(text);
	cJSON_free(text);
	cJSON_Delete(json);
}
