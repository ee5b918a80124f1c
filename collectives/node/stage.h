/* SPDX-License-Identifier: MIT */
/*
 * The on-node stage: collectives among a team's members on this host
 * (team->neighbours), through shared memory. Ranks, roots and the indexes of
 * arrays are positions among the neighbours. All of them make the same calls in
 * the same order, one at a time, under the context's lock. Reductions combine
 * operands in the order of shunt_reduce_all().
 */
#ifndef SHUNT_COLLECTIVES_NODE_STAGE_H
#define SHUNT_COLLECTIVES_NODE_STAGE_H

#include "collectives/reduce.h"
#include "core/team.h"

struct shunt_stage;

/* Checked arguments, which stay valid until the call has ended. */
struct shunt_stage_call {
	const struct shunt_collective *args;
	/* Looked at only in reductions. */
	const struct shunt_reducer *reducer;
	/*
	 * A digest of the team's call number and of all that must be the same
	 * on every member. Data is taken only from a neighbour that shows the
	 * same one and, in a v-form, the expected length.
	 */
	uint32_t signature;
};

enum shunt_stage_outcome {
	SHUNT_STAGE_DONE = 0,
	/* Waits for a neighbour, after getting further or not. */
	SHUNT_STAGE_MOVED,
	SHUNT_STAGE_STUCK,
	/* The neighbour that shunt_stage_awaited() names made another call. */
	SHUNT_STAGE_MISMATCH,
};

/* Never waits. Sets `*result` to NULL, on every neighbour alike, where a stage is of no use. */
int shunt_stage_open(struct shunt_team *team, struct shunt_stage **result);
/* `quiet` is as in the team's release hook. */
void shunt_stage_close(struct shunt_stage *stage, bool quiet);

/*
 * Neither waits for long, but if `blocking` is set they may spin for a few
 * microseconds, or yield. They return an outcome, or an error, which a further
 * try would meet again. Call the second while the outcome is MOVED or STUCK. A
 * call that does not end in DONE must be the stage's last.
 */
int shunt_stage_start(struct shunt_stage *stage, const struct shunt_stage_call *call,
		      bool blocking);
int shunt_stage_advance(struct shunt_stage *stage, bool blocking);
/*
 * Gives up the call. False while a neighbour may still write to its buffers:
 * ask again after a poll.
 */
bool shunt_stage_abandon(struct shunt_stage *stage);
/* The position of a neighbour that the call is waiting for. */
int shunt_stage_awaited(const struct shunt_stage *stage);

#endif
