/* SPDX-License-Identifier: MIT */
/*
 * The algorithms, and the cost model that picks among them. Each works on one
 * group, and drives k = radix - 1 ports a round; with a radix of the group's size
 * or more it becomes a direct exchange. None can deadlock even if every send
 * waits for its receive. Each ends with no transfer under way, except that a
 * bcast leaves its sends running, so that they overlap what follows.
 */
#ifndef SHUNT_COLLECTIVES_ALGORITHMS_ALGORITHMS_H
#define SHUNT_COLLECTIVES_ALGORITHMS_ALGORITHMS_H

#include "collectives/algorithms/builder.h"

/* One use of an algorithm. The group has at least two members. */
struct shunt_phase {
	struct shunt_builder *builder;
	const struct shunt_group *group;
	struct shunt_part part;
	int radix;
};

enum shunt_radices {
	SHUNT_RADIX_ANY,
	/* Other radices could not follow the order of operands. */
	SHUNT_RADIX_POWER_OF_TWO,
	SHUNT_RADIX_DIRECT,
	SHUNT_RADIX_NONE,
};

struct shunt_algorithm {
	const char *name;
	unsigned int kinds;
	enum shunt_radices radices;
	void (*generate)(const struct shunt_phase *phase);
	/* In nanoseconds. Never looks at addresses, or at which member asks. */
	double (*cost)(const struct shunt_phase *phase);
};

/* Ends with an entry that has no name. */
extern const struct shunt_algorithm shunt_algorithms[];

/* Runs `part` on `group` by the cheapest algorithm. */
void shunt_phase(struct shunt_builder *builder, const struct shunt_group *group,
		 const struct shunt_part *part);

/* A round in which the busiest member has `fan` messages of `len` bytes, of `total` in all. */
double shunt_round_cost(const struct shunt_group *group, double fan, double total, double len);
double shunt_copy_cost(double copies, double bytes);

/* How many groups of `span` members a round joins. */
static inline int shunt_fan(const struct shunt_phase *phase, long span)
{
	return (int)MIN(phase->radix, howmany(phase->group->size, span));
}

/* In turns numbered from 0, every two of `count` members meet once, and each meets itself. */
static inline int shunt_partner(int member, int turn, int count)
{
	return (turn - member + count) % count;
}

/* tree.c */
void shunt_tree_bcast(const struct shunt_phase *phase);
void shunt_tree_scatter(const struct shunt_phase *phase);
void shunt_tree_gather(const struct shunt_phase *phase);
void shunt_tree_reduce(const struct shunt_phase *phase);
void shunt_tree_allgather(const struct shunt_phase *phase);
void shunt_tree_allreduce(const struct shunt_phase *phase);
void shunt_tree_reduce_scatter(const struct shunt_phase *phase);
void shunt_scatter_allgather(const struct shunt_phase *phase);
double shunt_tree_cost(const struct shunt_phase *phase);
double shunt_scatter_allgather_cost(const struct shunt_phase *phase);

/* exchange.c */
void shunt_bruck_allgather(const struct shunt_phase *phase);
void shunt_bruck_alltoall(const struct shunt_phase *phase);
void shunt_direct_alltoall(const struct shunt_phase *phase);
double shunt_bruck_allgather_cost(const struct shunt_phase *phase);
double shunt_bruck_alltoall_cost(const struct shunt_phase *phase);
double shunt_direct_alltoall_cost(const struct shunt_phase *phase);

/* butterfly.c */
void shunt_multiplying_allreduce(const struct shunt_phase *phase);
void shunt_splitting_reduce(const struct shunt_phase *phase);
void shunt_splitting_reduce_scatter(const struct shunt_phase *phase);
double shunt_multiplying_cost(const struct shunt_phase *phase);
double shunt_splitting_cost(const struct shunt_phase *phase);

/* chain.c */
void shunt_chain_bcast(const struct shunt_phase *phase);
void shunt_chain_scan(const struct shunt_phase *phase);
void shunt_doubling_scan(const struct shunt_phase *phase);
double shunt_chain_cost(const struct shunt_phase *phase);
double shunt_doubling_cost(const struct shunt_phase *phase);

#endif
