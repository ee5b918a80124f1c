/* SPDX-License-Identifier: MIT */
/* Every kernel that this CPU runs gives the reference's bits. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "collectives/reduce.h"
#include "reference.h"

#define ROOM (128 * KIB)
#define GUARD 64

static uint8_t left[ROOM], right[ROOM], wanted[ROOM];

/* Narrowest first. */
static const struct shunt_kernels *const tables[] = {
	&shunt_kernels_base,
#ifdef __x86_64__
	&shunt_kernels_avx2,
	&shunt_kernels_avx512,
#endif
};

/* Into a third buffer and into each operand, all at different alignments. */
static void check_kernel(const struct shunt_reducer *reducer, size_t count)
{
	static uint8_t buffers[3][ROOM + 2 * (size_t)GUARD];
	static const uint8_t zeros[GUARD];
	size_t len = count * reducer->size;

	for (size_t out = 0; out < 3; out++) {
		uint8_t *at[3];

		for (size_t i = 0; i < 3; i++) {
			at[i] = buffers[i] + (count * 7 + i * 11) % GUARD;
			memset(at[i], 0, len + GUARD);
		}
		memcpy(at[0], left, len);
		memcpy(at[1], right, len);
		shunt_reduce_two(reducer, at[out], at[0], at[1], count);
		assert_int_equal(memcmp(at[out], wanted, len), 0);
		assert_int_equal(memcmp(at[out] + len, zeros, GUARD), 0);
	}
}

/* Every count from `least` to `most`. */
static void check_tables(enum shunt_type type, enum shunt_op op, size_t least, size_t most)
{
	reference_reduce(type, op, wanted, left, right, most);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		assert_int_equal(tables[i]->of[type][op].size, reference_size(type));
		for (size_t count = least; count <= most; count++)
			check_kernel(&tables[i]->of[type][op], count);
		if (tables[i] == shunt_kernels_best())
			break;
	}
}

static void every_type_and_operator(void **state)
{
	for (enum shunt_type type = 0; type < SHUNT_OPAQUE; type++) {
		for (enum shunt_op op = 0; op <= SHUNT_LXOR; op++) {
			if (!reference_takes(type, op)) {
				assert_null(shunt_kernels_best()->of[type][op].fn);
				continue;
			}
			for (int edges = 0; edges < 2; edges++) {
				reference_fill(type, left, 9000, op, edges);
				reference_fill(type, right, 9000, op + 100, edges);
				check_tables(type, op, 0, 200 / reference_size(type));
				check_tables(type, op, 9000, 9000);
			}
		}
	}
}

static void every_half_float(void **state)
{
	for (size_t i = 0; i <= UINT16_MAX; i++)
		memcpy(left + 2 * i, &i, 2);
	for (enum shunt_type type = SHUNT_F16; type <= SHUNT_BF16; type++) {
		for (unsigned int seed = 0; seed < 16; seed++) {
			reference_fill(type, right, ROOM / 2, seed, seed >= 4);
			check_tables(type, seed % (SHUNT_MAX + 1), ROOM / 2, ROOM / 2);
		}
	}
}

/* Neither associative nor commutative, so the result spells out the tree. */
static void mix(void *out, const void *x, const void *y, size_t count, void *arg)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t value = ((const uint64_t *)x)[i] * 31 + ((const uint64_t *)y)[i];

		((uint64_t *)out)[i] = (value ^ value >> 29) * 0x9e3779b97f4a7c15;
	}
}

static void many_operands_follow_the_order(void **state)
{
	enum {
		MOST = 40,
		COUNT = 700
	};
	static uint64_t values[MOST][COUNT], tree[MOST][COUNT];
	const struct shunt_reducer reducer = { mix, NULL, sizeof(uint64_t) };
	const void *operands[MOST];

	for (int n = 1; n <= MOST; n++) {
		void *spare = test_malloc(shunt_reduce_spare(&reducer, n));
		size_t left_over = (size_t)n;

		reference_fill(SHUNT_U64, values, (size_t)n * COUNT, n, false);
		memcpy(tree, values, sizeof(tree));
		while (left_over > 1) {
			size_t pairs = left_over - (size_t)shunt_order_slots((int)left_over - 1);

			for (size_t i = 0; i < pairs; i++)
				mix(tree[i], tree[2 * i], tree[2 * i + 1], COUNT, NULL);
			memmove(tree[pairs], tree[2 * pairs],
				(left_over - 2 * pairs) * sizeof(*tree));
			left_over -= pairs;
		}
		for (int i = 0; i < n; i++)
			operands[i] = values[i];
		shunt_reduce_all(&reducer, values[n / 3], operands, n, COUNT, spare);
		assert_memory_equal(values[n / 3], tree[0], sizeof(*tree));
		test_free(spare);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_type_and_operator),
		cmocka_unit_test(every_half_float),
		cmocka_unit_test(many_operands_follow_the_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
