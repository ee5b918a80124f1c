// SPDX-License-Identifier: MIT
/*
 * Turns a call into passes. Every choice here rests on what all neighbours
 * know alike, so they make the same one.
 */
#include "collectives/node/state.h"

/* Each piece costs a few crossings of a line, but the buffers should fit a core's own cache. */
#define CELL_MIN (2 * KIB)
#define PIECE_MAX (128 * KIB)
/* The longest vector that climbs the tree. */
#define TREE_MAX (2 * KIB)
/* Up to this many bytes of operands, each reader combines them all. */
#define FLAT_MAX (16 * KIB)
/* On shared CPUs a lone reader is better left to it than a second round of turns taken. */
#define CROWDED_FLAT_REDUCE_MAX MIB
/* The cells in a slice: its pieces and those of the result fit the buffers together. */
#define SLICE_CELLS (SHUNT_BUFFERS / 2)

static struct shunt_party run_of(const struct shunt_stage *stage, int first, int end)
{
	return (struct shunt_party){ stage->everyone.members + first, end - first };
}

static struct shunt_party only(const struct shunt_stage *stage, int member)
{
	return run_of(stage, member, member + 1);
}

static size_t cell_len(const struct shunt_stage *stage, bool spread)
{
	size_t len = PIECE_MAX;

	if (spread && stage->size > 2)
		len >>= 32 - __builtin_clz((unsigned int)stage->size - 2);
	len = MAX(MIN(len, SHUNT_CELL_MAX), CELL_MIN);
	return shunt_whole_elements(stage, len);
}

static struct shunt_blocks blocks_of(const struct shunt_stage *stage, size_t len,
				     const size_t *lens, const size_t *offsets)
{
	return lens ? (struct shunt_blocks){ .lens = lens, .offsets = offsets }
		    : shunt_equal_blocks(len, stage->size);
}

/* The blocks of a reduce_scatterv, in bytes. */
static struct shunt_blocks counted_blocks(struct shunt_stage *stage)
{
	size_t at = 0;

	for (int i = 0; i < stage->size; i++) {
		stage->lens[i] = stage->args->dst_lens[i] * stage->reducer->size;
		stage->offsets[i] = at;
		at += stage->lens[i];
	}
	return (struct shunt_blocks){ .total = at, .lens = stage->lens, .offsets = stage->offsets };
}

static void choose_parties(struct shunt_stage *stage, struct shunt_pass *pass)
{
	int root = stage->args->root, me = stage->me;
	bool exclusive = stage->args->kind == SHUNT_EXSCAN;

	pass->readers = pass->writers = stage->everyone;
	if (shunt_stage_is(stage, SHUNT_FROM_ROOT)) {
		pass->writers = only(stage, root);
		pass->readers.count *= me == root;
	} else if (shunt_stage_is(stage, SHUNT_TO_ROOT)) {
		pass->readers = only(stage, root);
		pass->writers.count *= me == root;
	} else if (shunt_stage_is(stage, SHUNT_SCANS)) {
		pass->readers = run_of(stage, me + exclusive, stage->size);
		pass->writers = run_of(stage, 0, me + !exclusive);
	}
}

/*
 * The reader idles during the first piece and the writer during the last, so they
 * are shorter. But a block that shunt_pair_run() takes must be a single piece.
 */
static size_t one_way_piece(const struct shunt_stage *stage)
{
	const struct shunt_pass *pass = &stage->pass;
	const size_t *lens = pass->out.lens ?: pass->in.lens;
	size_t len = lens ? lens[!stage->me] : pass->out.each, piece = SHUNT_DIRECT_MIN;

	while (piece < SHUNT_CELL_MAX && piece * piece / SHUNT_DIRECT_MIN < len)
		piece *= 2;
	return shunt_whole_elements(stage, piece);
}

void shunt_script_flat(struct shunt_stage *stage)
{
	const struct shunt_collective *args = stage->args;
	struct shunt_pass *pass = &stage->pass;
	size_t len = args->count * stage->reducer->size, own;

	choose_parties(stage, pass);
	pass->src = args->kind == SHUNT_BCAST ? args->dst : args->src;
	pass->dst = args->dst;
	pass->spread = shunt_stage_is(stage, SHUNT_SPREAD_KINDS);
	pass->gathered = shunt_stage_is(stage, SHUNT_GATHERED_KINDS);
	pass->private_lens = shunt_stage_is(stage, SHUNT_PRIVATE_LENS);
	pass->intake = shunt_stage_is(stage, SHUNT_SCANS)	 ? SHUNT_TAKE_FOLD
		       : shunt_stage_is(stage, SHUNT_REDUCTIONS) ? SHUNT_TAKE_TREE
								 : SHUNT_TAKE_COPIES;
	if (stage->size == 2 && pass->intake == SHUNT_TAKE_FOLD && pass->writers.count < 2)
		pass->intake = SHUNT_TAKE_COPIES;
	pass->piece = cell_len(stage, pass->spread);
	pass->out = blocks_of(stage, len, args->src_lens, args->src_offsets);
	pass->in = blocks_of(stage, len, args->dst_lens, args->dst_offsets);
	if (args->kind == SHUNT_REDUCE_SCATTERV) {
		pass->out = counted_blocks(stage);
		pass->in = shunt_equal_blocks(stage->lens[stage->me], 1);
	} else if (args->src == args->dst && shunt_stage_is(stage, SHUNT_GATHERS)) {
		pass->src = shunt_in_block(pass, stage->me, &own);
	} else if (args->src == args->dst && shunt_stage_is(stage, SHUNT_KIND_V(SCATTER))) {
		pass->dst = (char *)shunt_out_block(pass, stage->me, &own);
	}
	if (stage->size == 2 && shunt_stage_is(stage, SHUNT_ROOTED | SHUNT_SCANS))
		pass->piece = one_way_piece(stage);
	pass->open = pass->private_lens || shunt_direct_pays(stage);
}

static size_t slice_len(const struct shunt_stage *stage)
{
	size_t unit = shunt_whole_elements(stage, CACHE_LINE);

	return SLICE_CELLS * cell_len(stage, true) / unit * unit;
}

static size_t flat_max(const struct shunt_stage *stage)
{
	return stage->team->crowded && stage->args->kind == SHUNT_REDUCE ? CROWDED_FLAT_REDUCE_MAX
									 : FLAT_MAX;
}

int shunt_script_choose(struct shunt_stage *stage)
{
	size_t len = stage->pass.out.each, scratch = 0;

	stage->method = SHUNT_FLAT;
	if (stage->level_count > 1 && len <= TREE_MAX &&
	    shunt_stage_is(stage,
			   SHUNT_KIND(BARRIER) | SHUNT_KIND(REDUCE) | SHUNT_KIND(ALLREDUCE))) {
		stage->method = SHUNT_TREE;
		stage->pass.open = false;
		scratch = len;
	} else if (stage->size > 2 && len * stage->size > flat_max(stage) &&
		   shunt_stage_is(stage, SHUNT_VECTORS & SHUNT_REDUCTIONS)) {
		stage->method = SHUNT_SLICED;
		scratch = slice_len(stage) * (shunt_stage_is(stage, SHUNT_SCANS) ? stage->size : 1);
	}
	if (shunt_stage_is(stage, SHUNT_REDUCTIONS) &&
	    unlikely(stage->spare_element != stage->reducer->size) && shunt_combine_prepare(stage))
		return -ENOMEM;
	return scratch ? shunt_space_reserve(&stage->scratch, scratch) : 0;
}

/*
 * Below the top, the first of each party combines its operands. At the top all
 * do, or else the root; then each first hands the result down.
 */
static bool tree_pass(struct shunt_stage *stage)
{
	const struct shunt_collective *args = stage->args;
	struct shunt_pass *pass = &stage->pass;
	int top = stage->level_count - 1, step = (int)stage->step;
	bool rooted = args->kind == SHUNT_REDUCE;
	struct shunt_party party, first, nobody = { 0 };

	if (step > (rooted ? top : 2 * top))
		return false;
	party = stage->levels[top - abs(top - step)];
	first = only(stage, party.members[0]);
	pass->src = step > top ? args->dst : step ? stage->scratch.base : args->src;
	pass->dst = step >= top ? args->dst : stage->scratch.base;
	pass->writers = step > top ? first : party;
	pass->readers = step < top ? first : rooted ? only(stage, args->root) : party;
	if (step > top)
		pass->intake = SHUNT_TAKE_COPIES;
	party = pass->writers;
	if (!shunt_party_has(pass->readers, stage->me))
		pass->writers = nobody;
	if (!shunt_party_has(party, stage->me))
		pass->readers = nobody;
	return true;
}

/* Each member combines its slice of everybody's operands into scratch memory. */
static void slice_inward(struct shunt_stage *stage, size_t at, struct shunt_blocks slices)
{
	struct shunt_pass *pass = &stage->pass;

	pass->readers = pass->writers = stage->everyone;
	pass->src = (const char *)stage->args->src + at;
	pass->dst = stage->scratch.base;
	pass->out = slices;
	pass->in = shunt_equal_blocks(shunt_block_len(&slices, stage->me), 1);
	pass->spread = true;
	pass->gathered = false;
	pass->intake = shunt_stage_is(stage, SHUNT_SCANS) ? SHUNT_TAKE_PREFIXES : SHUNT_TAKE_TREE;
}

static void slice_outward(struct shunt_stage *stage, size_t at, struct shunt_blocks slices)
{
	struct shunt_pass *pass = &stage->pass;
	size_t len = shunt_block_len(&slices, stage->me);

	pass->src = stage->scratch.base;
	pass->dst = (char *)((uintptr_t)stage->args->dst + at);
	pass->out = shunt_equal_blocks(len, stage->size);
	pass->in = slices;
	pass->spread = shunt_stage_is(stage, SHUNT_SCANS);
	pass->gathered = true;
	pass->intake = SHUNT_TAKE_COPIES;
	if (stage->args->kind == SHUNT_REDUCE)
		choose_parties(stage, pass);
	if (stage->args->kind != SHUNT_EXSCAN)
		return;
	/* Each gets the prefix before its own. */
	for (int i = 0; i < stage->size; i++) {
		stage->lens[i] = i ? len : 0;
		stage->offsets[i] = i ? (i - 1) * len : 0;
	}
	pass->out = blocks_of(stage, 0, stage->lens, stage->offsets);
	pass->writers.count *= stage->me > 0;
}

static bool sliced_pass(struct shunt_stage *stage)
{
	size_t len = stage->args->count * stage->reducer->size;
	size_t segment = slice_len(stage) * stage->size, at = stage->step / 2 * segment;

	if (at >= len)
		return false;
	stage->pass.open &= !stage->step;
	(stage->step % 2 ? slice_outward
			 : slice_inward)(stage, at, shunt_slices(stage, MIN(segment, len - at)));
	stage->pass.piece = cell_len(stage, stage->pass.spread);
	return true;
}

bool shunt_script_pass(struct shunt_stage *stage)
{
	if (likely(stage->method == SHUNT_FLAT))
		return !stage->step;
	return stage->method == SHUNT_TREE ? tree_pass(stage) : sliced_pass(stage);
}
