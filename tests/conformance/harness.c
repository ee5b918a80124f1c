// SPDX-License-Identifier: MIT
/* Chooses the cases, runs them, and reports each outcome. */
#include "harness.h"

#include <fnmatch.h>
#include <getopt.h>
#include <inttypes.h>
#include <regex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define EXIT_USAGE 2
#define EXIT_SKIPPED 77

static const char usage[] =
	"usage: shunt run -n RANKS conformance [OPTION...] [PATTERN...]\n"
	"Runs the cases whose names start with a shell PATTERN, or all of them.\n"
	"  --except PATTERN   leave these cases out; may be repeated\n"
	"  --scale PERCENT    of the usual sizes and repetitions (100)\n"
	"  --seed NUMBER      for the random cases (1)\n"
	"  --timeout SECONDS  for each case (60)\n"
	"  --list             name the cases; one marked as a job runs only when named alone\n";

static struct test_case *cases;
static uint64_t scale = 100, seed = 1, timeout = 60;
static struct job the_job = { .rank = -1 };
static const char *running = "start-up";
static const char *skipped_for;
static _Thread_local char note[200];

void test_add(struct test_case *test)
{
	struct test_case **place = &cases;

	while (*place && strcmp((*place)->name, test->name) < 0)
		place = &(*place)->next;
	test->next = *place;
	*place = test;
}

void test_fail(const char *file, int line, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	dprintf(STDOUT_FILENO, "FAIL %s: rank %d, %s:%d: %s%s%s\n", running, the_job.rank,
		basename(file), line, text, *note ? "; trying " : "", note);
	_exit(EXIT_FAILURE);
}

void test_range(const char *file, int line, const char *what, int64_t value, int64_t bound,
		bool exact)
{
	if (exact ? value != bound : value > bound)
		test_fail(file, line, "%s is %" PRId64 ", %s %" PRId64, what, value,
			  exact ? "not" : "above", bound);
}

static const char *result_name(int result)
{
	const char *name = result < 0 ? strerrorname_np(-result) : NULL;

	if (name)
		return name;
	return result ? "an error" : "success";
}

void test_result(const char *file, int line, const char *call, int result, int code,
		 const char *cause)
{
	regex_t pattern;

	if (code == ANY_ERROR ? result >= 0 : result != code)
		test_fail(file, line, "%s gave %d (%s), not %s", call, result,
			  result < 0 ? shunt_last_error() : "no error", result_name(code));
	if (!*cause)
		return;
	CHECK(!regcomp(&pattern, cause, REG_EXTENDED | REG_ICASE | REG_NOSUB));
	if (regexec(&pattern, shunt_last_error(), 0, NULL, 0))
		test_fail(file, line, "%s says \"%s\", which lacks /%s/", call, shunt_last_error(),
			  cause);
	regfree(&pattern);
}

const char *test_text(const char *format, ...)
{
	static _Thread_local char text[64];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return text;
}

void test_note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(note, sizeof(note), format, args);
	va_end(args);
}

void test_skip(const char *reason)
{
	skipped_for = reason;
}

size_t test_scaled(size_t amount)
{
	return MAX(amount * scale / 100, 1);
}

uint64_t test_seed(void)
{
	return seed;
}

uint64_t test_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

void test_sleep(uint64_t nanoseconds)
{
	struct timespec left = { (time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND) };

	while (nanosleep(&left, &left))
		CHECK_EQUAL(errno, EINTR);
}

/* Lingers, so that the other ranks can say where they are before the launcher ends them. */
static void report_hang(int signal)
{
	const char *parts[] = { "FAIL ", running, ": timed out", *note ? "; trying " : "",
				note,	 "\n" };
	char line[512], *end = line;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		end = stpcpy(end, parts[i]);
	if (write(STDOUT_FILENO, line, end - line) > 0)
		sleep(1);
	_exit(EXIT_FAILURE);
}

static void begin(const char *name)
{
	running = name;
	skipped_for = NULL;
	*note = 0;
	alarm(timeout);
}

/* Every rank that is still alive reports, since rank 0 may not be. */
static int run_whole_job(const struct test_case *test)
{
	begin(test->name);
	test->run(&the_job);
	if (skipped_for) {
		printf("skip %s: %s\n", test->name, skipped_for);
		return EXIT_SKIPPED;
	}
	printf("ok   %s: rank %d\n", test->name, the_job.rank);
	return EXIT_SUCCESS;
}

static void run_case(const struct test_case *test)
{
	uint64_t start = test_now();
	struct shunt_status stray;

	begin(test->name);
	if (the_job.size < test->least_ranks)
		test_skip("it needs more ranks");
	else
		test->run(&the_job);
	test_note("to meet the other ranks after the case");
	test_sync(&the_job);
	if (!shunt_probe(the_job.world, SHUNT_ANY_PEER, 0, ~TEST_TAG, &stray, 0))
		FAIL("a message with tag %" PRIu64 " from rank %d is left", stray.tag, stray.peer);
	test_sync(&the_job);
	if (the_job.rank)
		return;
	if (skipped_for)
		printf("skip %s: %s\n", test->name, skipped_for);
	else
		printf("ok   %s (%" PRIu64 " ms)\n", test->name,
		       (test_now() - start) / MILLISECOND);
}

static int run_cases(void)
{
	int passed = 0, skipped = 0;

	begin("start-up");
	test_job_open(&the_job, NULL);
	for (const struct test_case *test = cases; test; test = test->next) {
		run_case(test);
		if (skipped_for)
			skipped++;
		else
			passed++;
	}
	begin("shutdown");
	OK(shunt_finalize(the_job.ctx));
	if (!the_job.rank)
		printf("%d passed, %d skipped, on %d ranks\n", passed, skipped, the_job.size);
	return passed ? EXIT_SUCCESS : EXIT_SKIPPED;
}

static bool matches(const char *pattern, const struct test_case *test)
{
	char prefix[256];

	snprintf(prefix, sizeof(prefix), "%s*", pattern);
	return !fnmatch(prefix, test->name, 0);
}

/* Keeps only the cases that match one of the patterns, or only those that match none. */
static void narrow(char **patterns, int count, bool matching)
{
	struct test_case **place = &cases;

	while (*place) {
		bool found = false;

		for (int i = 0; i < count; i++)
			found |= matches(patterns[i], *place);
		if (found == matching && !(*place)->whole_job)
			place = &(*place)->next;
		else
			*place = (*place)->next;
	}
}

static char *known(char *pattern)
{
	for (const struct test_case *test = cases; test; test = test->next)
		if (!test->whole_job && matches(pattern, test))
			return pattern;
	fprintf(stderr, "conformance: no case matches \"%s\"; see --list\n", pattern);
	exit(EXIT_USAGE);
}

static uint64_t number(const char *text)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (*end || !value || value > UINT32_MAX) {
		fprintf(stderr, "conformance: \"%s\" is not a whole number from 1 to 2^32-1\n",
			text);
		exit(EXIT_USAGE);
	}
	return value;
}

/* Stores the patterns of --except, and returns their count. */
static int parse_options(int argc, char **argv, char **excepted)
{
	static const struct option options[] = {
		{ "except", required_argument, NULL, 'e' },
		{ "scale", required_argument, NULL, 's' },
		{ "seed", required_argument, NULL, 'r' },
		{ "timeout", required_argument, NULL, 't' },
		{ "list", no_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option, count = 0;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		switch (option) {
		case 'e':
			excepted[count++] = known(optarg);
			break;
		case 's':
			scale = number(optarg);
			break;
		case 'r':
			seed = number(optarg);
			break;
		case 't':
			timeout = number(optarg);
			break;
		case 'l':
			for (const struct test_case *test = cases; test; test = test->next)
				printf("%s%s\n", test->name, test->whole_job ? " (a job)" : "");
			exit(EXIT_SUCCESS);
		default:
			fputs(usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
		}
	}
	return count;
}

int main(int argc, char **argv)
{
	char **excepted = alloca(argc * sizeof(*excepted));
	int exceptions = parse_options(argc, argv, excepted);

	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGALRM, report_hang);
	for (const struct test_case *test = cases; test; test = test->next)
		if (test->whole_job && optind == argc - 1 && !strcmp(argv[optind], test->name))
			return run_whole_job(test);
	for (int i = optind; i < argc; i++)
		known(argv[i]);
	if (optind < argc)
		narrow(argv + optind, argc - optind, true);
	narrow(excepted, exceptions, false);
	return run_cases();
}
