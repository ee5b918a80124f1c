// SPDX-License-Identifier: MIT
/* Tests the benchmark's data patterns and statistics. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "bench.h"

#include <cmocka.h>

static void every_wrong_byte_is_found(void **state)
{
	char buf[256] = { 0 };
	struct bench_block block = shunt_bench_bytes(1, 2);
	const struct bench_blocks blocks = { &block, 1 };

	for (block.len = 1; block.len < 200; block.len++) {
		block.at = buf + block.len % 7;
		block.at[block.len] = 'x';
		shunt_bench_write(&blocks, 255);
		assert_int_equal(block.at[block.len], 'x');
		assert_null(shunt_bench_check(&blocks, 255));
		assert_non_null(shunt_bench_check(&blocks, 0));
		for (char *at = block.at; at < block.at + block.len; at++) {
			*at ^= 0x10;
			assert_ptr_equal(shunt_bench_check(&blocks, 255), at);
			*at ^= 0x10;
		}
	}
}

/* The last of the 2^28 elements that a buffer can have, reached from the block's start. */
static double last_element(struct bench_block block)
{
	uint64_t word = bench_first_word(&block, 255) + ((UINT64_C(1) << 28) - 1) * block.step;
	double value;

	memcpy(&value, &word, sizeof(value));
	return value;
}

static void sums_are_those_of_the_operands(void **state)
{
	double sum = 0;

	for (int ranks = 1; ranks <= 65536; ranks++) {
		sum += last_element(shunt_bench_sum(ranks - 1, ranks, 0));
		/* One short of a power of two, a sum is nearest to its next exponent. */
		if (ranks < 200 || (ranks & (ranks + 1)) == 0 || ranks == 65536)
			assert_true(sum == last_element(shunt_bench_sum(0, ranks, 0)));
	}
}

static void the_median_resolves_less_than_a_clock_step(void **state)
{
	int64_t samples[800];
	struct bench_figure figure;

	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		samples[i] = i % 4 ? 70 : 80;
	for (size_t i = 0; i < 9; i++)
		samples[i * 80] = 5000 + (int64_t)i;
	figure = shunt_bench_figure(samples, ARRAY_SIZE(samples), 1);
	assert_true(figure.median == 72.5);
	assert_true(figure.tail == 5000);
}

static void few_samples_give_their_plain_median_for_one_call(void **state)
{
	int64_t samples[] = { 9000, 40, 20 };
	struct bench_figure figure = shunt_bench_figure(samples, ARRAY_SIZE(samples), 2);

	assert_true(figure.median == 20);
	assert_true(figure.tail == 4500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_wrong_byte_is_found),
		cmocka_unit_test(sums_are_those_of_the_operands),
		cmocka_unit_test(the_median_resolves_less_than_a_clock_step),
		cmocka_unit_test(few_samples_give_their_plain_median_for_one_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
