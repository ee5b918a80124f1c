// SPDX-License-Identifier: MIT
/* Builds a team out of its members' records: who is in it, and who shares a host. */
#include "core/layout.h"

#include "core/rails.h"

/* Some rank of every host has the next rank on another, and start-up connects those two anyway. */
static struct shunt_network sample_network(struct shunt *ctx)
{
	struct shunt_peer *next = shunt_peer_find(ctx, (ctx->host.rank + 1) % ctx->host.size);
	struct shunt_network network = { 0 };
	uint64_t rates = 0;

	if (next && !shunt_strands_make(next) && next->strands->rail->index) {
		for_each_strand_in(strand, next, next->planned) {
			network.latency_ns = MAX(network.latency_ns, strand->rail->latency_ns);
			rates += strand->nominal / 1000;
			network.ports++;
		}
	}
	if (network.ports)
		network.bytes_per_us = (uint32_t)(rates / network.ports);
	else if (ctx->rail_count > 1)
		network = (struct shunt_network){ ctx->rails[1]->latency_ns,
						  ctx->rails[1]->bytes_per_us, 0 };
	return network;
}

static void take_slower(struct shunt_network *network, const struct shunt_network *other)
{
	if (!network->ports && (other->ports || other->latency_ns > network->latency_ns)) {
		*network = *other;
	} else if (other->ports) {
		network->latency_ns = MAX(network->latency_ns, other->latency_ns);
		network->bytes_per_us = MIN(network->bytes_per_us, other->bytes_per_us);
		network->ports = MIN(network->ports, other->ports);
	}
}

int shunt_team_new(struct shunt *ctx, struct shunt_record *record, struct shunt_team **result)
{
	struct shunt_team *team;
	int ret;

	if (ctx->next_team_id == SHUNT_TEAM_IDS)
		return shunt_fail(-ENOSPC, "a context can make at most %u teams in its life",
				  SHUNT_TEAM_IDS);
	team = calloc(1, sizeof(*team));
	if (!team)
		return shunt_fail_memory();
	ret = shunt_heap_zalloc(&ctx->shm->heap, SHUNT_TEAM_ROOT_SIZE, &team->root);
	team->ctx = ctx;
	ret = ret ?: shunt_team_enrol(team);
	if (ret) {
		free(team);
		return ret;
	}
	record->root = shunt_heap_offset(&ctx->shm->heap, team->root, 1);
	record->place = ctx->place;
	record->member = (struct shunt_member){ ctx->host.rank, team->id };
	record->flags = (ctx->crowded ? SHUNT_RECORD_CROWDED : 0) |
			(shunt_rails_have(ctx, SHUNT_TRANSPORT_SHM) ? SHUNT_RECORD_SHM : 0) |
			(shunt_rails_have(ctx, SHUNT_TRANSPORT_VERBS) ? SHUNT_RECORD_RDMA : 0);
	record->network = ctx->world ? ctx->world->network : sample_network(ctx);
	*result = team;
	return 0;
}

static bool share_memory(const struct shunt_record *left, const struct shunt_record *right)
{
	return left == right || (left->flags & right->flags & SHUNT_RECORD_SHM &&
				 left->place.host == right->place.host);
}

static int compare_hosts(const void *left_rank, const void *right_rank, void *all)
{
	const struct shunt_record *left = (struct shunt_record *)all + *(const int *)left_rank;
	const struct shunt_record *right = (struct shunt_record *)all + *(const int *)right_rank;

	if (left->place.host != right->place.host)
		return left->place.host < right->place.host ? -1 : 1;
	if ((left->flags ^ right->flags) & SHUNT_RECORD_SHM)
		return left->flags & SHUNT_RECORD_SHM ? -1 : 1;
	return left < right ? -1 : 1;
}

static int number_hosts(struct shunt_team *team, struct shunt_record *records)
{
	int *order = calloc((size_t)team->size, sizeof(*order));
	int first = 0;

	if (!order)
		return shunt_fail_memory();
	for (int rank = 0; rank < team->size; rank++)
		order[rank] = rank;
	qsort_r(order, (size_t)team->size, sizeof(*order), compare_hosts, records);
	/* Each rank is first given its host's lowest rank, which is then numbered before it. */
	for (int i = 0; i < team->size; i++) {
		if (!i || !share_memory(&records[order[i]], &records[first]))
			first = order[i];
		team->hosts[order[i]] = first;
	}
	for (int rank = 0; rank < team->size; rank++)
		team->hosts[rank] = team->hosts[rank] == rank ? team->host_count++
							      : team->hosts[team->hosts[rank]];
	free(order);
	return 0;
}

static int list_neighbours(struct shunt_team *team, const struct shunt_record *records)
{
	size_t count = 1;

	for (int rank = 0; rank < team->size; rank++)
		count += rank != team->rank && team->hosts[rank] == team->hosts[team->rank];
	team->neighbours = calloc(count, sizeof(*team->neighbours));
	if (!team->neighbours)
		return shunt_fail_memory();
	for (int rank = 0; rank < team->size; rank++) {
		if (rank == team->rank)
			team->neighbour_index = team->neighbour_count;
		if (team->hosts[rank] == team->hosts[team->rank])
			team->neighbours[team->neighbour_count++] =
				(struct shunt_neighbour){ rank, records[rank].root,
							  records[rank].place };
	}
	return 0;
}

int shunt_team_build(struct shunt_team *team, struct shunt_record *records, int count)
{
	struct shunt *ctx = team->ctx;

	free(team->members);
	team->size = 0;
	team->members = calloc((size_t)count, sizeof(*team->members));
	team->hosts = calloc((size_t)count, sizeof(*team->hosts));
	if (!team->members || !team->hosts)
		return shunt_fail_memory();
	for (int rank = 0; rank < count; rank++) {
		const struct shunt_record *record = &records[rank];

		if (record->member.rank < 0 || record->member.rank >= ctx->host.size)
			return shunt_fail(-EPROTO, "a member of the team sent a malformed record");
		if (record->member.rank == ctx->host.rank)
			team->rank = rank;
		team->members[rank] = record->member;
		team->crowded |= !!(record->flags & SHUNT_RECORD_CROWDED);
		take_slower(&team->network, &record->network);
	}
	team->size = count;
	shunt_team_sweep(team);
	return number_hosts(team, records) ?: list_neighbours(team, records);
}

static int compare_bindings(const void *left_record, const void *right_record)
{
	const struct shunt_place *left = &((const struct shunt_record *)left_record)->place;
	const struct shunt_place *right = &((const struct shunt_record *)right_record)->place;

	if (left->machine != right->machine)
		return left->machine < right->machine ? -1 : 1;
	return left->first_cpu - right->first_cpu;
}

/* Finds the ranks that outnumber the CPUs to which they are bound. Reorders the records. */
static void find_crowds(struct shunt *ctx, struct shunt_record *records, int count)
{
	qsort(records, (size_t)count, sizeof(*records), compare_bindings);
	for (int first = 0, end = 0; first < count; first = end) {
		while (end < count && !compare_bindings(&records[first], &records[end]))
			end++;
		for (int i = first; i < end; i++) {
			bool crowded = end - first > records[i].place.cpus;

			ctx->world->crowded |= crowded;
			if (records[i].member.rank != ctx->host.rank)
				continue;
			ctx->crowded = crowded;
			ctx->crowding =
				(uint32_t)howmany(end - first, MAX(records[i].place.cpus, 1));
		}
	}
}

static int check_agreement(struct shunt *ctx, const struct shunt_record *records)
{
	char text[SHUNT_ERROR_MAX / 2];

	for (int rank = 0; rank < ctx->host.size; rank++) {
		if (records[rank].agreed == records[ctx->host.rank].agreed)
			continue;
		shunt_settings_agreed(&ctx->settings, text, sizeof(text));
		return shunt_fail(
			-EINVAL,
			"rank %d differs from this rank in settings that all must share; here: %s",
			rank, text);
	}
	return 0;
}

/* A job in which only some hosts have RDMA runs, unless told not to, and says so once. */
static int check_fallback(struct shunt *ctx, const struct shunt_record *records)
{
	const struct shunt_peer *peer;
	int with = -1, without = -1;

	for (int rank = ctx->host.size - 1; rank >= 0; rank--)
		*(records[rank].flags & SHUNT_RECORD_RDMA ? &with : &without) = rank;
	if (with < 0 || without < 0 || ctx->world->host_count == 1)
		return 0;
	peer = shunt_peer_find(ctx, without);
	if (!peer)
		return -EIO;
	if (ctx->settings.strict)
		return shunt_fail(
			-ENODEV,
			"rank %d on %s has no usable RDMA device, and the setting strict forbids falling back to tcp",
			without, peer->host_name);
	if (ctx->host.rank == 0)
		shunt_warn("rank %d on %s has no usable RDMA device; falling back to tcp for it",
			   without, peer->host_name);
	return 0;
}

/* Every rank's first team has id 0, so the world can carry the exchange that completes it. */
static int gather_world(struct shunt *ctx, struct shunt_record *record, void **all)
{
	struct shunt_team *world = ctx->world;

	world->members = calloc((size_t)ctx->host.size, sizeof(*world->members));
	if (!world->members)
		return shunt_fail_memory();
	world->rank = ctx->host.rank;
	world->size = ctx->host.size;
	for (int rank = 0; rank < world->size; rank++)
		world->members[rank].rank = rank;
	/* Until we know better. */
	ctx->crowded = true;
	record->agreed = shunt_settings_digest(&ctx->settings);
	return shunt_exchange(shunt_whole_team(world), record, sizeof(*record), all);
}

int shunt_world_open(struct shunt *ctx)
{
	struct shunt_record record = { 0 };
	void *all = NULL;
	int ret = shunt_team_new(ctx, &record, &ctx->world) ?: gather_world(ctx, &record, &all);

	if (ret)
		return ret;
	ret = shunt_team_build(ctx->world, all, ctx->host.size) ?:
		      check_agreement(ctx, all) ?:
						  check_fallback(ctx, all);
	find_crowds(ctx, all, ctx->host.size);
	free(all);
	return ret;
}
