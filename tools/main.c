// SPDX-License-Identifier: MIT
/* The `shunt` command: finds the subcommand. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "command.h"

static const struct command {
	const char *name;
	int (*main)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", shunt_run_main, "start the ranks of a job on this machine" },
	{ "info", shunt_info_main, "show the devices, the paths to peers and the settings" },
	{ "bench", shunt_bench_main, "time messages, one-sided operations and collectives" },
};

static void usage(FILE *out)
{
	fputs("Usage: shunt COMMAND [OPTION]...\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
	fputs("\n`shunt COMMAND --help` lists a command's options, and `shunt --version` prints the version.\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	const char *name = shunt_lower(argv[0]) + strspn(argv[0], "-");
	bool help = shunt_among(name, "|help|h|");

	if (help && argc > 1) {
		static char option[] = "--help";

		name = shunt_lower(argv[0] = argv[1]);
		argv[1] = option;
	} else if (help) {
		usage(stdout);
		return EXIT_SUCCESS;
	} else if (shunt_among(name, "|version|v|")) {
		puts("shunt " SHUNT_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(name, commands[i].name)) {
			shunt_subcommand = commands[i].name;
			return commands[i].main(argc, argv);
		}
	}
	shunt_say("\"%s\" is not a command; the nearest is `shunt %s`", argv[0],
		  shunt_nearest_in(name, commands));
	return SHUNT_EXIT_USAGE;
}

int main(int argc, char **argv)
{
	int status;

	if (argc < 2) {
		usage(stderr);
		return SHUNT_EXIT_USAGE;
	}
	status = dispatch(argc - 1, argv + 1);
	if (fflush(stdout) || ferror(stdout)) {
		shunt_say("cannot write the output: %m");
		return status ? status : EXIT_FAILURE;
	}
	return status;
}
