// SPDX-License-Identifier: MIT
/* `shunt info`: gathers what a context knows into one JSON tree, and prints that or its tables. */
#include <cjson/cJSON.h>
#include <limits.h>
#include <shunt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/quantity.h"
#include "base/text.h"
#include "bench/bench.h"
#include "command.h"

#define COLUMNS 4

static const char usage[] =
	"Usage: shunt info [--json]\n"
	"       shunt info [--json] --explain LIST [--sizes LIST] [--hosts N] [--ranks-per-host N]\n"
	"Shows the devices, the path that a peer would get and why, and every setting with its source.\n"
	"Under a launcher it also shows the routes from rank 0 to the other ranks.\n"
	"\n"
	"  --json               print JSON in place of the tables\n"
	"  --explain LIST       show instead the algorithms of these collectives, or of all\n"
	"  --sizes LIST         for these bytes per rank (default: " BENCH_DEFAULT_SIZES ")\n"
	"  --hosts N            on this many hosts, in place of this job's layout\n"
	"  --ranks-per-host N   with this many ranks on each (default: 1)\n";

struct request {
	/* Its operations are those to explain. */
	struct bench_options asked;
	/* Both 0 for the job's own layout. */
	int hosts;
	int ranks_per_host;
};

struct table {
	cJSON *rows;
	const char *columns[COLUMNS];
};

/* cJSON would leave out what it has no memory for, and the report would mislead. */
static void *allocate(size_t size)
{
	void *memory = malloc(size);

	if (!memory) {
		shunt_say("out of memory");
		exit(EXIT_FAILURE);
	}
	return memory;
}

static void add_row(const struct shunt_fact *fact, void *arg)
{
	const char *cells[COLUMNS] = { fact->name, fact->value, fact->origin, fact->detail };
	const struct table *table = arg;
	cJSON *row = cJSON_CreateObject();

	for (size_t i = 0; i < COLUMNS; i++)
		cJSON_AddStringToObject(row, table->columns[i], cells[i]);
	cJSON_AddItemToArray(table->rows, row);
}

static const char *cell(const cJSON *row, const char *column)
{
	return cJSON_GetStringValue(cJSON_GetObjectItem(row, column));
}

static bool reaches(const cJSON *device, bool remote)
{
	const char *transport = cell(device, "transport");
	bool local = !strcmp(transport, "shm") || !strcmp(cell(device, "device"), "lo");

	return !strcmp(cell(device, "state"), "used") && strcmp(transport, "module") != 0 &&
	       !(remote && local);
}

/* Transports come in order of preference, and one with several devices pairs them for each peer. */
static void add_path(struct table *paths, const cJSON *devices, bool remote)
{
	struct shunt_fact path = { remote ? "on another host" : "on this host", "none", NULL,
				   "no device in use reaches it" };
	char names[512] = "";

	for (const cJSON *row = devices->child; row; row = row->next) {
		bool first = !names[0];

		if (!reaches(row, remote) ||
		    (!first && strcmp(cell(row, "transport"), path.value) != 0))
			continue;
		/* Inside a host every address leads the same way. */
		if (!first && !remote && !strcmp(path.value, "tcp"))
			break;
		shunt_append(names, sizeof(names), "%s%s", first ? "" : ",", cell(row, "device"));
		path.value = cell(row, "transport");
		path.detail =
			first ? "the best transport in use that reaches it"
			      : "the best transport in use that reaches it; devices are paired for each peer";
	}
	path.origin = names;
	add_row(&path, paths);
}

static struct shunt_route route_to(struct shunt_team *world, int peer)
{
	struct shunt_route route = { 0 };

	if (shunt_route(world, peer, &route)) {
		route = (struct shunt_route){ .transport = "none" };
		shunt_append(route.reason, sizeof(route.reason), "%s", shunt_last_error());
	}
	return route;
}

/* Neighbouring ranks that are reached alike share a row. */
static void add_routes(struct table *paths, struct shunt_team *world)
{
	for (int first = 1, end; first < shunt_size(world); first = end) {
		struct shunt_route route = route_to(world, first);
		char peers[32];

		for (end = first + 1; end < shunt_size(world); end++) {
			struct shunt_route next = route_to(world, end);

			if (memcmp(&route, &next, sizeof(route)) != 0)
				break;
		}
		if (end == first + 1)
			snprintf(peers, sizeof(peers), "rank %d", first);
		else
			snprintf(peers, sizeof(peers), "ranks %d-%d", first, end - 1);
		add_row(&(struct shunt_fact){ peers, route.transport, route.device, route.reason },
			paths);
	}
}

static int gather(struct shunt *ctx, cJSON *report)
{
	struct table devices = { cJSON_AddArrayToObject(report, "devices"),
				 { "device", "transport", "state", "why" } };
	struct table paths = { cJSON_AddArrayToObject(report, "paths"),
			       { "peer", "transport", "device", "why" } };
	struct table settings = { cJSON_AddArrayToObject(report, "settings"),
				  { "setting", "value", "source", "meaning" } };
	int err = shunt_inspect(ctx, SHUNT_DEVICES, add_row, &devices);

	if (err)
		return err;
	add_path(&paths, devices.rows, false);
	add_path(&paths, devices.rows, true);
	add_routes(&paths, shunt_world(ctx));
	return shunt_inspect(ctx, SHUNT_SETTINGS, add_row, &settings);
}

static int add_algorithm(struct table *algorithms, struct shunt_team *world,
			 const struct request *request, enum shunt_kind kind, size_t len)
{
	/* Reductions count elements, and here a byte is one. */
	struct shunt_collective call = {
		.size = sizeof(call),
		.kind = kind,
		.type = SHUNT_U8,
		.op = SHUNT_SUM,
		.count = len,
	};
	char layout[32] = "this job";
	char size[32] = "";
	char text[512];
	int err = shunt_explain(world, &call, request->hosts, request->ranks_per_host, text,
				sizeof(text));

	if (err)
		return err;
	if (request->hosts)
		snprintf(layout, sizeof(layout), "%d x %d", request->hosts,
			 request->ranks_per_host);
	if (kind != SHUNT_BARRIER)
		shunt_quantity_format(SHUNT_BYTES, len, size, sizeof(size));
	add_row(&(struct shunt_fact){ shunt_bench_operations[kind], size, layout, text },
		algorithms);
	return 0;
}

static int explain(struct shunt_team *world, const struct request *request, cJSON *report)
{
	struct table algorithms = { cJSON_AddArrayToObject(report, "algorithms"),
				    { "collective", "size", "layout", "algorithm" } };
	const struct bench_options *asked = &request->asked;
	int err = 0;

	for (enum shunt_kind kind = SHUNT_BARRIER; kind <= SHUNT_EXSCAN; kind++) {
		size_t sizes = kind == SHUNT_BARRIER ? 1 : asked->size_count;

		for (size_t i = 0; asked->operations & BENCH_BIT(kind) && i < sizes && !err; i++)
			err = add_algorithm(&algorithms, world, request, kind, asked->sizes[i].len);
	}
	return err;
}

static void print_row(const cJSON *row, const int *widths, bool heading)
{
	for (const cJSON *item = row->child; item; item = item->next) {
		const char *text = heading ? item->string : item->valuestring;

		if (item->next)
			printf("%-*s  ", *widths++, text[0] ? text : "-");
		else
			puts(text);
	}
}

static void print_table(const cJSON *rows)
{
	int widths[COLUMNS] = { 0 };

	for (const cJSON *row = rows->child; row; row = row->next) {
		int *width = widths;

		for (const cJSON *item = row->child; item; item = item->next, width++)
			*width = MAX(*width,
				     (int)MAX(strlen(item->string), strlen(item->valuestring)));
	}
	putchar('\n');
	print_row(rows->child, widths, true);
	for (const cJSON *row = rows->child; row; row = row->next)
		print_row(row, widths, false);
}

static int report_on(struct shunt *ctx, const struct request *request)
{
	int ranks = shunt_size(shunt_world(ctx));
	cJSON *report = cJSON_CreateObject();
	int err;

	cJSON_AddStringToObject(report, "version", shunt_version());
	cJSON_AddNumberToObject(report, "ranks", ranks);
	err = request->asked.operations ? explain(shunt_world(ctx), request, report)
					: gather(ctx, report);
	if (!err && request->asked.json) {
		char *text = cJSON_Print(report);

		puts(text);
		cJSON_free(text);
	} else if (!err) {
		printf("Shunt %s, %d rank%s\n", shunt_version(), ranks, ranks > 1 ? "s" : "");
		for (const cJSON *part = report->child; part; part = part->next)
			if (part->child)
				print_table(part);
	}
	cJSON_Delete(report);
	return err;
}

static int complain(int err)
{
	if (err)
		shunt_say("%s", shunt_last_error());
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool read_count(const char *option, int *count)
{
	return shunt_parse_int(optarg, 1, INT_MAX, count) ||
	       bench_refuse("%s takes a number from 1 up, not \"%s\"", option, optarg);
}

static bool take_next(struct request *request, int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "explain", required_argument, NULL, 'e' },
		{ "sizes", required_argument, NULL, 's' },
		{ "hosts", required_argument, NULL, 'H' },
		{ "ranks-per-host", required_argument, NULL, 'r' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL, 0, NULL, 0 },
	};
	struct bench_options *asked = &request->asked;

	switch (shunt_next_option(argc, argv, "h", options)) {
	case -1:
		return optind == argc ||
		       bench_refuse("\"%s\" is not an option; --help lists them", argv[optind]);
	case 'j':
		asked->json = true;
		return true;
	case 'e':
		return shunt_bench_add_operations(asked, optarg) &&
		       (asked->operations & BENCH_COLLECTIVES ||
			bench_refuse("--explain takes collectives, and \"%s\" has none", optarg));
	case 's':
		return shunt_bench_add_sizes(asked, optarg);
	case 'H':
		return read_count("--hosts", &request->hosts);
	case 'r':
		return read_count("--ranks-per-host", &request->ranks_per_host);
	case 'h':
		fputs(usage, stdout);
		asked->help = true;
		return false;
	default:
		return false;
	}
}

static bool parse(struct request *request, int argc, char **argv)
{
	struct bench_options *asked = &request->asked;

	while (optind < argc)
		if (!take_next(request, argc, argv))
			return false;
	if (request->hosts || request->ranks_per_host) {
		request->hosts = MAX(request->hosts, 1);
		request->ranks_per_host = MAX(request->ranks_per_host, 1);
	}
	if (!asked->operations && (request->hosts || asked->size_count))
		return bench_refuse("name the collectives too, as in --explain allreduce");
	return asked->size_count || shunt_bench_add_sizes(asked, BENCH_DEFAULT_SIZES);
}

int shunt_info_main(int argc, char **argv)
{
	struct request request = { 0 };
	struct shunt *ctx;
	int status;

	if (!parse(&request, argc, argv))
		return request.asked.help ? EXIT_SUCCESS : SHUNT_EXIT_USAGE;
	cJSON_InitHooks(&(cJSON_Hooks){ allocate, free });
	if (complain(shunt_init(NULL, &ctx)))
		return EXIT_FAILURE;
	status = complain(shunt_rank(shunt_world(ctx)) ? 0 : report_on(ctx, &request));
	return complain(shunt_finalize(ctx)) | status;
}
