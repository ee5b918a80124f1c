/* SPDX-License-Identifier: MIT */
/*
 * The shortest way through a blocking call between two members with short blocks.
 * It is inline so that each public call keeps just what its own kind needs. It
 * posts what the general way would, which can therefore take over at any point,
 * and does so whenever anything is unusual or the wait grows long.
 */
#ifndef SHUNT_COLLECTIVES_NODE_PAIR_H
#define SHUNT_COLLECTIVES_NODE_PAIR_H

#include "collectives/node/piece.h"

/* A few microseconds. */
#define SHUNT_PAIR_SPINS 256

/* The blocks to and from the other member, and this member's own. Lengths are in bytes. */
struct shunt_pair {
	bool sends;
	bool takes;
	const char *out;
	size_t out_len;
	char *in;
	size_t in_len;
	const char *own;
	char *own_to;
	size_t own_len;
};

/* Empty blocks may lie anywhere. */
static always_inline char *shunt_pair_block(const void *buf, const size_t *offsets, size_t len,
					    int index)
{
	return (char *)((uintptr_t)buf + (offsets ? offsets[index] : index * len));
}

static always_inline struct shunt_pair shunt_pair_of(const struct shunt_collective *args,
						     enum shunt_kind kind, size_t element, int me)
{
	bool one_way = shunt_kind_in(kind, SHUNT_ROOTED | SHUNT_SCANS);
	bool first = me == (shunt_kind_in(kind, SHUNT_ROOTED) ? args->root : 0);
	bool sends = !one_way || first != shunt_kind_in(kind, SHUNT_TO_ROOT);
	size_t len = args->count * element;
	struct shunt_pair pair = { sends, !one_way || !sends, args->src, len, args->dst,
				   len,	  args->src,	      args->dst, len };

	if (kind == SHUNT_REDUCE_SCATTERV) {
		len = args->dst_lens[0] * element;
		pair.out_len = args->dst_lens[!me] * element;
		pair.in_len = pair.own_len = args->dst_lens[me] * element;
	} else if (shunt_kind_in(kind, SHUNT_PRIVATE_LENS | SHUNT_SHARED_LENS)) {
		pair.out_len = args->src_lens ? args->src_lens[!me] : len;
		pair.in_len = args->dst_lens ? args->dst_lens[!me] : len;
		pair.own_len = kind == SHUNT_ALLTOALLV ? args->src_lens[me] : len;
	}
	if (shunt_kind_in(kind, SHUNT_SPREAD_KINDS)) {
		pair.out = shunt_pair_block(args->src, args->src_offsets, len, !me);
		pair.own = shunt_pair_block(args->src, args->src_offsets, len, me);
	}
	if (shunt_kind_in(kind, SHUNT_GATHERED_KINDS)) {
		pair.in = shunt_pair_block(args->dst, args->dst_offsets, len, !me);
		pair.own_to = shunt_pair_block(args->dst, args->dst_offsets, len, me);
	}
	if (kind == SHUNT_BCAST)
		pair.out = args->dst;
	else if (shunt_kind_in(kind, SHUNT_GATHERS) && args->src == args->dst)
		pair.out = pair.own_to;
	if (shunt_in_place(args) || (one_way && !first) ||
	    shunt_kind_in(kind, SHUNT_KIND(BARRIER) | (SHUNT_REDUCTIONS & ~SHUNT_KIND(SCAN))))
		pair.own_len = 0;
	return pair;
}

static always_inline size_t shunt_pair_piece_len(size_t len, bool private_lens)
{
	return shunt_stride(len, 1, private_lens) + (private_lens ? sizeof(uint64_t) : 0);
}

static always_inline bool shunt_pair_post(struct shunt_stage *stage, const struct shunt_pair *pair,
					  bool private_lens)
{
	size_t len = pair->sends ? pair->out_len : 0, stride = shunt_stride(len, 1, private_lens);
	size_t piece_len = shunt_pair_piece_len(len, private_lens);
	char *to = stage->post->payload;

	if (unlikely(stage->post_use->pass >= stage->other->pass) &&
	    shunt_claim_post(stage) != SHUNT_STAGE_DONE)
		return false;
	if (piece_len > SHUNT_POST_PAYLOAD &&
	    (piece_len > stage->room ||
	     shunt_claim_buffer(stage, 0, stage->everyone, &to) != SHUNT_STAGE_DONE))
		return false;
	shunt_copy_across(&stage->ring_copier, to, pair->out, len);
	if (private_lens)
		memcpy(to + stride, &len, sizeof(len));
	shunt_point_at(stage, to, stride);
	shunt_show(stage, 1, stage->everyone);
	shunt_link_notify(stage->other->peer->link);
	stage->ctx->stats.bytes_copied += len;
	return true;
}

/* The other member's block, or NULL. */
static always_inline const char *shunt_pair_await(struct shunt_stage *stage, size_t len,
						  bool private_lens)
{
	struct shunt_partner *other = stage->other;
	const struct shunt_post *post = shunt_post_on(stage, other->board);
	size_t piece_len = shunt_pair_piece_len(len, private_lens);
	unsigned int spins = SHUNT_PAIR_SPINS;
	const char *piece = post->payload;

	/* If it has been written by now, it crosses along with the post rather than after it. */
	if (piece_len > SHUNT_POST_FIRST_LINE && piece_len <= SHUNT_POST_PAYLOAD)
		shunt_prefetch(piece + SHUNT_POST_FIRST_LINE, piece_len - SHUNT_POST_FIRST_LINE,
			       false);
	else if (piece_len > SHUNT_POST_PAYLOAD && piece_len <= SHUNT_AHEAD_MAX)
		shunt_prefetch(other->ahead, piece_len, false);
	while (atomic_load_explicit(&post->pass, memory_order_acquire) != stage->number) {
		if (unlikely(!spins--))
			return NULL;
		cpu_relax();
	}
	other->pass = stage->number;
	if (unlikely(post->signature != stage->signature ||
		     atomic_load_explicit(&post->pieces, memory_order_acquire) != 1))
		return NULL;
	if (piece_len > SHUNT_POST_PAYLOAD || private_lens)
		piece = shunt_find_piece(other, post, 0, piece_len);
	if (private_lens &&
	    unlikely(!piece || post->stride != piece_len - sizeof(len) ||
		     memcmp(piece + piece_len - sizeof(len), &len, sizeof(len)) != 0))
		return NULL;
	return piece;
}

/* False if the call has yet to go through shunt_stage_start(). */
static always_inline bool shunt_pair_run(struct shunt_stage *stage,
					 const struct shunt_collective *args, enum shunt_kind kind,
					 const struct shunt_reducer *reducer, uint32_t signature)
{
	bool private_lens = shunt_kind_in(kind, SHUNT_PRIVATE_LENS);
	bool combines = shunt_kind_in(kind, SHUNT_REDUCTIONS & ~SHUNT_KIND(EXSCAN));
	struct shunt_pair pair;
	const char *from;

	if (!stage->other ||
	    (shunt_kind_in(kind, SHUNT_KIND_V(REDUCE_SCATTER)) && shunt_in_place(args)))
		return false;
	pair = shunt_pair_of(args, kind, combines || kind == SHUNT_EXSCAN ? reducer->size : 1,
			     stage->me);
	stage->signature = signature;
	if (MAX(MAX(pair.out_len, pair.in_len), pair.own_len) >= SHUNT_DIRECT_MIN ||
	    ((pair.sends || private_lens) && !shunt_pair_post(stage, &pair, private_lens)))
		return false;
	shunt_copy(pair.own_to, pair.own, pair.own_len);
	if (pair.takes) {
		from = shunt_pair_await(stage, pair.in_len, private_lens);
		if (unlikely(!from))
			return false;
		if (!combines)
			shunt_copy(pair.in, from, pair.in_len);
		else if (pair.in_len)
			shunt_reduce_two(reducer, pair.in, stage->me ? from : pair.own,
					 stage->me ? pair.own : from,
					 kind == SHUNT_REDUCE_SCATTERV ? args->dst_lens[stage->me]
								       : args->count);
	}
	shunt_pass_end(stage);
	shunt_link_notify(stage->other->peer->link);
	if (pair.sends || private_lens)
		shunt_look_ahead(stage,
				 shunt_pair_piece_len(pair.sends ? pair.out_len : 0, private_lens));
	return true;
}

#endif
