// SPDX-License-Identifier: MIT
/* The table of algorithms, and the cost model that picks one for a phase. */
#include <math.h>

#include "collectives/algorithms/algorithms.h"
#include "collectives/reduce.h"

#define COPY_NS 4.0
#define COPY_NS_PER_BYTE 0.05
/* Beyond this, only a direct exchange drives more ports in a round. */
#define RADIX_MAX 16

const struct shunt_algorithm shunt_algorithms[] = {
	{ "dissemination", SHUNT_KIND(BARRIER), SHUNT_RADIX_ANY, shunt_bruck_allgather,
	  shunt_bruck_allgather_cost },
	{ "k-nomial tree", SHUNT_KIND(BCAST), SHUNT_RADIX_ANY, shunt_tree_bcast, shunt_tree_cost },
	{ "scatter with allgather", SHUNT_KIND(BCAST), SHUNT_RADIX_ANY, shunt_scatter_allgather,
	  shunt_scatter_allgather_cost },
	{ "pipelined chain", SHUNT_KIND(BCAST), SHUNT_RADIX_NONE, shunt_chain_bcast,
	  shunt_chain_cost },
	{ "k-nomial tree", SHUNT_KIND(GATHER), SHUNT_RADIX_ANY, shunt_tree_gather,
	  shunt_tree_cost },
	{ "k-nomial tree", SHUNT_KIND(SCATTER), SHUNT_RADIX_ANY, shunt_tree_scatter,
	  shunt_tree_cost },
	{ "direct", SHUNT_KIND(GATHERV), SHUNT_RADIX_DIRECT, shunt_tree_gather, shunt_tree_cost },
	{ "direct", SHUNT_KIND(SCATTERV), SHUNT_RADIX_DIRECT, shunt_tree_scatter, shunt_tree_cost },
	{ "Bruck", SHUNT_KIND(ALLGATHER), SHUNT_RADIX_ANY, shunt_bruck_allgather,
	  shunt_bruck_allgather_cost },
	{ "k-nomial tree, up and down", SHUNT_KIND(BARRIER) | SHUNT_KIND(ALLGATHER),
	  SHUNT_RADIX_ANY, shunt_tree_allgather, shunt_tree_cost },
	{ "direct exchange", SHUNT_KIND(ALLTOALL) | SHUNT_KIND(ALLTOALLV), SHUNT_RADIX_DIRECT,
	  shunt_direct_alltoall, shunt_direct_alltoall_cost },
	{ "Bruck", SHUNT_KIND(ALLTOALL), SHUNT_RADIX_ANY, shunt_bruck_alltoall,
	  shunt_bruck_alltoall_cost },
	{ "k-nomial tree", SHUNT_KIND(REDUCE), SHUNT_RADIX_POWER_OF_TWO, shunt_tree_reduce,
	  shunt_tree_cost },
	{ "reduce-scatter with gather", SHUNT_KIND(REDUCE), SHUNT_RADIX_POWER_OF_TWO,
	  shunt_splitting_reduce, shunt_splitting_cost },
	{ "recursive multiplying", SHUNT_KIND(ALLREDUCE), SHUNT_RADIX_POWER_OF_TWO,
	  shunt_multiplying_allreduce, shunt_multiplying_cost },
	{ "reduce-scatter with allgather", SHUNT_KIND(ALLREDUCE), SHUNT_RADIX_POWER_OF_TWO,
	  shunt_splitting_reduce, shunt_splitting_cost },
	{ "k-nomial tree, up and down", SHUNT_KIND(ALLREDUCE), SHUNT_RADIX_POWER_OF_TWO,
	  shunt_tree_allreduce, shunt_tree_cost },
	{ "recursive splitting", SHUNT_KIND(REDUCE_SCATTER), SHUNT_RADIX_POWER_OF_TWO,
	  shunt_splitting_reduce_scatter, shunt_splitting_cost },
	{ "k-nomial tree, up and down", SHUNT_KIND(REDUCE_SCATTER), SHUNT_RADIX_POWER_OF_TWO,
	  shunt_tree_reduce_scatter, shunt_tree_cost },
	{ "pipelined chain", SHUNT_SCANS, SHUNT_RADIX_NONE, shunt_chain_scan, shunt_chain_cost },
	{ "recursive doubling", SHUNT_SCANS, SHUNT_RADIX_NONE, shunt_doubling_scan,
	  shunt_doubling_cost },
	{ 0 },
};

/*
 * After the latency, a round lasts as long as the busiest member or host needs, or
 * as everybody's work takes on the CPUs that there are. The two overlap, mostly.
 */
double shunt_round_cost(const struct shunt_group *group, double fan, double total, double len)
{
	const struct shunt_costs *costs = group->costs;
	double turns = MAX(MAX(fan, total / group->hosts) * group->remote, 1);
	double wire = len * costs->per_byte;
	/* A message is striped over the ports, but not into parts that are shorter than this. */
	double part = MIN(wire, costs->latency / 2);
	double busiest = fan * costs->overhead + MAX(turns * wire / costs->ports, part);
	double everybody = 2 * total * group->remote *
			   (costs->overhead + len * costs->cpu_per_byte) / group->cpus;

	return costs->latency + MAX(busiest, everybody) + MIN(busiest, everybody) / 4;
}

double shunt_copy_cost(double copies, double bytes)
{
	return copies * COPY_NS + bytes * COPY_NS_PER_BYTE;
}

struct choice {
	const struct shunt_algorithm *algorithm;
	int radix;
	double cost;
};

static void consider(struct choice *best, const struct shunt_algorithm *algorithm,
		     struct shunt_phase *phase, int radix)
{
	double cost;

	phase->radix = radix;
	cost = algorithm->cost(phase);
	if (cost < best->cost)
		*best = (struct choice){ algorithm, radix, cost };
}

static void consider_radices(struct choice *best, const struct shunt_algorithm *algorithm,
			     struct shunt_phase *phase, int forced)
{
	const struct shunt_group *group = phase->group;
	int direct = 2 * shunt_order_slots(group->size - 1);

	if (algorithm->radices == SHUNT_RADIX_DIRECT || algorithm->radices == SHUNT_RADIX_NONE) {
		consider(best, algorithm, phase, direct);
	} else if (forced) {
		consider(best, algorithm, phase, MIN(forced, direct));
	} else {
		for (int radix = 2; radix <= RADIX_MAX && radix < group->size; radix *= 2)
			consider(best, algorithm, phase, radix);
		if (algorithm->radices == SHUNT_RADIX_ANY)
			consider(best, algorithm, phase, group->costs->ports + 1);
		consider(best, algorithm, phase, direct);
	}
}

static struct choice choose(struct shunt_phase trial)
{
	static const struct shunt_costs reference = { 2000, 500, 0.02, 0.1, 1 };
	const struct shunt_model *model = trial.builder->setting.model;
	struct shunt_group group = *trial.group;
	const struct shunt_algorithm *algorithm = model->forced.algorithm;
	unsigned int kind = 1U << trial.part.kind;
	struct choice best = { shunt_algorithms, .cost = HUGE_VAL };

	/*
	 * The two scans order their operands differently, so the real costs must not
	 * decide. Few CPUs are assumed, which favours the one with less traffic.
	 */
	if (kind & SHUNT_SCANS) {
		group.costs = &reference;
		group.cpus = MAX(group.size / 4.0, 1);
		trial.group = &group;
	}
	if (algorithm && algorithm->kinds & kind) {
		consider_radices(&best, algorithm, &trial, model->forced.radix);
		return best;
	}
	for (algorithm = shunt_algorithms; algorithm->name; algorithm++)
		if (algorithm->kinds & kind)
			consider_radices(&best, algorithm, &trial, 0);
	return best;
}

static void describe(const struct shunt_phase *phase, const struct shunt_algorithm *algorithm)
{
	FILE *text = phase->builder->text;

	fprintf(text, "%s%s %s: %s", ftell(text) ? "; " : "", shunt_kind_names[phase->part.kind],
		phase->group->name, phase->group->staged ? "shared memory" : algorithm->name);
	if (phase->group->staged)
		return;
	if (algorithm->radices == SHUNT_RADIX_ANY || algorithm->radices == SHUNT_RADIX_POWER_OF_TWO)
		fprintf(text, " (k = %d)", shunt_fan(phase, 1) - 1);
}

/* Whatever the kind, a lone member's result is its own data; in an exscan it has none. */
static void run_alone(struct shunt_builder *builder, const struct shunt_part *part)
{
	bool alltoall = shunt_kind_in(part->kind, SHUNT_KIND_V(ALLTOALL));
	shunt_at to = part->dst, from = part->src;

	if (alltoall || part->kind == SHUNT_GATHERV)
		to += shunt_block_at(&part->blocks, 0);
	if (alltoall || part->kind == SHUNT_SCATTERV)
		from += shunt_block_at(&part->src_blocks, 0);
	if (part->kind != SHUNT_EXSCAN)
		shunt_step_copy(builder, to, from, part->len + part->blocks.total);
}

void shunt_phase(struct shunt_builder *builder, const struct shunt_group *group,
		 const struct shunt_part *part)
{
	struct shunt_phase phase = { builder, group, .part = *part };
	size_t scratch_top = builder->scratch_top;
	struct choice best;

	if (group->size == 1) {
		run_alone(builder, part);
		return;
	}
	best = choose(phase);
	phase.radix = best.radix;
	builder->cost += best.cost;
	if (builder->text)
		describe(&phase, best.algorithm);
	else if (group->staged)
		shunt_step_stage(builder, part);
	else if (!builder->dry)
		best.algorithm->generate(&phase);
	builder->scratch_top = scratch_top;
}
