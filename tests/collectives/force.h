/* SPDX-License-Identifier: MIT */
/* Overrides a team's choice of algorithm. For programs that link the library's archive. */
#ifndef TESTS_COLLECTIVES_FORCE_H
#define TESTS_COLLECTIVES_FORCE_H

#include "collectives/algorithms/algorithms.h"
#include "collectives/runner.h"
#include "perform.h"

static inline struct shunt_runner *enter_runner(struct shunt_team *team)
{
	struct shunt_runner *runner;

	OK(shunt_enter(team->ctx));
	OK(shunt_runner_of(team, &runner));
	return runner;
}

static inline void force(struct shunt_team *team, const struct shunt_algorithm *algorithm,
			 int radix, enum shunt_levels levels)
{
	struct shunt_runner *runner = enter_runner(team);

	runner->model.forced.algorithm = algorithm;
	runner->model.forced.radix = radix;
	runner->model.forced.levels = levels;
	shunt_recipes_drop(runner);
	shunt_leave(team->ctx, 0);
}

#endif
