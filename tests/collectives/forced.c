// SPDX-License-Identifier: MIT
/* Cases that reach into a team's runner: each algorithm in turn, and what a repeated call costs. */
#include "force.h"

static bool algorithm_takes(const struct shunt_algorithm *algorithm, int radix)
{
	if (algorithm->radices == SHUNT_RADIX_POWER_OF_TWO)
		return powerof2(radix);
	return algorithm->radices == SHUNT_RADIX_ANY || radix == 2;
}

static void run_algorithm(struct cast *cast, const struct shunt_algorithm *algorithm,
			  enum shunt_kind kind, size_t most, unsigned int *seed)
{
	for (int radix = 2; radix <= 32; radix = radix == 4 ? 32 : radix + 1) {
		if (!algorithm_takes(algorithm, radix))
			continue;
		for (int turn = 0; turn < 2; turn++) {
			size_t count = ++*seed / 2 % 2 == (unsigned int)turn ? 37 : most;

			force(cast->team, algorithm, radix,
			      turn ? SHUNT_LEVELS_TWO : SHUNT_LEVELS_ONE);
			perform(cast, cast_example(cast, kind, count, *seed), *seed % MANNERS);
		}
	}
}

static void run_algorithms(struct cast *cast, size_t most)
{
	unsigned int seed = cast->size * 1000;

	for (const struct shunt_algorithm *algorithm = shunt_algorithms; algorithm->name;
	     algorithm++)
		for (enum shunt_kind kind = 0; kind <= SHUNT_EXSCAN; kind++)
			if (shunt_kind_in(kind - shunt_kind_in(kind, SHUNT_SHARED_LENS),
					  algorithm->kinds))
				run_algorithm(cast, algorithm, kind, most, &seed);
	OK(shunt_team_free(cast->team));
}

TEST(algorithms_on_long_data, 2)
{
	struct cast cast;

	cast_open(&cast, job, test_team(job));
	run_algorithms(&cast, test_scaled(400000) / job->size);
}

TEST(every_size_by_every_algorithm, 2)
{
	struct cast cast;

	for (int size = 2; size <= job->size; size++)
		if (cast_some(&cast, job, size))
			run_algorithms(&cast, 2);
}

static void run_kinds(struct cast *cast, unsigned int *recipes, void **scratch)
{
	struct shunt_runner *runner;

	for (enum shunt_kind kind = 0; kind <= SHUNT_EXSCAN; kind++)
		perform(cast, cast_example(cast, kind, 1000, kind), kind % 2);
	runner = enter_runner(cast->team);
	*recipes = runner->recipe_count;
	*scratch = runner->scratch;
	shunt_leave(cast->team->ctx, 0);
}

TEST(repeated_calls_reuse_schedules_and_scratch, 1)
{
	unsigned int recipes[2];
	void *scratch[2];
	struct cast cast;

	cast_open(&cast, job, test_team(job));
	run_kinds(&cast, &recipes[0], &scratch[0]);
	run_kinds(&cast, &recipes[1], &scratch[1]);
	CHECK(recipes[0] || cast.hosts == 1);
	CHECK_EQUAL(recipes[1], recipes[0]);
	CHECK(scratch[1] == scratch[0]);
	/* More shapes than are kept. */
	for (size_t len = 0; len < 100; len++)
		perform(&cast, cast_example(&cast, SHUNT_BCAST, len, 0), BLOCKING);
	run_kinds(&cast, &recipes[1], &scratch[1]);
	CHECK_AT_MOST(recipes[1], 64);
	OK(shunt_team_free(cast.team));
}
