// SPDX-License-Identifier: MIT
/* The `shunt` command: finds the subcommand, and holds what they share. */
#include <shunt.h>
#include <stdarg.h>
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
};

static const char *running;

void shunt_say(const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "shunt%s%s: %s\n", running ? " " : "", running ? running : "", text);
}

int shunt_next_option(int argc, char **argv, const char *letters, const struct option *options)
{
	const char *word = argv[optind];
	char quiet[32];
	size_t count = 0;
	int option;

	snprintf(quiet, sizeof(quiet), "+:%s", letters);
	option = getopt_long_only(argc, argv, quiet, options, NULL);
	if (option != ':' && option != '?')
		return option;
	while (options[count].name)
		count++;
	if (option == ':')
		shunt_say("%s needs a value", word);
	else
		shunt_say("%s is not an option; the nearest is --%s", word,
			  shunt_nearest(word, options, count, sizeof(*options)));
	return '?';
}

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
	bool help = !strcmp(name, "help") || !strcmp(name, "h");

	if (help && argc > 1) {
		static char option[] = "--help";

		name = shunt_lower(argv[0] = argv[1]);
		argv[1] = option;
	} else if (help) {
		usage(stdout);
		return EXIT_SUCCESS;
	} else if (!strcmp(name, "version") || !strcmp(name, "v")) {
		puts("shunt " SHUNT_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(name, commands[i].name)) {
			running = commands[i].name;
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
