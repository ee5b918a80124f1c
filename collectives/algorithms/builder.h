/* SPDX-License-Identifier: MIT */
/* What algorithms write their steps with. */
#ifndef SHUNT_COLLECTIVES_ALGORITHMS_BUILDER_H
#define SHUNT_COLLECTIVES_ALGORITHMS_BUILDER_H

#include "collectives/generate.h"

struct shunt_builder {
	struct shunt_setting setting;
	struct shunt_schedule *schedule;
	size_t room;
	/* Transfers started, and how many of them a wait has covered. */
	size_t started;
	size_t ended;
	/* The first step after the latest wait, and the next send's turn. */
	size_t round;
	unsigned int turn;
	/* Scratch memory is a stack: lowering this releases it. */
	size_t scratch_top;
	/* Memory ran out. Building goes on harmlessly, and the schedule is dropped. */
	bool failed;
	/* A dry run makes no steps. Its phases add up their cost, and describe themselves. */
	bool dry;
	double cost;
	FILE *text;
};

/* The members that run a phase, numbered from 0. */
struct shunt_group {
	const char *name;
	int size;
	int me;
	/* Their ranks in the team; NULL if the group is the team. */
	const int *ranks;
	/* Member `stand_in` is rank `stand_in_rank` instead. */
	int stand_in;
	int stand_in_rank;
	const struct shunt_costs *costs;
	/* Whether the on-node stage runs this group's phases. */
	bool staged;
	/* What the members have between them: sets of ports, and CPUs. */
	int hosts;
	double cpus;
	/* The share of their messages that `costs` applies to. The others count as free. */
	double remote;
	/* What a walk through the members in order costs, in hops at `costs`. */
	double hops;
};

void shunt_step_send(struct shunt_builder *builder, const struct shunt_group *group, int member,
		     shunt_at from, size_t len);
void shunt_step_recv(struct shunt_builder *builder, const struct shunt_group *group, int member,
		     shunt_at to, size_t len);
/* For every transfer so far. */
void shunt_step_wait(struct shunt_builder *builder);
/* Both do nothing if `to` is `from`. */
void shunt_step_copy(struct shunt_builder *builder, shunt_at to, shunt_at from, size_t len);
void shunt_step_copy_strided(struct shunt_builder *builder, shunt_at to, ptrdiff_t to_stride,
			     shunt_at from, ptrdiff_t from_stride, size_t len, size_t times);
void shunt_step_stage(struct shunt_builder *builder, const struct shunt_part *part);

/*
 * A reduction comes in three parts. The first finds room for the operands other
 * than number `own`, which is at `from`. The caller receives each of them at its
 * shunt_operand_at(). The last waits, combines them at `to` and releases the room.
 */
struct shunt_step shunt_combine_begin(struct shunt_builder *builder, shunt_at to, shunt_at from,
				      size_t len, int operands, int own);
void shunt_combine_end(struct shunt_builder *builder, const struct shunt_step *step);

shunt_at shunt_scratch(struct shunt_builder *builder, size_t len);
/* Memory that lasts as long as the schedule; NULL if there is none. */
void *shunt_keep(struct shunt_builder *builder, size_t len);

/*
 * Makes `count` adjacent blocks. Block i is as long as the old blocks order[j],
 * for j from bounds[i] to just before bounds[i + 1]. NULL is the identity for both.
 */
struct shunt_blocks shunt_regroup(struct shunt_builder *builder, const struct shunt_blocks *blocks,
				  const int *order, const int *bounds, int count);
/* Divides a vector into `count` blocks of whole elements. */
struct shunt_blocks shunt_divide(const struct shunt_builder *builder, size_t len, int count);

#endif
