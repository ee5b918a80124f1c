/* SPDX-License-Identifier: MIT */
/* The subcommands of `shunt`. Each takes its own name in argv[0] and returns an exit status. */
#ifndef SHUNT_TOOLS_COMMAND_H
#define SHUNT_TOOLS_COMMAND_H

#include <getopt.h>

#include "base/util.h"

#define SHUNT_EXIT_USAGE 2

int shunt_run_main(int argc, char **argv);
int shunt_info_main(int argc, char **argv);
int shunt_bench_main(int argc, char **argv);

/* The name of the one that is running, or "". */
extern const char *shunt_subcommand;

/* One line on standard error, headed by the subcommand's name. %m works. */
printf_like(1, 2) void shunt_say(const char *format, ...);

/* getopt_long_only() up to the first operand. Explains a bad option, and then returns '?'. */
int shunt_next_option(int argc, char **argv, const char *letters, const struct option *options);

#endif
