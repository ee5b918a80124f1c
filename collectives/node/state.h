/* SPDX-License-Identifier: MIT */
/* A stage's private state, and what its files offer each other. */
#ifndef SHUNT_COLLECTIVES_NODE_STATE_H
#define SHUNT_COLLECTIVES_NODE_STATE_H

#include "collectives/generate.h"
#include "collectives/node/board.h"
#include "collectives/node/stage.h"

/* Kinds with a block for each member in `src`, and in `dst`. */
#define SHUNT_SPREAD_KINDS \
	(SHUNT_KIND_V(SCATTER) | SHUNT_KIND_V(ALLTOALL) | SHUNT_KIND_V(REDUCE_SCATTER))
#define SHUNT_GATHERED_KINDS (SHUNT_GATHERS | SHUNT_KIND_V(ALLTOALL))
#define SHUNT_TO_ROOT (SHUNT_ROOTED & ~SHUNT_FROM_ROOT)

/* For shorter blocks, going straight between callers' buffers is not worth a second meeting. */
#define SHUNT_DIRECT_MIN (8 * KIB)

/*
 * On AMD's cores a string copy to just above its source's place in a page gives up
 * whole-line stores, which makes it several times slower into a far core's lines.
 * Callers' buffers mostly start near a page's start, so ours start this far in.
 */
#define SHUNT_SKEW (SHUNT_HEAP_PAGE / 2)

/* Each level of the tree at least halves the members. */
#define SHUNT_LEVELS_MAX 20

/* Positions among the neighbours, rising. */
struct shunt_party {
	const int *members;
	int count;
};

/* What a reader makes of the writers' blocks. */
enum shunt_intake {
	SHUNT_TAKE_COPIES,
	/* One result, in the order of shunt_reduce_all(). */
	SHUNT_TAKE_TREE,
	/* One result, from left to right. */
	SHUNT_TAKE_FOLD,
	/* Each step of that, as a block. */
	SHUNT_TAKE_PREFIXES,
};

/* One member's part in a pass. Either party may include it. */
struct shunt_pass {
	/* Those that take its data, and those whose data it takes. */
	struct shunt_party readers;
	struct shunt_party writers;
	const char *src;
	char *dst;
	struct shunt_blocks out;
	struct shunt_blocks in;
	/* Whether `src`, and `dst`, have a block for each neighbour, or only block 0. */
	bool spread;
	bool gathered;
	/* Only its two ends know a block's length. */
	bool private_lens;
	/* Neighbours may offer their buffers, so each must post, and any may read the post. */
	bool open;
	enum shunt_intake intake;
	/* The most that a cell holds. */
	size_t piece;
};

/* A slot or buffer is free once these have taken this many pieces of that pass. */
struct shunt_use {
	uint64_t pass;
	uint32_t pieces;
	struct shunt_party readers;
};

struct shunt_partner {
	/* NULL until needed, and the board until the neighbour has greeted us. */
	struct shunt_peer *peer;
	const struct shunt_board *board;
	/* It is known to have finished the passes before this. */
	uint64_t pass;
	/* A guess at where its next piece will be, only ever prefetched. */
	const char *ahead;
};

/* Private memory that grows. */
struct shunt_space {
	char *base;
	size_t len;
};

enum shunt_method {
	/* One pass, from writers straight to readers. */
	SHUNT_FLAT,
	/* Up a tree and down again. */
	SHUNT_TREE,
	/* For each segment, a pass in which each member combines a slice, and one to share it. */
	SHUNT_SLICED,
};

enum shunt_phase {
	SHUNT_PREPARING,
	SHUNT_OFFERING,
	SHUNT_COLLECTING,
	SHUNT_CLOSING,
	SHUNT_STAGING,
};

struct shunt_stage {
	struct shunt_board *board;
	struct shunt_partner *contacts;
	/* The only other member, once met, if this one has a CPU to spin on; or NULL. */
	struct shunt_partner *other;
	/* The present pass, or between calls the next. The first is 1. */
	uint64_t number;
	struct shunt_post *post;
	struct shunt_use *post_use;
	int me;
	int size;
	struct shunt *ctx;
	struct shunt_party everyone;

	const struct shunt_collective *args;
	const struct shunt_reducer *reducer;
	uint32_t signature;
	enum shunt_method method;
	enum shunt_phase phase;
	/* The passes of the call that are over. */
	size_t step;
	struct shunt_pass pass;
	/* Pieces, and those of them that are done with. `to_take` grows as writers are met. */
	uint32_t to_post;
	uint32_t posted;
	uint32_t to_take;
	uint32_t taken;
	/* The writers dealt with for the present piece, or the neighbours for the present phase. */
	int met;
	int awaited;
	/* What is left of the spinning that one wait may do. */
	unsigned int patience;
	size_t stride;
	struct shunt_offer offer;

	/* Whether the only other member is on a distant core; and whether this call measures that.
	 */
	bool far;
	/* For filling the ring, and for writing into neighbours' buffers. */
	struct shunt_copier ring_copier;
	struct shunt_copier push_copier;
	bool sounding;

	char *buffers;
	uint64_t buffers_at;
	size_t room;
	uint32_t next_buffer;
	/* This member's and the other's; whether the pass uses them; its first piece, and the
	 * next's. */
	char *trays[2];
	bool swaps;
	uint32_t first_swap;
	uint32_t next_swap;
	struct shunt_use buffer_uses[SHUNT_BUFFERS];
	struct shunt_use post_uses[SHUNT_POSTS];

	/* By neighbour. The table is in the heap, and NULL until needed. */
	const void **operands;
	char **results;
	size_t *lens;
	size_t *offsets;
	struct shunt_span *table;
	/* For shunt_combine(), with elements of this size; and for partial results. */
	struct shunt_space spare;
	size_t spare_element;
	struct shunt_space scratch;

	struct shunt_team *team;
	/* The other neighbours that compete for this rank's CPUs. */
	struct shunt_party mates;
	/* At each level, from the leaves up, those that meet above this member. */
	struct shunt_party levels[SHUNT_LEVELS_MAX];
	int level_count;
};

/* stage.c. Like the public ones, these and the steps below return an outcome or an error. */

/* Buffers in the heap, which start at SHUNT_SKEW. NULL may be freed. */
int shunt_stage_alloc(struct shunt_stage *stage, size_t len, char **buffers);
void shunt_stage_free(struct shunt_stage *stage, char *buffers, size_t len);
int shunt_stage_meet(struct shunt_stage *stage, int neighbour);
/* Connects, and wakes it. NULL with the error text set. */
struct shunt_peer *shunt_stage_introduce(struct shunt_stage *stage, int neighbour);

/* layout.c */
int shunt_stage_lay_out(struct shunt_stage *stage);
void shunt_stage_drop_layout(struct shunt_stage *stage);

/* script.c */

/* Sets `pass` to the whole call as a single one. */
void shunt_script_flat(struct shunt_stage *stage);
/* After that: picks the method, and reserves its memory. Returns 0 or an error. */
int shunt_script_choose(struct shunt_stage *stage);
/* Sets `pass` for `step`. False if the call has no more. */
bool shunt_script_pass(struct shunt_stage *stage);

/* pass.c */

void shunt_pass_begin(struct shunt_stage *stage);
int shunt_pass_step(struct shunt_stage *stage);
/* DONE if it is free. */
int shunt_use_ended(struct shunt_stage *stage, const struct shunt_use *use);

/* direct.c */

size_t shunt_mean_len(const struct shunt_stage *stage);
/* By the lengths that this member knows. */
bool shunt_direct_pays(const struct shunt_stage *stage);
/* Whether this member would like the call to go straight between the callers' buffers. */
bool shunt_direct_wanted(struct shunt_stage *stage);
/* Moves on to SHUNT_STAGING if some neighbour would not. */
int shunt_direct_step(struct shunt_stage *stage);

/* combine.c */

int shunt_space_reserve(struct shunt_space *space, size_t len);
int shunt_combine_prepare(struct shunt_stage *stage);
/* Combines `count` of the stage's operands into `out`, which may overlap them from below. */
void shunt_combine(struct shunt_stage *stage, int count, char *out, size_t len);
/* The same into each of the stage's first `results`, which may be operands. */
void shunt_combine_for_all(struct shunt_stage *stage, int count, int results, size_t len);
/* Stores the fold of the operands up to i in results[i], unless that is NULL. */
void shunt_combine_prefixes(struct shunt_stage *stage, int count, size_t len);

static always_inline bool shunt_stage_is(const struct shunt_stage *stage, unsigned int kinds)
{
	return shunt_kind_in(stage->args->kind, kinds);
}

/* For each neighbour, its block in `src` and its block in `dst`. */
static inline size_t shunt_table_len(const struct shunt_stage *stage)
{
	return 2 * (size_t)stage->size * sizeof(*stage->table);
}

/* Most sizes are powers of two, which need no division. */
static always_inline size_t shunt_count_elements(const struct shunt_stage *stage, size_t len)
{
	size_t size = stage->reducer->size;

	return likely(powerof2(size)) ? len >> __builtin_ctzl(size) : len / size;
}

/* As many as fit, but at least one. */
static always_inline size_t shunt_whole_elements(const struct shunt_stage *stage, size_t len)
{
	return MAX(shunt_count_elements(stage, len), 1) * stage->reducer->size;
}

/* Cuts a vector into a slice for each neighbour, at cache lines where elements allow. */
static inline struct shunt_blocks shunt_slices(const struct shunt_stage *stage, size_t len)
{
	size_t unit = shunt_whole_elements(stage, CACHE_LINE);

	return (struct shunt_blocks){ howmany(len, unit * stage->size) * unit, .total = len };
}

static always_inline const char *shunt_out_block(const struct shunt_pass *pass, int reader,
						 size_t *len)
{
	*len = pass->spread ? shunt_block_len(&pass->out, reader) : pass->out.each;
	return (const char *)((uintptr_t)pass->src +
			      (pass->spread ? shunt_block_at(&pass->out, reader) : 0));
}

static always_inline char *shunt_in_block(const struct shunt_pass *pass, int writer, size_t *len)
{
	*len = pass->gathered ? shunt_block_len(&pass->in, writer) : pass->in.each;
	return (char *)((uintptr_t)pass->dst +
			(pass->gathered ? shunt_block_at(&pass->in, writer) : 0));
}

static always_inline bool shunt_party_has(struct shunt_party party, int member)
{
	/* Most parties are a run of positions. */
	if (party.count && party.members[party.count - 1] - party.members[0] == party.count - 1)
		return (unsigned int)(member - party.members[0]) < (unsigned int)party.count;
	for (int i = 0; i < party.count; i++)
		if (party.members[i] == member)
			return true;
	return false;
}

#endif
