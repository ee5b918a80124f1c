/* SPDX-License-Identifier: MIT */
/*
 * One collective call on every rank, with the result that a serial program would
 * give. The checker runs it on schedules alone, and the job tests on real ranks.
 */
#ifndef TESTS_COLLECTIVES_EXAMPLE_H
#define TESTS_COLLECTIVES_EXAMPLE_H

#include "collectives/kinds.h"

struct example {
	enum shunt_kind kind;
	int size;
	int root;
	/* Elements in a vector or block; in a v-form the most, and lengths vary with the seed. */
	size_t count;
	size_t element;
	unsigned int seed;
	/* Whether blocks of v-forms lie in reverse with gaps, on every other rank. */
	bool scattered;
	bool in_place;
	/* Each rank's host, numbered in order of first members. */
	const int *host_of;
	/* Whether a scan doubles, rather than going from left to right. */
	bool doubling;
	/* Makes `count` elements, the same for the same seed. */
	void (*fill)(const struct example *example, void *buf, size_t count, uint64_t seed);
	shunt_op_fn *reduce;
	enum shunt_type type;
	enum shunt_op op;
};

/* One rank's call. A buffer that is of no use to the rank has length 0. */
struct example_call {
	struct shunt_collective args;
	size_t src_len;
	size_t dst_len;
	bool in_place;
	size_t *arrays;
};

/* Sets all but the buffers. In place, the one buffer has `dst_len` bytes. */
void example_call(const struct example *example, int rank, struct example_call *call);
/* Writes a rank's input into its buffers. */
void example_input(const struct example *example, int rank, const struct example_call *call);
/* For a reduction, the whole result; for a scan, each rank's in a row. To be freed. */
char *example_solve(const struct example *example);
/*
 * Turns a copy of `dst` from before the call into what it must be after it, and
 * returns how many of its bytes count.
 */
size_t example_output(const struct example *example, int rank, const struct example_call *call,
		      const char *solution, char *dst);

#endif
