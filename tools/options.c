// SPDX-License-Identifier: MIT
/* Options and complaints, alike for every subcommand. */
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "command.h"

const char *shunt_subcommand = "";

void shunt_say(const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "shunt%s%s: %s\n", shunt_subcommand[0] ? " " : "", shunt_subcommand, text);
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
