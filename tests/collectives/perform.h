/* SPDX-License-Identifier: MIT */
/* Runs an example on real ranks, and checks every byte of the outcome. */
#ifndef TESTS_COLLECTIVES_PERFORM_H
#define TESTS_COLLECTIVES_PERFORM_H

#include "example.h"
#include "tests/conformance/harness.h"

enum manner {
	BLOCKING,
	NONBLOCKING,
	PLANNED,
	MANNERS
};

/* A team, and the host of each member. */
struct cast {
	struct job *job;
	struct shunt_team *team;
	int rank;
	int size;
	int hosts;
	int host_of[64];
};

struct performance {
	struct cast *cast;
	struct example example;
	struct example_call call;
	struct memory src;
	struct memory dst;
	char *wanted;
	struct shunt_plan *plan;
	struct shunt_req *req;
};

/* Collective over the job, whatever the team. */
void cast_open(struct cast *cast, struct job *job, struct shunt_team *team);
/* Makes a team of the first `size` ranks, and returns whether this rank is one. */
bool cast_some(struct cast *cast, struct job *job, int size);
/* On bytes, or for a reduction the sum of f32, whose bits show the order of operands. */
struct example cast_example(const struct cast *cast, enum shunt_kind kind, size_t count,
			    unsigned int seed);
void example_set_operator(struct example *example, enum shunt_type type, enum shunt_op op);

/* The public call that the arguments describe. */
int call_directly(struct shunt_team *team, const struct shunt_collective *args,
		  struct shunt_req **req);

/* The seed picks each buffer's memory and alignment, differently on each rank. */
void perform_prepare(struct performance *show, struct cast *cast, struct example example);
int perform_start(struct performance *show, enum manner manner);
/* Waits if need be, and returns the outcome. */
int perform_wait(struct performance *show, int started);
/* Checks the guards, and if the call has succeeded the data. */
void perform_finish(struct performance *show, bool succeeded);
/* All of those, for a call that must succeed. */
void perform(struct cast *cast, struct example example, enum manner manner);

#endif
