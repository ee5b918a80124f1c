// SPDX-License-Identifier: MIT
/* A copier gives the same bytes in each of its states, at any length and alignment. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/copier.h"

#define ROOM (300 * KIB)
#define MARGIN (2 * CACHE_LINE)

static void every_state_copies_exactly(void **state)
{
	static const struct shunt_copier starts[] = {
		{ 0 },
		{ .crawl = 1 },
		{ .crawl = 1, .wins = 1 },
		{ .budget = MIB },
		{ .budget = MIB, .wins = 2 },
		{ .budget = 1, .wins = 2 },
	};
	static char from[ROOM + MARGIN], to[ROOM + MARGIN], expected[ROOM + MARGIN];
	unsigned int seed = 1;

	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = (char)rand_r(&seed);
	for (int round = 0; round < 300; round++) {
		struct shunt_copier copier = starts[round % ARRAY_SIZE(starts)];

		for (int turn = 0; turn < 3; turn++) {
			size_t len = (size_t)rand_r(&seed) % (ROOM >> rand_r(&seed) % 8);
			size_t source = (size_t)rand_r(&seed) % CACHE_LINE;
			size_t target = (size_t)rand_r(&seed) % CACHE_LINE;

			memcpy(expected + target, from + source, len);
			shunt_copy_across(&copier, to + target, from + source, len);
			assert_int_equal(memcmp(to, expected, len + MARGIN), 0);
			assert_true(copier.budget >= 0);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(every_state_copies_exactly) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
