/* SPDX-License-Identifier: MIT */
/* Teams, and the exchange of records that makes teams and windows. */
#ifndef SHUNT_CORE_TEAM_H
#define SHUNT_CORE_TEAM_H

#include "core/peer.h"

#define SHUNT_TEAM_ROOT_SIZE SHUNT_HEAP_PAGE

struct shunt_member {
	/* Its rank in the job, and its own id for the team. */
	int rank;
	uint32_t id;
};

/* A member that shares memory with this rank. */
struct shunt_neighbour {
	/* In the team. */
	int rank;
	/* In its heap: SHUNT_TEAM_ROOT_SIZE bytes, zero at first, for the collectives. */
	uint64_t root;
	struct shunt_place place;
};

/* How the collectives, which set these at their first use of a team, hear from the core. */
struct shunt_team_hooks {
	/* A member's shunt_team_notice(). It must not wait. */
	void (*notice)(struct shunt_team *team, int rank, const void *payload, size_t len);
	/*
	 * The team is going. If `quiet`, no member reads our heap for it any
	 * more; otherwise what they may read must be left allocated.
	 */
	void (*release)(struct shunt_team *team, bool quiet);
};

/* The job's slowest way between hosts: the costs of one rail, and how many there are. */
struct shunt_network {
	uint32_t latency_ns;
	uint32_t bytes_per_us;
	/* 0 if no two ranks need a network; the costs are then a guess, or 0. */
	uint32_t ports;
};

struct shunt_team {
	struct shunt *ctx;
	int rank;
	int size;
	uint32_t id;
	struct shunt_member *members;
	/* A member that has died or cannot be reached, or NULL. One that has finalized is not. */
	struct shunt_peer *dead;
	void *collectives;
	const struct shunt_team_hooks *hooks;
	/* Unfinished requests, windows and plans. */
	unsigned int users;
	/* Freed here, and waiting in this round of the barrier that tells when all have freed it.
	 */
	bool leaving;
	uint32_t round;
	uint32_t rounds_heard;

	/*
	 * The layout, the same on every member. Hosts are numbered in order of
	 * their first members; a rank that does not use shm is a host of its own.
	 */
	int host_count;
	int *hosts;
	/* Whether some member is `crowded`. */
	bool crowded;
	struct shunt_network network;

	/* The members on this host, this rank among them, in the team's order. */
	struct shunt_neighbour *neighbours;
	int neighbour_count;
	int neighbour_index;
	void *root;
	struct list entry;
};

/* Checks a team and a peer from the user, and enters the context. */
static inline int shunt_team_enter(struct shunt_team *team, int peer, bool any_allowed)
{
	if (unlikely(!team))
		return shunt_fail_null("the team");
	if (unlikely((unsigned int)peer >= (unsigned int)team->size &&
		     !(any_allowed && peer == SHUNT_ANY_PEER)))
		return shunt_fail(-EINVAL, "peer %d is not a rank of this team of %d", peer,
				  team->size);
	return shunt_enter(team->ctx);
}

/* As shunt_enter_fast(), if the team, a buffer and a named peer are plainly good. */
static always_inline bool shunt_team_enter_fast(struct shunt_team *team, const void *buf, int peer)
{
	return likely(team && buf && (unsigned int)peer < (unsigned int)team->size) &&
	       shunt_enter_fast(team->ctx);
}

/* As shunt_peer_open(), for a member. */
static inline struct shunt_peer *shunt_team_peer(struct shunt_team *team, int rank)
{
	struct shunt_peer *peer = team->ctx->peers[team->members[rank].rank];

	return likely(peer && peer->rail) ? peer
					  : shunt_peer_open(team->ctx, team->members[rank].rank);
}

/* Whether this rank will make no more collective calls on the team. */
static inline bool shunt_team_is_leaving(const struct shunt_team *team)
{
	return team->leaving || team->ctx->closing;
}

/*
 * Sends up to 1 KiB to a member's `notice` hook. One that has not set its hooks
 * drops it, and if it is leaving sends back an empty notice.
 */
void shunt_team_notice(struct shunt_team *team, int rank, const void *payload, size_t len);
void shunt_on_notice(struct shunt_peer *peer, const struct shunt_header *header,
		     const void *payload);
void shunt_on_departure(struct shunt_peer *peer, const struct shunt_header *header,
			const void *payload);

/* Gives a new team its id, and enters it in the context. */
int shunt_team_enrol(struct shunt_team *team);
/* Whether the team with an id from the wire has been freed here. */
bool shunt_team_is_freed(struct shunt *ctx, uint32_t id);

/* Look for dead members. */
void shunt_team_sweep(struct shunt_team *team);
void shunt_teams_sweep(struct shunt *ctx);
void shunt_teams_close(struct shunt *ctx);

/* The members that take part in an exchange. */
struct shunt_circle {
	struct shunt_team *team;
	/* Ranks in the team, or NULL for all of it. */
	const int *ranks;
	int count;
	int self;
	uint64_t tag;
};

static inline struct shunt_circle shunt_whole_team(struct shunt_team *team)
{
	return (struct shunt_circle){ .team = team, .count = team->size, .self = team->rank };
}

/*
 * Gathers `len` bytes from everybody into `*all`, for the caller to free; with 0
 * and NULLs it is a barrier. It waits, and fails if one of them has died.
 */
int shunt_exchange(struct shunt_circle circle, const void *mine, size_t len, void **all);

#endif
