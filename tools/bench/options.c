// SPDX-License-Identifier: MIT
/* Reads the benchmark's command line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/quantity.h"
#include "base/text.h"
#include "bench.h"

#define SIZE_LIMIT (KIB * MIB)

const char *const shunt_bench_memories[BENCH_MEMORIES] = { "alloc", "malloc" };
const char *const shunt_bench_measures[BENCH_MEASURES] = { "call", "cycle" };
const char *const shunt_bench_operations[BENCH_OPERATIONS] = {
	[SHUNT_BARRIER] = "barrier",
	[SHUNT_BCAST] = "bcast",
	[SHUNT_GATHER] = "gather",
	[SHUNT_GATHERV] = "gatherv",
	[SHUNT_SCATTER] = "scatter",
	[SHUNT_SCATTERV] = "scatterv",
	[SHUNT_ALLGATHER] = "allgather",
	[SHUNT_ALLGATHERV] = "allgatherv",
	[SHUNT_ALLTOALL] = "alltoall",
	[SHUNT_ALLTOALLV] = "alltoallv",
	[SHUNT_REDUCE] = "reduce",
	[SHUNT_ALLREDUCE] = "allreduce",
	[SHUNT_REDUCE_SCATTER] = "reduce-scatter",
	[SHUNT_REDUCE_SCATTERV] = "reduce-scatterv",
	[SHUNT_SCAN] = "scan",
	[SHUNT_EXSCAN] = "exscan",
	[BENCH_LATENCY] = "latency",
	[BENCH_BANDWIDTH] = "bandwidth",
	[BENCH_RATE] = "rate",
	[BENCH_PUT] = "put",
	[BENCH_GET] = "get",
	[BENCH_FETCH_ADD] = "fetch-add",
	[BENCH_COMPARE_SWAP] = "compare-swap",
};

static void usage(void)
{
	puts("Usage: shunt run -n RANKS shunt bench [OPTION]... [OPERATION]...\n"
	     "Times operations, and checks the data of every call.\n"
	     "\n"
	     "Operations (default: latency bandwidth barrier allreduce), or these groups, or all:\n"
	     "  messages     latency bandwidth rate\n"
	     "  one-sided    put get fetch-add compare-swap\n"
	     "  collectives  barrier bcast gather gatherv scatter scatterv allgather allgatherv\n"
	     "               alltoall alltoallv reduce allreduce reduce-scatter reduce-scatterv\n"
	     "               scan exscan\n"
	     "\n"
	     "  -s, --sizes LIST    bytes per rank, up to 1 GiB (default: " BENCH_DEFAULT_SIZES
	     ");\n"
	     "                      8-1m doubles from 8 B to 1 MiB, 1001+3 misaligns by 3 bytes\n"
	     "  -m, --memory LIST   alloc (the library's; the default), malloc\n"
	     "  -t, --time TIME     for each row, such as 500us, 20ms (the default) or 1s\n"
	     "  -w, --window COUNT  messages in a sample, up to 1024 (default: by size)\n"
	     "      --volume SIZE   repeat a call back to back until a sample's sizes add up to SIZE\n"
	     "      --measure LIST  call, cycle (default: both)\n"
	     "      --json          print JSON in place of the table\n"
	     "  -h, --help          print this text");
}

/* Calls `take` for each item of a list, trimmed and in lower case. */
static bool each_item(struct bench_options *options, const char *list,
		      bool (*take)(struct bench_options *options, char *item))
{
	char *copy = shunt_bench_calloc(strlen(list) + 1, 1), *rest = copy;
	bool good = true;

	memcpy(copy, list, strlen(list) + 1);
	while (good && rest)
		good = take(options, shunt_lower(shunt_trim(strsep(&rest, ","))));
	free(copy);
	return good;
}

static bool add_name(unsigned int *set, const char *const *names, size_t count, const char *item,
		     const char *kind)
{
	for (size_t i = 0; i < count; i++) {
		if (strcmp(item, names[i]) == 0) {
			*set |= BENCH_BIT(i);
			return true;
		}
	}
	return bench_refuse("\"%s\" is not %s; the nearest is %s", item, kind,
			    shunt_nearest(item, names, count, sizeof(*names)));
}

static bool take_operation(struct bench_options *options, char *item)
{
	for (char *at = item; (at = strchr(at, '_'));)
		*at = '-';
	if (strcmp(item, "all") == 0)
		options->operations |= BENCH_ALL;
	else if (strcmp(item, "messages") == 0)
		options->operations |= BENCH_MESSAGES;
	else if (strcmp(item, "one-sided") == 0)
		options->operations |= BENCH_ONE_SIDED;
	else if (strcmp(item, "collectives") == 0)
		options->operations |= BENCH_COLLECTIVES;
	else
		return add_name(&options->operations, shunt_bench_operations, BENCH_OPERATIONS,
				item, "an operation");
	return true;
}

static bool take_memory(struct bench_options *options, char *item)
{
	return add_name(&options->memories, shunt_bench_memories, BENCH_MEMORIES, item,
			"a kind of memory");
}

static bool take_measure(struct bench_options *options, char *item)
{
	return add_name(&options->measures, shunt_bench_measures, BENCH_MEASURES, item,
			"a measure");
}

static bool read_quantity(const char *what, enum shunt_quantity quantity, const char *text,
			  uint64_t least, uint64_t most, uint64_t *value)
{
	char range[64] = "";

	if (shunt_quantity_parse(quantity, text, value) && *value >= least && *value <= most)
		return true;
	shunt_quantity_format(quantity, least, range, sizeof(range));
	shunt_append(range, sizeof(range), " to ");
	shunt_quantity_format(quantity, most, range, sizeof(range));
	return bench_refuse("%s must be from %s, not \"%s\"", what, range, text);
}

/* FIRST[-LAST][+OFFSET] */
static bool take_size(struct bench_options *options, char *item)
{
	char *range = strsep(&item, "+"), *first = strsep(&range, "-:");
	uint64_t len, last, offset = 0;

	if (!read_quantity("a size", SHUNT_BYTES, first, 0, SIZE_LIMIT, &len) ||
	    !read_quantity("the end of this range of sizes", SHUNT_BYTES, range ? range : first,
			   len, SIZE_LIMIT, &last) ||
	    (item && !read_quantity("an offset", SHUNT_BYTES, item, 0, BENCH_PAGE - 1, &offset)))
		return false;
	for (; len <= last; len = MAX(2 * len, 1)) {
		if (options->size_count == BENCH_SIZES_MAX)
			return bench_refuse("--sizes takes at most %d sizes", BENCH_SIZES_MAX);
		options->sizes[options->size_count++] = (struct bench_size){ len, offset };
	}
	return true;
}

bool shunt_bench_add_operations(struct bench_options *options, const char *list)
{
	return each_item(options, list, take_operation);
}

bool shunt_bench_add_sizes(struct bench_options *options, const char *list)
{
	return each_item(options, list, take_size);
}

static bool take_next(struct bench_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "sizes", required_argument, NULL, 's' },
		{ "memory", required_argument, NULL, 'm' },
		{ "measure", required_argument, NULL, 'M' },
		{ "time", required_argument, NULL, 't' },
		{ "window", required_argument, NULL, 'w' },
		{ "volume", required_argument, NULL, 'V' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	switch (shunt_next_option(argc, argv, "s:m:t:w:h", known)) {
	case -1:
		return shunt_bench_add_operations(options, argv[optind++]);
	case 's':
		return shunt_bench_add_sizes(options, optarg);
	case 'm':
		return each_item(options, optarg, take_memory);
	case 'M':
		return each_item(options, optarg, take_measure);
	case 't':
		return read_quantity("--time, with its unit,", SHUNT_NANOSECONDS, optarg,
				     MICROSECOND, 60 * SECOND, &options->cell_time);
	case 'w':
		return read_quantity("--window", SHUNT_COUNT, optarg, 1, BENCH_WINDOW_MAX,
				     &options->window);
	case 'V':
		return read_quantity("--volume", SHUNT_BYTES, optarg, 0, SIZE_LIMIT,
				     &options->volume);
	case 'j':
		options->json = true;
		return true;
	case 'h':
		usage();
		options->help = true;
		return false;
	default:
		return false;
	}
}

bool shunt_bench_parse(struct bench_options *options, int argc, char **argv)
{
	*options = (struct bench_options){ .cell_time = 20 * MILLISECOND };
	while (optind < argc) {
		/* No operation looks like an option, and getopt would come back to a "--". */
		if (strcmp(argv[optind], "--") == 0)
			optind++;
		else if (!take_next(options, argc, argv))
			return false;
	}
	if (!options->operations)
		shunt_bench_add_operations(options, "latency,bandwidth,barrier,allreduce");
	if (!options->memories)
		each_item(options, "alloc", take_memory);
	if (!options->measures)
		each_item(options, "call,cycle", take_measure);
	return options->size_count || shunt_bench_add_sizes(options, BENCH_DEFAULT_SIZES);
}
