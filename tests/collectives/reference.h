/* SPDX-License-Identifier: MIT */
/* What each operator must give, worked out one element at a time and apart from the kernels. */
#ifndef TESTS_COLLECTIVES_REFERENCE_H
#define TESTS_COLLECTIVES_REFERENCE_H

#include <shunt.h>
#include <stdbool.h>

size_t reference_size(enum shunt_type type);
bool reference_takes(enum shunt_type type, enum shunt_op op);
/* out[i] = left[i] op right[i]. */
void reference_reduce(enum shunt_type type, enum shunt_op op, void *out, const void *left,
		      const void *right, size_t count);
/* Seeded values: ordinary ones, whose sums round, or with `edges` any bits and every extreme. */
void reference_fill(enum shunt_type type, void *buf, size_t count, unsigned int seed, bool edges);

#endif
