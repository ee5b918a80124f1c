// SPDX-License-Identifier: MIT
/* No team has an on-node stage, so members of one host meet through schedules. */
#include "collectives/node/stage.h"

int shunt_stage_open(struct shunt_team *team, struct shunt_stage **stage)
{
	*stage = NULL;
	return 0;
}

void shunt_stage_close(struct shunt_stage *stage, bool quiet)
{
}

enum shunt_stage_outcome shunt_stage_start(struct shunt_stage *stage,
					   const struct shunt_stage_call *call, bool blocking)
{
	__builtin_unreachable();
}

enum shunt_stage_outcome shunt_stage_advance(struct shunt_stage *stage, bool blocking)
{
	__builtin_unreachable();
}

bool shunt_stage_abandon(struct shunt_stage *stage)
{
	__builtin_unreachable();
}

int shunt_stage_awaited(const struct shunt_stage *stage)
{
	__builtin_unreachable();
}
