/* SPDX-License-Identifier: MIT */
/* The record that each member contributes to a new team, and the team made of them. */
#ifndef SHUNT_CORE_LAYOUT_H
#define SHUNT_CORE_LAYOUT_H

#include "core/team.h"

#define SHUNT_RECORD_CROWDED 1U
#define SHUNT_RECORD_SHM 2U
#define SHUNT_RECORD_RDMA 4U
/* The rank could not make its part, so that all fail together. */
#define SHUNT_RECORD_FAILED 8U

struct shunt_record {
	struct shunt_member member;
	uint64_t root;
	struct shunt_place place;
	/* For the world: a digest of the settings that all must share. */
	uint64_t agreed;
	struct shunt_network network;
	uint32_t flags;
	/* For a split. */
	int32_t color;
	int32_t key;
	int32_t old_rank;
};

/* Starts a team with no members, and fills in this rank's record but for its last fields. */
int shunt_team_new(struct shunt *ctx, struct shunt_record *record, struct shunt_team **result);
/* Completes it from all the records, in order of rank. */
int shunt_team_build(struct shunt_team *team, struct shunt_record *records, int count);
/* Makes the world, and checks that its ranks agree. */
int shunt_world_open(struct shunt *ctx);

#endif
