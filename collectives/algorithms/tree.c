// SPDX-License-Identifier: MIT
/*
 * K-nomial trees. A branch is an aligned range of radix^level positions, held by
 * the root if it lies there and otherwise by its first member. So a branch's
 * blocks are adjacent in the root's buffer whichever member is root, and a
 * reduction's operands meet in the fixed order.
 */
#include "collectives/algorithms/algorithms.h"
#include "collectives/reduce.h"

struct branch {
	int holder;
	int first;
	int end;
};

struct tree {
	const struct shunt_phase *phase;
	int root;
	/* Whether each slot of the order of operands has two positions, filled or not. */
	bool slotted;
	/* The widest branch that this member holds, and its span in positions. */
	struct branch mine;
	long reach;
};

static int member_at(const struct tree *tree, long position)
{
	int size = tree->phase->group->size;

	if (!tree->slotted)
		return (int)MIN(position, size);
	if (position / 2 >= shunt_order_slots(size))
		return size;
	return shunt_order_first(size, (int)position / 2) + (int)position % 2;
}

static struct branch branch_of(const struct tree *tree, int member, long span)
{
	long position = member;
	struct branch branch;

	if (tree->slotted) {
		int slot = shunt_order_slot(tree->phase->group->size, member);

		position = 2L * slot + member - member_at(tree, 2L * slot);
	}
	position -= position % span;
	branch.first = member_at(tree, position);
	branch.end = member_at(tree, position + span);
	branch.holder =
		tree->root >= branch.first && tree->root < branch.end ? tree->root : branch.first;
	return branch;
}

/* The branch that joins this member's of `span` with its siblings. */
static struct branch family_of(const struct tree *tree, long span)
{
	return branch_of(tree, tree->phase->group->me, span * tree->phase->radix);
}

/* The branches of `span` that make up `family`, this member's own among them. */
#define for_each_branch(child, tree, family, span)                        \
	for (struct branch child = branch_of(tree, (family).first, span); \
	     (child).first < (family).end; (child) = next_branch(tree, &(child), span))

static struct branch next_branch(const struct tree *tree, const struct branch *branch, long span)
{
	if (branch->end == tree->phase->group->size)
		return (struct branch){ .first = branch->end };
	return branch_of(tree, branch->end, span);
}

static struct tree plant(const struct shunt_phase *phase, bool reducing)
{
	const struct shunt_group *group = phase->group;
	struct tree tree = { phase, MAX(phase->part.root, 0), reducing && !powerof2(group->size),
			     .mine = { group->me, group->me, group->me + 1 }, .reach = 1 };

	while (tree.mine.end - tree.mine.first < group->size &&
	       family_of(&tree, tree.reach).holder == group->me) {
		tree.mine = family_of(&tree, tree.reach);
		tree.reach *= phase->radix;
	}
	return tree;
}

/*
 * Sends a branch's blocks to `member`, or receives them. Without `blocks`, every
 * branch takes the whole `len`.
 */
static void carry(const struct tree *tree, typeof(shunt_step_send) *step, int member,
		  const struct branch *branch, shunt_at base, const struct shunt_blocks *blocks,
		  size_t len)
{
	if (blocks) {
		base += shunt_block_at(blocks, branch->first);
		len = shunt_run_len(blocks, branch->first, branch->end);
	}
	step(tree->phase->builder, tree->phase->group, member, base, len);
}

/* Leaves the sends running. The widest branches go first, since they have furthest to go. */
static void descend(const struct tree *tree, shunt_at base, const struct shunt_blocks *blocks,
		    size_t len)
{
	int me = tree->phase->group->me;

	if (me != tree->root) {
		carry(tree, shunt_step_recv, family_of(tree, tree->reach).holder, &tree->mine, base,
		      blocks, len);
		shunt_step_wait(tree->phase->builder);
	}
	for (long span = tree->reach / tree->phase->radix; span; span /= tree->phase->radix) {
		struct branch family = family_of(tree, span);

		for_each_branch(child, tree, family, span) if (child.holder != me)
			carry(tree, shunt_step_send, child.holder, &child, base, blocks, len);
	}
}

static void ascend(const struct tree *tree, shunt_at base)
{
	const struct shunt_phase *phase = tree->phase;
	const struct shunt_blocks *blocks = &phase->part.blocks;
	int me = phase->group->me;

	for (long span = 1; span < tree->reach; span *= phase->radix) {
		struct branch family = family_of(tree, span);

		for_each_branch(child, tree, family, span) if (child.holder != me)
			carry(tree, shunt_step_recv, child.holder, &child, base, blocks, 0);
	}
	shunt_step_copy(phase->builder, base + shunt_block_at(blocks, me), phase->part.src,
			shunt_block_len(blocks, me));
	shunt_step_wait(phase->builder);
	if (me != tree->root)
		carry(tree, shunt_step_send, family_of(tree, tree->reach).holder, &tree->mine, base,
		      blocks, 0);
	shunt_step_wait(phase->builder);
}

/*
 * Where block 0 would be, so that this member's branch falls in the root's buffer
 * `all`, in a leaf's `own` block, or in scratch memory.
 */
static shunt_at branch_base(const struct tree *tree, shunt_at all, shunt_at own)
{
	const struct shunt_blocks *blocks = &tree->phase->part.blocks;
	const struct branch *mine = &tree->mine;

	if (mine->holder == tree->root)
		return all;
	if (mine->end - mine->first > 1)
		own = shunt_scratch(tree->phase->builder,
				    shunt_run_len(blocks, mine->first, mine->end));
	return own - shunt_block_at(blocks, mine->first);
}

void shunt_tree_bcast(const struct shunt_phase *phase)
{
	struct tree tree = plant(phase, false);

	descend(&tree, phase->part.dst, NULL, phase->part.len);
}

void shunt_tree_scatter(const struct shunt_phase *phase)
{
	const struct shunt_part *part = &phase->part;
	struct tree tree = plant(phase, false);
	shunt_at base = branch_base(&tree, part->src, part->dst);
	int me = phase->group->me;

	descend(&tree, base, &part->blocks, 0);
	shunt_step_copy(phase->builder, part->dst, base + shunt_block_at(&part->blocks, me),
			shunt_block_len(&part->blocks, me));
	shunt_step_wait(phase->builder);
}

void shunt_tree_gather(const struct shunt_phase *phase)
{
	struct tree tree = plant(phase, false);

	ascend(&tree, branch_base(&tree, phase->part.dst, phase->part.src));
}

void shunt_tree_allgather(const struct shunt_phase *phase)
{
	struct tree tree = plant(phase, false);

	ascend(&tree, phase->part.dst);
	descend(&tree, phase->part.dst, NULL, phase->part.blocks.total);
	shunt_step_wait(phase->builder);
}

/* Combines at `to` the operands of one family, of which this member's is at `from`. */
static bool reduce_family(const struct tree *tree, long span, shunt_at to, shunt_at from,
			  size_t len)
{
	const struct shunt_phase *phase = tree->phase;
	struct branch family = family_of(tree, span);
	int operands = 0, own = 0;
	struct shunt_step step;

	for_each_branch(child, tree, family, span)
	{
		own += child.end <= phase->group->me;
		operands++;
	}
	if (operands == 1)
		return false;
	step = shunt_combine_begin(phase->builder, to, from, len, operands, own);
	operands = 0;
	for_each_branch(child, tree, family, span)
	{
		if (operands != own)
			shunt_step_recv(phase->builder, phase->group, child.holder,
					shunt_operand_at(&step, operands), len);
		operands++;
	}
	shunt_combine_end(phase->builder, &step);
	return true;
}

/* A member that holds more than itself works at `to`, where the root gets the result. */
static void reduce_up(const struct tree *tree, shunt_at to, size_t len)
{
	const struct shunt_phase *phase = tree->phase;
	shunt_at from = phase->part.src;

	for (long span = 1; span < tree->reach; span *= phase->radix)
		if (reduce_family(tree, span, to, from, len))
			from = to;
	if (phase->group->me != tree->root)
		shunt_step_send(phase->builder, phase->group, family_of(tree, tree->reach).holder,
				from, len);
	shunt_step_wait(phase->builder);
}

static shunt_at workspace(const struct tree *tree, size_t len)
{
	return shunt_scratch(tree->phase->builder, tree->mine.end - tree->mine.first > 1 ? len : 0);
}

void shunt_tree_reduce(const struct shunt_phase *phase)
{
	struct tree tree = plant(phase, true);
	size_t len = phase->part.len;

	reduce_up(&tree, phase->group->me == tree.root ? phase->part.dst : workspace(&tree, len),
		  len);
}

void shunt_tree_allreduce(const struct shunt_phase *phase)
{
	struct tree tree = plant(phase, true);

	reduce_up(&tree, phase->part.dst, phase->part.len);
	descend(&tree, phase->part.dst, NULL, phase->part.len);
	shunt_step_wait(phase->builder);
}

void shunt_tree_reduce_scatter(const struct shunt_phase *phase)
{
	struct tree tree = plant(phase, true);
	struct shunt_phase scatter = *phase;

	scatter.part.src = workspace(&tree, phase->part.blocks.total);
	reduce_up(&tree, scatter.part.src, phase->part.blocks.total);
	shunt_tree_scatter(&scatter);
}

static struct shunt_phase as_allgather(const struct shunt_phase *bcast)
{
	struct shunt_phase phase = *bcast;

	phase.part.kind = SHUNT_ALLGATHER;
	phase.part.blocks = shunt_divide(phase.builder, phase.part.len, phase.group->size);
	return phase;
}

void shunt_scatter_allgather(const struct shunt_phase *phase)
{
	struct shunt_phase allgather = as_allgather(phase);
	struct shunt_part *part = &allgather.part;
	struct tree tree = plant(phase, false);

	descend(&tree, part->dst, &part->blocks, 0);
	shunt_step_wait(phase->builder);
	part->src = part->dst + shunt_block_at(&part->blocks, phase->group->me);
	shunt_bruck_allgather(&allgather);
}

/* One pass, in which each member adds `each` bytes to its branch's `len`. */
static double pass_cost(const struct shunt_phase *phase, double len, double each)
{
	long size = phase->group->size;
	double cost = 0;

	for (long span = 1; span < size; span *= phase->radix) {
		long messages = howmany(size, span) - howmany(size, span * phase->radix);

		cost += shunt_round_cost(phase->group, shunt_fan(phase, span) - 1, (double)messages,
					 len + each * (double)span);
	}
	return cost;
}

double shunt_tree_cost(const struct shunt_phase *phase)
{
	double total = (double)phase->part.blocks.total;
	double blocks = pass_cost(phase, 0, total / phase->group->size);

	switch (phase->part.kind) {
	case SHUNT_BCAST:
	case SHUNT_REDUCE:
		return pass_cost(phase, (double)phase->part.len, 0);
	case SHUNT_ALLREDUCE:
		return 2 * pass_cost(phase, (double)phase->part.len, 0);
	case SHUNT_BARRIER:
	case SHUNT_ALLGATHER:
	case SHUNT_REDUCE_SCATTER:
		return blocks + pass_cost(phase, total, 0);
	default:
		return blocks;
	}
}

double shunt_scatter_allgather_cost(const struct shunt_phase *phase)
{
	struct shunt_phase allgather = as_allgather(phase);

	return pass_cost(phase, 0, (double)allgather.part.blocks.each) +
	       shunt_bruck_allgather_cost(&allgather);
}
