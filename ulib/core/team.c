// SPDX-License-Identifier: MIT
/* The calls that make, describe and free teams. */
#include <search.h>

#include "base/digest.h"
#include "core/layout.h"
#include "core/message.h"

int shunt_rank(const struct shunt_team *team)
{
	return team ? team->rank : shunt_fail_null("the team");
}

int shunt_size(const struct shunt_team *team)
{
	return team ? team->size : shunt_fail_null("the team");
}

static int check_rank(const struct shunt_team *team, int rank)
{
	if (rank >= 0 && rank < team->size)
		return 0;
	return shunt_fail(-EINVAL, "%d is not a rank of this team of %d", rank, team->size);
}

int shunt_world_rank(const struct shunt_team *team, int rank)
{
	if (!team)
		return shunt_fail_null("the team");
	return check_rank(team, rank) ?: team->members[rank].rank;
}

static struct shunt_peer *dead_member(const struct shunt_team *team, int rank)
{
	struct shunt_peer *peer = team->ctx->peers[team->members[rank].rank];

	return peer && shunt_peer_is_dead(peer) ? peer : NULL;
}

void shunt_team_sweep(struct shunt_team *team)
{
	for (int rank = 0; team->ctx->failures && !team->dead && rank < team->size; rank++)
		team->dead = dead_member(team, rank);
}

void shunt_teams_sweep(struct shunt *ctx)
{
	list_for_each(team, &ctx->teams, struct shunt_team, entry)
		shunt_team_sweep(team);
}

int shunt_team_dead(struct shunt_team *team, int *ranks, int room)
{
	int count = 0;
	int ret = room < 0 || (room && !ranks)
			  ? shunt_fail(-EINVAL, "ranks is NULL or its room is negative")
			  : shunt_team_enter(team, 0, false);

	if (ret)
		return ret;
	shunt_attend(team->ctx);
	for (int rank = 0; rank < team->size; rank++)
		if (dead_member(team, rank) && count++ < room)
			ranks[count - 1] = rank;
	return shunt_leave(team->ctx, count);
}

static int compare_ids(const void *left_id, const void *right_id)
{
	uint32_t left = *(const uint32_t *)left_id, right = *(const uint32_t *)right_id;

	return (left > right) - (left < right);
}

int shunt_team_enrol(struct shunt_team *team)
{
	team->id = team->ctx->next_team_id++;
	if (!tsearch(&team->id, &team->ctx->team_ids, compare_ids))
		return shunt_fail_memory();
	list_append(&team->ctx->teams, &team->entry);
	return 0;
}

static struct shunt_team *find_team(struct shunt *ctx, uint32_t id)
{
	uint32_t **found = tfind(&id, &ctx->team_ids, compare_ids);

	return found ? container_of(*found, struct shunt_team, id) : NULL;
}

/* The world, whose id is 0, is never freed, and messages for it can come before it is made. */
bool shunt_team_is_freed(struct shunt *ctx, uint32_t id)
{
	const struct shunt_team *team;

	if (!id)
		return false;
	team = find_team(ctx, id);
	return !team || team->leaving;
}

static void destroy(struct shunt_team *team, bool quiet)
{
	if (!team)
		return;
	if (team->hooks)
		team->hooks->release(team, quiet);
	if (quiet)
		shunt_heap_free(&team->ctx->shm->heap, team->root, SHUNT_TEAM_ROOT_SIZE);
	list_remove(&team->entry);
	tdelete(&team->id, &team->ctx->team_ids, compare_ids);
	free(team->members);
	free(team->hosts);
	free(team->neighbours);
	free(team);
}

void shunt_teams_close(struct shunt *ctx)
{
	list_for_each(team, &ctx->teams, struct shunt_team, entry)
		destroy(team, false);
}

static int compare_keys(const void *left_record, const void *right_record)
{
	const struct shunt_record *left = left_record, *right = right_record;

	if (left->key != right->key)
		return left->key < right->key ? -1 : 1;
	return left->old_rank < right->old_rank ? -1 : 1;
}

static int build_part(struct shunt_team *team, struct shunt_record *records, int count, int color)
{
	int kept = 0;

	for (int i = 0; i < count; i++) {
		if (records[i].color != color)
			continue;
		if (records[i].flags & SHUNT_RECORD_FAILED)
			return shunt_fail(-ECANCELED, "rank %d could not join the new team",
					  records[i].old_rank);
		records[kept++] = records[i];
	}
	qsort(records, (size_t)kept, sizeof(*records), compare_keys);
	return shunt_team_build(team, records, kept);
}

static int split(struct shunt_circle circle, int color, int key, struct shunt_team **result)
{
	struct shunt_record record = { .color = color, .key = key, .old_rank = circle.team->rank };
	struct shunt_team *team = NULL;
	char cause[SHUNT_ERROR_MAX];
	void *all = NULL;
	int failure =
		color == SHUNT_NO_COLOR ? 0 : shunt_team_new(circle.team->ctx, &record, &team);
	int ret;

	record.flags |= failure ? SHUNT_RECORD_FAILED : 0;
	shunt_save_error(cause);
	circle.team->users++;
	ret = shunt_exchange(circle, &record, sizeof(record), &all);
	circle.team->users--;
	if (failure)
		ret = shunt_fail(failure, "%s", cause);
	else if (!ret && team)
		ret = build_part(team, all, circle.count, color);
	free(all);
	if (ret)
		destroy(team, false);
	else
		*result = team;
	return ret;
}

int shunt_team_split(struct shunt_team *team, int color, int key, struct shunt_team **part)
{
	if (!part)
		return shunt_fail_null("the place for the new team");
	if (color < 0 && color != SHUNT_NO_COLOR)
		return shunt_fail(-EINVAL, "color %d is negative, and not SHUNT_NO_COLOR", color);
	return shunt_team_enter(team, 0, false)
		       ?: shunt_leave(team->ctx, split(shunt_whole_team(team), color, key, part));
}

static int compare_ranks(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

/* Returns the caller's position in the list. */
static int check_list(const struct shunt_team *parent, const int *ranks, int count)
{
	int *sorted, self = -1, ret = 0;

	if (count < 1 || count > parent->size)
		return shunt_fail(-EINVAL, "a count of %d does not fit a parent team of %d", count,
				  parent->size);
	for (int i = 0; i < count && !ret; i++) {
		ret = check_rank(parent, ranks[i]);
		self = ranks[i] == parent->rank ? i : self;
	}
	if (ret)
		return ret;
	if (self < 0)
		return shunt_fail(-EINVAL, "the caller, rank %d, is not in the list", parent->rank);
	sorted = malloc((size_t)count * sizeof(*sorted));
	if (!sorted)
		return shunt_fail_memory();
	qsort(memcpy(sorted, ranks, (size_t)count * sizeof(*sorted)), (size_t)count,
	      sizeof(*sorted), compare_ranks);
	for (int i = 1; i < count && !ret; i++)
		if (sorted[i] == sorted[i - 1])
			ret = shunt_fail(-EINVAL, "rank %d is in the list twice", sorted[i]);
	free(sorted);
	return ret ?: self;
}

int shunt_team_create(struct shunt_team *parent, const int *ranks, int count, uint32_t tag,
		      struct shunt_team **team)
{
	struct shunt_circle circle = { .team = parent, .ranks = ranks, .count = count };

	if (!parent || !ranks || !team)
		return shunt_fail_null(!parent	? "the parent team"
				       : !ranks ? "the list of ranks"
						: "the place for the new team");
	circle.self = check_list(parent, ranks, count);
	if (circle.self < 0)
		return circle.self;
	/* The top bit keeps it apart from exchanges among all the parent's members. */
	circle.tag = (shunt_digest(ranks, (size_t)count * sizeof(*ranks)) ^ tag) | UINT64_C(1)
											   << 63;
	return shunt_enter(parent->ctx)
		       ?: shunt_leave(parent->ctx, split(circle, 0, circle.self, team));
}

static void tell_departure(struct shunt_team *team)
{
	int rank = (team->rank + team->size - (1 << team->round)) % team->size;
	struct shunt_header header = { .type = SHUNT_PACKET_DEPARTURE,
				       .id = team->members[rank].id,
				       .rank = team->round };
	struct shunt_peer *peer = shunt_team_peer(team, rank);

	if (peer)
		shunt_post(peer, header, NULL, 0);
}

/*
 * A freed team lingers until every member has freed it, since they may still read
 * its memory. A dissemination barrier, which packets drive, finds that moment.
 */
static void start_round(struct shunt_team *team)
{
	for (; !team->dead && 1 << team->round < team->size; team->round++) {
		tell_departure(team);
		if (!(team->rounds_heard & 1U << team->round))
			return;
	}
	destroy(team, !team->dead);
}

void shunt_on_departure(struct shunt_peer *peer, const struct shunt_header *header,
			const void *payload)
{
	struct shunt_team *team = find_team(peer->ctx, header->id);

	if (!team || header->rank >= 32 || peer->ctx->closing)
		return;
	team->rounds_heard |= 1U << header->rank;
	if (team->leaving && team->round == header->rank) {
		team->round++;
		start_round(team);
	}
}

int shunt_team_free(struct shunt_team *team)
{
	int ret = shunt_team_enter(team, 0, false);
	struct shunt *ctx;

	if (ret)
		return ret;
	ctx = team->ctx;
	if (team == ctx->world)
		return shunt_leave(
			ctx, shunt_fail(-EINVAL, "the world team lasts until shunt_finalize()"));
	if (team->users)
		return shunt_leave(
			ctx,
			shunt_fail(-EBUSY, "the team has %u unfinished requests, windows or plans",
				   team->users));
	team->leaving = true;
	shunt_match_purge(team);
	start_round(team);
	return shunt_leave(ctx, 0);
}

void shunt_team_notice(struct shunt_team *team, int rank, const void *payload, size_t len)
{
	struct shunt_header header = { .type = SHUNT_PACKET_NOTICE,
				       .len = (uint32_t)len,
				       .id = team->members[rank].id,
				       .rank = (uint32_t)team->rank };
	struct shunt_peer *peer = shunt_team_peer(team, rank);

	if (peer)
		shunt_post(peer, header, payload, 0);
}

void shunt_on_notice(struct shunt_peer *peer, const struct shunt_header *header,
		     const void *payload)
{
	struct shunt_team *team = find_team(peer->ctx, header->id);

	if (!team || header->rank >= (uint32_t)team->size ||
	    team->members[header->rank].rank != peer->rank)
		return;
	if (team->hooks)
		team->hooks->notice(team, (int)header->rank, payload, header->len);
	else if (shunt_team_is_leaving(team) && header->len)
		shunt_team_notice(team, (int)header->rank, NULL, 0);
}
