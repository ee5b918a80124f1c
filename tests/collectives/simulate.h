/* SPDX-License-Identifier: MIT */
/* Runs every rank's schedule in one process. */
#ifndef TESTS_COLLECTIVES_SIMULATE_H
#define TESTS_COLLECTIVES_SIMULATE_H

#include "collectives/generate.h"
#include "example.h"

/*
 * Returns NULL if the schedules of `example` are right, or else the fault. If
 * `tamper` is given it may change each one first.
 */
const char *simulate(struct example example, const struct shunt_model *model,
		     void (*tamper)(struct shunt_schedule *schedule, int rank));

#endif
