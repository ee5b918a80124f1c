/* SPDX-License-Identifier: MIT */
/* How a collective on the whole team falls into phases. */
#ifndef SHUNT_COLLECTIVES_ALGORITHMS_LEVELS_H
#define SHUNT_COLLECTIVES_ALGORITHMS_LEVELS_H

#include "collectives/algorithms/algorithms.h"

/* All members in one group. */
void shunt_one_level(struct shunt_builder *builder, const struct shunt_part *part);
/*
 * Each host's members meet on the node, and one of them speaks for it. Not for
 * scans or private lengths.
 */
void shunt_two_levels(struct shunt_builder *builder, const struct shunt_part *part);

#endif
