// SPDX-License-Identifier: MIT
/* Puts every algorithm through the checker, and the checker through faulty schedules. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "collectives/algorithms/algorithms.h"
#include "simulate.h"

#define RANKS_MAX 8192
#define DIRECT RANKS_MAX
/* The data of these grows with the square of the ranks. */
#define SQUARE (SHUNT_KIND_V(ALLGATHER) | SHUNT_KIND_V(ALLTOALL) | SHUNT_KIND_V(REDUCE_SCATTER))

enum placement {
	APART,
	BLOCKS,
	ROUND_ROBIN,
	RANDOM,
	TOGETHER
};

static const struct shunt_model plain_model = {
	.network = { 2000, 500, 0.02, 0.1, 1 },
	.local = { 100, 50, 0.05, 0.05, 1 },
	.crowding = 1,
	.segment = MIB,
	.piece = 8,
};

static int host_of[RANKS_MAX];
static unsigned int seed;

static int below(int bound)
{
	return rand_r(&seed) % bound;
}

static void place(enum placement placement, int size, int hosts)
{
	int used = 0;

	for (int rank = 0; rank < size; rank++) {
		const int host[] = { [APART] = rank,
				     [BLOCKS] = rank / howmany(size, hosts),
				     [ROUND_ROBIN] = rank % hosts,
				     [RANDOM] = below(MIN(used + 1, hosts)),
				     [TOGETHER] = 0 };

		host_of[rank] = host[placement];
		used = MAX(used, host_of[rank] + 1);
	}
}

static struct example example_of(enum shunt_kind kind, int size)
{
	return (struct example){ kind,
				 size,
				 below(size),
				 1 + below(2),
				 .seed = seed % 1024,
				 .scattered = below(2),
				 .in_place = below(2),
				 .host_of = host_of };
}

static void check(struct example example, const struct shunt_model *model)
{
	const struct shunt_algorithm *algorithm = model->forced.algorithm;
	const char *fault;

	example.doubling = algorithm && algorithm->generate == shunt_doubling_scan;
	fault = simulate(example, model, NULL);
	if (fault)
		fail_msg("%s: %s by %s with radix %d; %d ranks, root %d, count %zu%s", fault,
			 shunt_kind_names[example.kind], algorithm ? algorithm->name : "cost",
			 model->forced.radix, example.size, example.root, example.count,
			 example.in_place ? ", in place" : "");
}

static bool takes_radix(const struct shunt_algorithm *algorithm, int radix)
{
	if (algorithm->radices == SHUNT_RADIX_ANY)
		return true;
	return algorithm->radices == SHUNT_RADIX_POWER_OF_TWO ? powerof2(radix) : radix == DIRECT;
}

/* Calls `visit` for each algorithm with each kind that it serves and each radix that it takes. */
static void each_algorithm(const int *radices, int size,
			   void (*visit)(struct example example, struct shunt_model *model))
{
	for (const struct shunt_algorithm *algorithm = shunt_algorithms; algorithm->name;
	     algorithm++) {
		for (enum shunt_kind kind = 0; kind <= SHUNT_EXSCAN; kind++) {
			if (!shunt_kind_in(kind - shunt_kind_in(kind, SHUNT_SHARED_LENS),
					   algorithm->kinds))
				continue;
			for (const int *radix = radices; *radix; radix++) {
				struct shunt_model model = plain_model;

				model.forced.algorithm = algorithm;
				model.forced.radix = *radix;
				if (takes_radix(algorithm, *radix))
					visit(example_of(kind, size), &model);
			}
		}
	}
}

/* Algorithms that divide a vector need elements for most ranks, and chains need pieces. */
static void check_divided(struct example example, struct shunt_model *model)
{
	typeof(shunt_tree_bcast) *generate = model->forced.algorithm->generate;

	if (generate == shunt_scatter_allgather || generate == shunt_splitting_reduce)
		example.count =
			example.size > 1024 ? 100 : example.size / 2 + below(example.size + 1);
	if (generate == shunt_chain_bcast || generate == shunt_chain_scan) {
		example.count = 1 + below(20);
		model->network.per_byte = example.size > 1024 ? 1 : 100;
	}
	check(example, model);
}

static void check_thoroughly(struct example example, struct shunt_model *model)
{
	int roots = shunt_kind_in(example.kind, SHUNT_ROOTED) ? example.size : 1;

	for (example.root = 0; example.root < roots; example.root++) {
		for (int in_place = 0; in_place < 2; in_place++) {
			example.in_place = in_place;
			check_divided(example, model);
		}
	}
	example.root = example.count = 0;
	check(example, model);
}

static void every_root_up_to_17_ranks(void **state)
{
	for (int size = 1; size <= 17; size++) {
		place(APART, size, size);
		each_algorithm((int[]){ 2, 3, 4, 5, 8, 16, DIRECT, 0 }, size, check_thoroughly);
	}
}

static void every_size_up_to_130(void **state)
{
	for (int size = 18; size <= 130; size++) {
		place(APART, size, size);
		each_algorithm((int[]){ 2, 3, 4, 8 << size % 2, DIRECT, 0 }, size, check_divided);
	}
}

/* Where data would not fit in memory the blocks are empty; direct exchanges of it are left out. */
static void check_large(struct example example, struct shunt_model *model)
{
	bool square = shunt_kind_in(example.kind, SQUARE);
	bool direct = model->forced.radix == DIRECT &&
		      model->forced.algorithm->radices != SHUNT_RADIX_NONE;
	typeof(shunt_tree_bcast) *generate = model->forced.algorithm->generate;

	if (example.size > 600) {
		if (direct &&
		    (square || !(generate == shunt_tree_gather || generate == shunt_tree_scatter)))
			return;
		if (shunt_kind_in(example.kind, SHUNT_SHARED_LENS))
			return;
	}
	example.count = square ? example.size <= 600 : example.count;
	check_divided(example, model);
}

static void samples_up_to_8192(void **state)
{
	static const int sizes[] = { 257, 1000, 4099, RANKS_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		place(APART, sizes[i], sizes[i]);
		each_algorithm((int[]){ 2 << i % 3, DIRECT, 0 }, sizes[i], check_large);
	}
}

static void check_levels(struct example example, struct shunt_model *model)
{
	model->forced.levels = SHUNT_LEVELS_TWO;
	model->segment = 32;
	if (shunt_kind_in(example.kind, SHUNT_VECTORS))
		example.count = below(30);
	check(example, model);
}

static void two_levels_with_any_placement(void **state)
{
	for (int size = 3; size <= 130; size += size < 24 ? 1 : 15) {
		for (enum placement placement = BLOCKS; placement <= RANDOM; placement++) {
			place(placement, size, 2 + below(size / 2));
			each_algorithm((int[]){ 2 << below(2), DIRECT, 0 }, size, check_levels);
		}
	}
}

/* The members' choices agree whatever the costs are, and none changes the order of operands. */
static void any_costs(void **state)
{
	for (int i = 0; i < 3000; i++) {
		int size = i < 10 ? RANKS_MAX - i : 1 + below(40);
		struct example example = example_of(i % SHUNT_SCAN, size);
		struct shunt_model model = plain_model;

		if (i < 10 && shunt_kind_in(example.kind, SQUARE))
			example.kind = SHUNT_ALLREDUCE;
		place(i < 10 ? BLOCKS : below(TOGETHER + 1), size, i < 10 ? 64 : 1 + below(size));
		model.network = (struct shunt_costs){ 1 << below(16), 1 << below(12), below(3),
						      1 << below(10), 1 + below(8) };
		model.crowding = 1 + below(4);
		check(example, &model);
	}
}

static const char *explain(const struct shunt_model *model, enum shunt_kind kind, size_t count,
			   int size)
{
	static char text[256];
	struct shunt_layout layout;
	struct shunt_setting setting = { &layout, model, 0, 1, true };
	FILE *stream = fmemopen(text, sizeof(text), "w");

	assert_int_equal(shunt_layout_init(&layout, host_of, size), 0);
	assert_int_equal(
		shunt_generate_text(&setting,
				    &(struct shunt_collective){ .kind = kind, .count = count },
				    stream),
		0);
	fclose(stream);
	shunt_layout_free(&layout);
	return text;
}

#define assert_picks(model, kind, count, size, words) \
	assert_non_null(strstr(explain(model, kind, count, size), words))

static void the_model_picks_sensibly(void **state)
{
	struct shunt_model ported = plain_model;

	place(APART, 256, 256);
	assert_picks(&plain_model, SHUNT_ALLREDUCE, 8, 256, "recursive multiplying");
	assert_picks(&plain_model, SHUNT_ALLREDUCE, 8 * MIB, 256, "reduce-scatter with allgather");
	assert_picks(&plain_model, SHUNT_ALLTOALL, 8, 256, "Bruck");
	assert_picks(&plain_model, SHUNT_ALLTOALL, 64 * KIB, 256, "direct exchange");
	assert_picks(&plain_model, SHUNT_GATHER, 8, 256, "k-nomial tree");
	assert_picks(&plain_model, SHUNT_SCAN, 8, 256, "doubling");
	assert_picks(&plain_model, SHUNT_SCAN, 16 * MIB, 256, "chain");
	assert_picks(&plain_model, SHUNT_BCAST, 16 * KIB, 16, "tree (k = 1)");
	ported.network.ports = 3;
	assert_picks(&ported, SHUNT_BCAST, 16 * KIB, 16, "tree (k = 3)");
	place(BLOCKS, 256, 16);
	assert_picks(&plain_model, SHUNT_ALLGATHER, 8, 256, "gather on each host: shared memory");
	assert_picks(&plain_model, SHUNT_ALLTOALL, MIB, 256, "among all ranks: direct exchange");
}

static void the_order_of_a_scan_ignores_costs(void **state)
{
	struct shunt_model odd = plain_model;
	char plain[256];

	odd.network = (struct shunt_costs){ 1, 1, 50, 100, 4 };
	odd.crowding = 8;
	place(BLOCKS, 48, 12);
	for (size_t count = 1; count <= 64 * MIB; count *= 2) {
		snprintf(plain, sizeof(plain), "%s", explain(&plain_model, SHUNT_SCAN, count, 48));
		assert_string_equal(explain(&odd, SHUNT_SCAN, count, 48), plain);
	}
}

/* Each of these spoils a round of receive, send, wait and reduce. */
static void reduce_early(struct shunt_schedule *schedule, int rank)
{
	schedule->steps[2].transfers = 1;
}

static void wait_before_sending(struct shunt_schedule *schedule, int rank)
{
	schedule->steps[2] = schedule->steps[1];
	schedule->steps[1] = (struct shunt_step){ SHUNT_STEP_WAIT, .transfers = 1 };
}

static void swap_operands(struct shunt_schedule *schedule, int rank)
{
	schedule->steps[3].reduce.own ^= 1;
}

static void overrun(struct shunt_schedule *schedule, int rank)
{
	schedule->steps[1].from += 8;
}

static void leave_early(struct shunt_schedule *schedule, int rank)
{
	schedule->count = 3;
}

static void the_checker_finds_faults(void **state)
{
	struct example example = { SHUNT_ALLREDUCE, 2, .count = 1, .in_place = true,
				   .host_of = host_of };
	struct shunt_model model = plain_model;

	place(APART, 4, 4);
	assert_null(simulate(example, &model, NULL));
	assert_non_null(strstr(simulate(example, &model, reduce_early), "unfinished transfer"));
	assert_non_null(strstr(simulate(example, &model, wait_before_sending), "deadlock"));
	assert_non_null(strstr(simulate(example, &model, swap_operands), "wrong"));
	assert_non_null(strstr(simulate(example, &model, overrun), "bounds"));
	example.kind = SHUNT_BARRIER;
	example.size = 4;
	model.forced.algorithm = &shunt_algorithms[0];
	model.forced.radix = 2;
	assert_non_null(strstr(simulate(example, &model, leave_early), "leave the barrier"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_checker_finds_faults),
		cmocka_unit_test(every_root_up_to_17_ranks),
		cmocka_unit_test(every_size_up_to_130),
		cmocka_unit_test(samples_up_to_8192),
		cmocka_unit_test(two_levels_with_any_placement),
		cmocka_unit_test(any_costs),
		cmocka_unit_test(the_model_picks_sensibly),
		cmocka_unit_test(the_order_of_a_scan_ignores_costs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
