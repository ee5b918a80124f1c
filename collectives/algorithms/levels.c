// SPDX-License-Identifier: MIT
/*
 * Collectives in one level or in two. Between hosts, blocks lie host by host, so
 * that a host's blocks travel as one message whatever the placement of ranks.
 */
#include "collectives/algorithms/levels.h"

/* Of a hop within a host, as a share of one between hosts. */
#define LOCAL_HOP 0.125

struct levels {
	struct shunt_builder *builder;
	const struct shunt_layout *layout;
	const struct shunt_part *part;
	struct shunt_group host;
	struct shunt_group leaders;
	/* Among the members of this host. */
	int leader;
	bool leading;
	/* Among the hosts, or -1. */
	int root;
};

static struct shunt_group make_group(const struct shunt_builder *builder, const char *name,
				     int size, int me, const struct shunt_costs *costs)
{
	double cpus = builder->setting.layout->size / builder->setting.model->crowding;

	return (struct shunt_group){ name,
				     size,
				     me,
				     .stand_in = -1,
				     .costs = costs,
				     .hosts = size,
				     .remote = 1,
				     .cpus = MAX(MIN(cpus, size), 1),
				     .hops = size - 1 };
}

/* The buffer with the user's blocks if they are adjacent in `order`; otherwise scratch memory. */
static shunt_at arranged(struct shunt_builder *builder, shunt_at user,
			 const struct shunt_blocks *blocks, const int *order)
{
	size_t at = 0;

	for (int i = 0; i < builder->setting.layout->size; i++) {
		int rank = order ? order[i] : i;

		if (shunt_block_len(blocks, rank) && shunt_block_at(blocks, rank) != at)
			return shunt_scratch(builder, blocks->total);
		at += shunt_block_len(blocks, rank);
	}
	return user;
}

/* Copies the user's blocks to `packed`, or back. */
static void rearrange(struct shunt_builder *builder, shunt_at packed, shunt_at user,
		      const struct shunt_blocks *blocks, const int *order, bool back)
{
	if (packed == user)
		return;
	shunt_step_wait(builder);
	for (int i = 0; i < builder->setting.layout->size; i++) {
		int rank = order ? order[i] : i;
		shunt_at block = user + shunt_block_at(blocks, rank);
		size_t len = shunt_block_len(blocks, rank);

		shunt_step_copy(builder, back ? block : packed, back ? packed : block, len);
		packed += len;
	}
}

void shunt_one_level(struct shunt_builder *builder, const struct shunt_part *part)
{
	const struct shunt_setting *setting = &builder->setting;
	const struct shunt_layout *layout = setting->layout;
	struct shunt_group team =
		make_group(builder, "among all ranks", layout->size, setting->rank,
			   layout->hosts > 1 ? &setting->model->network : &setting->model->local);
	struct shunt_part packed = *part;

	if (layout->hosts > 1) {
		team.hosts = layout->hosts;
		team.remote =
			(layout->size - (double)layout->size / layout->hosts) / (layout->size - 1);
		team.hops = layout->crossings + (team.hops - layout->crossings) * LOCAL_HOP;
	}
	if (part->kind != SHUNT_ALLGATHER) {
		shunt_phase(builder, &team, part);
		return;
	}
	packed.dst = arranged(builder, part->dst, &part->blocks, NULL);
	packed.blocks = shunt_regroup(builder, &part->blocks, NULL, NULL, layout->size);
	shunt_phase(builder, &team, &packed);
	rearrange(builder, packed.dst, part->dst, &part->blocks, NULL, true);
}

static void on_host(const struct levels *levels, enum shunt_kind kind, shunt_at src, shunt_at dst,
		    size_t len, struct shunt_blocks blocks)
{
	struct shunt_part part = { kind, levels->leader, src, dst, len, .blocks = blocks };

	shunt_phase(levels->builder, &levels->host, &part);
}

static void vector_on_host(const struct levels *levels, enum shunt_kind kind, shunt_at src,
			   shunt_at dst, size_t len)
{
	on_host(levels, kind, src, dst, len, (struct shunt_blocks){ 0 });
}

/* A gather or scatter of this host's blocks, which lie in a row at the leader. */
static void blocks_on_host(const struct levels *levels, enum shunt_kind kind, shunt_at src,
			   shunt_at dst)
{
	on_host(levels, kind, src, dst, 0,
		shunt_regroup(levels->builder, &levels->part->blocks, levels->host.ranks, NULL,
			      levels->host.size));
}

static void between_hosts(const struct levels *levels, shunt_at src, shunt_at dst,
			  struct shunt_blocks blocks)
{
	struct shunt_part part = { levels->part->kind, levels->root, src,   dst,
				   levels->part->len,  blocks,	     blocks };

	if (part.kind == SHUNT_ALLTOALL && blocks.lens)
		part.kind = SHUNT_ALLTOALLV;
	if (levels->leading)
		shunt_phase(levels->builder, &levels->leaders, &part);
}

static struct shunt_blocks by_host(const struct levels *levels, const struct shunt_blocks *blocks)
{
	const struct shunt_layout *layout = levels->layout;

	return shunt_regroup(levels->builder, blocks, layout->order, layout->first, layout->hosts);
}

/* Scratch memory that only a leader has. */
static shunt_at leader_scratch(const struct levels *levels, size_t len)
{
	return shunt_scratch(levels->builder, levels->leading ? len : 0);
}

/* The stage is made to wait by a byte from each member, and one for each. */
static void barrier(const struct levels *levels)
{
	shunt_at bytes = shunt_scratch(levels->builder, levels->host.size);

	on_host(levels, SHUNT_GATHER, bytes + levels->host.me, bytes, 0,
		shunt_equal_blocks(1, levels->host.size));
	between_hosts(levels, bytes, bytes, levels->part->blocks);
	vector_on_host(levels, SHUNT_BCAST, bytes, bytes, 1);
	shunt_step_wait(levels->builder);
}

static void vector(const struct levels *levels)
{
	const struct shunt_part *part = levels->part;
	shunt_at sum = part->dst;

	if (part->kind == SHUNT_REDUCE && levels->leaders.me != levels->root)
		sum = leader_scratch(levels, part->len);
	if (part->kind != SHUNT_BCAST)
		vector_on_host(levels, SHUNT_REDUCE, part->src, sum, part->len);
	between_hosts(levels, sum, sum, part->blocks);
	if (part->kind != SHUNT_REDUCE)
		vector_on_host(levels, SHUNT_BCAST, sum, sum, part->len);
}

/* Where block 0 would be: with `user`'s blocks arranged, or with just this host's in scratch. */
static shunt_at base_of(const struct levels *levels, const struct shunt_blocks *hosts,
			shunt_at user, bool whole)
{
	if (whole)
		return arranged(levels->builder, user, &levels->part->blocks,
				levels->layout->order);
	return leader_scratch(levels, shunt_block_len(hosts, levels->leaders.me)) -
	       shunt_block_at(hosts, levels->leaders.me);
}

static void gather(const struct levels *levels)
{
	const struct shunt_part *part = levels->part;
	struct shunt_blocks hosts = by_host(levels, &part->blocks);
	bool whole = part->root < 0 || part->root == levels->builder->setting.rank;
	shunt_at all = base_of(levels, &hosts, part->dst, whole);
	shunt_at ours = all + shunt_block_at(&hosts, levels->leaders.me);

	blocks_on_host(levels, SHUNT_GATHER, part->src, ours);
	between_hosts(levels, ours, all, hosts);
	if (part->root < 0)
		vector_on_host(levels, SHUNT_BCAST, all, all, hosts.total);
	if (whole)
		rearrange(levels->builder, all, part->dst, &part->blocks, levels->layout->order,
			  true);
}

static void scatter(const struct levels *levels)
{
	const struct shunt_part *part = levels->part;
	struct shunt_blocks hosts = by_host(levels, &part->blocks);
	bool whole = part->root == levels->builder->setting.rank;
	shunt_at all = base_of(levels, &hosts, part->src, whole);
	shunt_at ours = all + shunt_block_at(&hosts, levels->leaders.me);

	if (whole)
		rearrange(levels->builder, all, part->src, &part->blocks, levels->layout->order,
			  false);
	between_hosts(levels, all, ours, hosts);
	blocks_on_host(levels, SHUNT_SCATTER, ours, part->dst);
}

static void reduce_scatter(const struct levels *levels)
{
	const struct shunt_part *part = levels->part;
	struct shunt_blocks hosts = by_host(levels, &part->blocks);
	shunt_at sum = leader_scratch(levels, hosts.total), all = sum;
	shunt_at ours = leader_scratch(levels, shunt_block_len(&hosts, levels->leaders.me));

	vector_on_host(levels, SHUNT_REDUCE, part->src, sum, hosts.total);
	if (levels->leading)
		all = base_of(levels, &hosts, sum, true);
	rearrange(levels->builder, all, sum, &part->blocks, levels->layout->order, false);
	between_hosts(levels, all, ours, hosts);
	blocks_on_host(levels, SHUNT_SCATTER, ours, part->dst);
}

/*
 * The leader gathers a row from each member and cuts out the columns for each
 * host. What arrives has a row from each rank, and a column for each member.
 */
static void alltoall(const struct levels *levels)
{
	struct shunt_builder *builder = levels->builder;
	const struct shunt_part *part = levels->part;
	const int *order = levels->layout->order;
	size_t each = part->blocks.each, row = part->blocks.total, members = levels->host.size;
	struct shunt_blocks rows = shunt_equal_blocks(row, levels->host.size);
	struct shunt_blocks columns = shunt_equal_blocks(each * members, levels->layout->size);
	struct shunt_blocks hosts = by_host(levels, &columns);
	shunt_at src = arranged(builder, part->src, &part->blocks, order);
	shunt_at dst = src == part->src ? part->dst : src;
	shunt_at in = leader_scratch(levels, rows.total), out = leader_scratch(levels, rows.total);

	rearrange(builder, src, part->src, &part->blocks, order, false);
	on_host(levels, SHUNT_GATHER, src, in, 0, rows);
	for (int host = 0; levels->leading && host < levels->leaders.size; host++) {
		size_t len = shunt_block_len(&hosts, host) / members,
		       at = shunt_block_at(&hosts, host);

		shunt_step_copy_strided(builder, out + at, (ptrdiff_t)len, in + at / members,
					(ptrdiff_t)row, len, members);
	}
	between_hosts(levels, out, in, hosts);
	for (size_t member = 0; levels->leading && member < members; member++)
		shunt_step_copy_strided(builder, out + member * row, (ptrdiff_t)each,
					in + member * each, (ptrdiff_t)columns.each, each,
					levels->layout->size);
	builder->cost +=
		shunt_copy_cost((double)members * levels->layout->size, 2.0 * (double)rows.total);
	on_host(levels, SHUNT_SCATTER, out, dst, 0, rows);
	rearrange(builder, dst, part->dst, &part->blocks, order, true);
}

static int index_in(const struct shunt_group *group, int rank)
{
	int index = 0;

	while (group->ranks[index] != rank)
		index++;
	return index;
}

void shunt_two_levels(struct shunt_builder *builder, const struct shunt_part *part)
{
	static void (*const by_kind[SHUNT_EXSCAN])(const struct levels *levels) = {
		[SHUNT_BARRIER] = barrier,
		[SHUNT_BCAST] = vector,
		[SHUNT_GATHER] = gather,
		[SHUNT_SCATTER] = scatter,
		[SHUNT_ALLGATHER] = gather,
		[SHUNT_ALLTOALL] = alltoall,
		[SHUNT_REDUCE] = vector,
		[SHUNT_ALLREDUCE] = vector,
		[SHUNT_REDUCE_SCATTER] = reduce_scatter,
	};
	const struct shunt_setting *setting = &builder->setting;
	const struct shunt_layout *layout = setting->layout;
	int host = layout->host_of[setting->rank];
	struct levels levels = {
		builder,
		layout,
		part,
		make_group(builder, "on each host", shunt_host_size(layout, host), 0,
			   &setting->model->local),
		make_group(builder, "between hosts", layout->hosts, host, &setting->model->network),
		.root = part->root < 0 ? -1 : layout->host_of[part->root],
	};

	levels.host.ranks = layout->order + layout->first[host];
	levels.host.me = index_in(&levels.host, setting->rank);
	levels.host.staged = setting->staged;
	/* The root leads its own host. */
	levels.leaders.ranks = layout->leaders;
	levels.leaders.stand_in = levels.root;
	levels.leaders.stand_in_rank = part->root;
	levels.leader =
		index_in(&levels.host, host == levels.root ? part->root : layout->leaders[host]);
	levels.leading = levels.leader == levels.host.me;
	by_kind[part->kind](&levels);
}
