// SPDX-License-Identifier: MIT
/* Runs the cases, each with many seeds. Usage: strands [CASE [FIRST_SEED [SEEDS]]] */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "strands.h"

/* ThreadSanitizer is slow, and finds little where one thread runs at a time. */
#ifdef __SANITIZE_THREAD__
#define THINNING 10
#else
#define THINNING 1
#endif

static const char *running;
static uint64_t random_state;
int seed;

void fail_at(const char *file, int line, const char *format, ...)
{
	va_list args;

	fprintf(stderr, "FAIL strands %s %d, at %" PRIu64 " ms: %s:%d: ", running, seed,
		job.now / MILLISECOND, file, line);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	abort();
}

uint64_t random_below(uint64_t bound)
{
	uint64_t bits = random_state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return (bits ^ bits >> 31) % bound;
}

void *zeroed(size_t size)
{
	void *memory = calloc(1, size);

	CHECK(memory);
	return memory;
}

int main(int argc, char **argv)
{
	int first = 0, count = 0;

	if ((argc > 2 && !shunt_parse_int(argv[2], 0, INT32_MAX / 2, &first)) ||
	    (argc > 3 && !shunt_parse_int(argv[3], 1, INT32_MAX / 2, &count)))
		argc = 0;
	for (size_t i = 0; argc && cases[i].name; i++) {
		int seeds = count ?: argc > 2 ? 1 : howmany(cases[i].seeds, THINNING);

		if (argc > 1 && strcmp(argv[1], cases[i].name) != 0)
			continue;
		running = cases[i].name;
		for (seed = first; seed < first + seeds; seed++) {
			random_state = (uint64_t)seed << 32 | i;
			job = (struct job){ .size = 2 };
			cases[i].run();
			job_end();
		}
		printf("ok %s, %d seeds\n", running, seeds);
	}
	if (!running)
		fprintf(stderr, "usage: strands [CASE [FIRST_SEED [SEEDS]]]\n");
	return !running;
}
