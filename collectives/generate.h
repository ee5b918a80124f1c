/* SPDX-License-Identifier: MIT */
/*
 * Turns a collective into one rank's schedule. This is a pure function, and each
 * choice in it rests only on what all members know alike, so their schedules fit.
 */
#ifndef SHUNT_COLLECTIVES_GENERATE_H
#define SHUNT_COLLECTIVES_GENERATE_H

#include <stdio.h>

#include "collectives/kinds.h"
#include "collectives/layout.h"
#include "collectives/schedule.h"

/* Keeps the schedule of the longest vector short. */
#define SHUNT_SEGMENTS_MAX 1024

/* What messages cost between two members, in nanoseconds. */
struct shunt_costs {
	double latency;
	/* CPU time at each end, for a message and for a byte. */
	double overhead;
	double cpu_per_byte;
	/* Through one port. */
	double per_byte;
	int ports;
};

enum shunt_levels {
	SHUNT_LEVELS_BEST,
	SHUNT_LEVELS_ONE,
	SHUNT_LEVELS_TWO
};

/* The same on every member. */
struct shunt_model {
	struct shunt_costs network;
	struct shunt_costs local;
	/* How many members take turns on one CPU; at least 1. */
	double crowding;
	/* A long vector goes through all phases in segments of at least this length. */
	size_t segment;
	/* A pipeline cuts nothing shorter, since a rail would copy it. */
	size_t piece;
	/* Tests set these, to override the costs wherever the choice is free. */
	struct {
		const struct shunt_algorithm *algorithm;
		int radix;
		enum shunt_levels levels;
	} forced;
};

struct shunt_setting {
	const struct shunt_layout *layout;
	const struct shunt_model *model;
	int rank;
	/* Bytes in an element, which no step of a reduction splits; otherwise 1. */
	size_t element;
	/* Whether this rank's host has the on-node stage. */
	bool staged;
};

static inline bool shunt_in_place(const struct shunt_collective *args)
{
	return args->kind == SHUNT_BCAST || (args->src && args->src == args->dst);
}

/* The arguments have been checked. Of the buffers, it matters only whether they are one. */
int shunt_generate(const struct shunt_setting *setting, const struct shunt_collective *args,
		   struct shunt_schedule *schedule);
/* Names the algorithm of each phase instead. */
int shunt_generate_text(const struct shunt_setting *setting, const struct shunt_collective *args,
			FILE *text);

#endif
