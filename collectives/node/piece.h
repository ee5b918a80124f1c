/* SPDX-License-Identifier: MIT */
/* Posts and pieces: the steps that every way through a pass is made of. */
#ifndef SHUNT_COLLECTIVES_NODE_PIECE_H
#define SHUNT_COLLECTIVES_NODE_PIECE_H

#include "collectives/node/state.h"

/* The payload that shares a line with the flag. */
#define SHUNT_POST_FIRST_LINE (CACHE_LINE - offsetof(struct shunt_post, payload))
/* A longer piece takes longer to fetch ahead of need than that saves. */
#define SHUNT_AHEAD_MAX (2 * KIB)

/* A line that is fetched for writing can later be written without asking another core. */
static always_inline void shunt_prefetch(const void *start, size_t len, bool writing)
{
	for (size_t at = 0; at < len; at += CACHE_LINE) {
		const char *line = (const char *)((uintptr_t)start + at);

		if (!writing)
			__builtin_prefetch(line);
		else
#ifdef __x86_64__
			__asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
			__builtin_prefetch(line, 1);
#endif
	}
}

/* Cells in a post are packed; those in a buffer have lines of their own. */
static always_inline size_t shunt_stride(size_t longest, size_t cells, bool private_lens)
{
	size_t packed = roundup(longest, sizeof(uint64_t));

	if (cells * (packed + (private_lens ? sizeof(uint64_t) : 0)) <= SHUNT_POST_PAYLOAD)
		return packed;
	return roundup(longest, CACHE_LINE);
}

/* Writing */

/* DONE if this pass's slot may be written. */
static always_inline int shunt_claim_post(struct shunt_stage *stage)
{
	return stage->post_use->pass == stage->number ? SHUNT_STAGE_DONE
						      : shunt_use_ended(stage, stage->post_use);
}

/* DONE if the next buffer is free, and has been taken for this piece of the pass. */
static inline int shunt_claim_buffer(struct shunt_stage *stage, uint32_t piece,
				     struct shunt_party readers, char **buffer)
{
	struct shunt_use *use = &stage->buffer_uses[stage->next_buffer];
	int outcome = shunt_use_ended(stage, use);

	if (outcome != SHUNT_STAGE_DONE)
		return outcome;
	*use = (struct shunt_use){ stage->number, piece + 1, readers };
	*buffer = stage->buffers + stage->next_buffer * stage->room;
	stage->next_buffer = (stage->next_buffer + 1) % SHUNT_BUFFERS;
	return SHUNT_STAGE_DONE;
}

/* Says where the first piece is. Readers poll this line, so it is written last, in one go. */
static always_inline void shunt_point_at(struct shunt_stage *stage, const char *piece,
					 size_t stride)
{
	struct shunt_post *post = stage->post;

	post->stride = (uint32_t)stride;
	if (piece == post->payload) {
		post->buffer = SHUNT_IN_POST;
	} else {
		post->buffer = (stage->next_buffer - 1) % SHUNT_BUFFERS;
		post->buffers = (struct shunt_buffers){ stage->buffers_at, stage->room };
	}
}

/* Shows the post, as filled in, with this many pieces or in this state. */
static always_inline void shunt_show(struct shunt_stage *stage, uint32_t pieces,
				     struct shunt_party readers)
{
	struct shunt_post *post = stage->post;

	atomic_store_explicit(&post->pieces, pieces, memory_order_release);
	if (stage->post_use->pass == stage->number)
		return;
	post->signature = stage->signature;
	atomic_store_explicit(&post->pass, stage->number, memory_order_release);
	*stage->post_use = (struct shunt_use){ stage->number, UINT32_MAX, readers };
}

/* Between calls: makes ready for another piece of this length, off the path of its readers. */
static always_inline void shunt_look_ahead(struct shunt_stage *stage, size_t piece_len)
{
	if (unlikely(stage->post_use->pass >= stage->other->pass))
		shunt_use_ended(stage, stage->post_use);
	if (piece_len <= SHUNT_POST_PAYLOAD) {
		shunt_prefetch(stage->post, offsetof(struct shunt_post, payload) + piece_len, true);
		return;
	}
	shunt_prefetch(stage->post, 1, true);
	if (shunt_use_ended(stage, &stage->buffer_uses[stage->next_buffer]) == SHUNT_STAGE_DONE &&
	    piece_len <= SHUNT_AHEAD_MAX)
		shunt_prefetch(stage->buffers + stage->next_buffer * stage->room, piece_len, true);
}

/* Reading */

/* For a range that a neighbour has named, but that shunt_peer_map() refuses. */
static inline int shunt_stage_refuse(struct shunt_stage *stage, int neighbour)
{
	return shunt_fail(
		-EPROTO,
		"cannot map the shared memory that rank %d names: it is corrupt, or ulimit -v is too low",
		stage->team->neighbours[neighbour].rank);
}

static always_inline const struct shunt_post *shunt_post_on(const struct shunt_stage *stage,
							    const struct shunt_board *board)
{
	return &board->posts[stage->post - stage->board->posts];
}

/* DONE if the neighbour's board can be read. */
static always_inline int shunt_reach(struct shunt_stage *stage, int neighbour)
{
	stage->awaited = neighbour;
	return likely(stage->contacts[neighbour].board) ? SHUNT_STAGE_DONE
							: shunt_stage_meet(stage, neighbour);
}

/* DONE if the neighbour has posted for this pass, and for the same call. */
static always_inline int shunt_post_of(struct shunt_stage *stage, int neighbour,
				       const struct shunt_post **post)
{
	struct shunt_partner *contact = &stage->contacts[neighbour];
	int outcome = shunt_reach(stage, neighbour);

	if (unlikely(outcome != SHUNT_STAGE_DONE))
		return outcome;
	*post = shunt_post_on(stage, contact->board);
	if (atomic_load_explicit(&(*post)->pass, memory_order_acquire) != stage->number)
		return SHUNT_STAGE_STUCK;
	contact->pass = stage->number;
	return likely((*post)->signature == stage->signature) ? SHUNT_STAGE_DONE
							      : SHUNT_STAGE_MISMATCH;
}

/* A piece of `len` bytes that has been posted; NULL if the post points outside shared memory. */
static always_inline const char *shunt_find_piece(struct shunt_partner *writer,
						  const struct shunt_post *post, uint32_t piece,
						  size_t len)
{
	uint32_t buffer = shunt_read_once(post->buffer);
	uint64_t room = shunt_read_once(post->buffers.room);
	const char *buffers;

	if (buffer == SHUNT_IN_POST)
		return len <= SHUNT_POST_PAYLOAD ? post->payload : NULL;
	if (unlikely(buffer >= SHUNT_BUFFERS || len > room || room > UINT64_MAX / SHUNT_BUFFERS))
		return NULL;
	buffers = shunt_peer_map(writer->peer, post->buffers.at, SHUNT_BUFFERS * room);
	if (unlikely(!buffers))
		return NULL;
	writer->ahead = buffers + (buffer + piece + 1) % SHUNT_BUFFERS * room;
	return buffers + (buffer + piece) % SHUNT_BUFFERS * room;
}

/* Tells the writers how far this member has got. A pass's pieces are never shown too high. */
static always_inline void shunt_report(struct shunt_stage *stage, uint32_t pieces)
{
	atomic_store_explicit(&stage->board->pieces, pieces, memory_order_release);
	atomic_store_explicit(&stage->board->pass, stage->number, memory_order_release);
}

static always_inline void shunt_pass_end(struct shunt_stage *stage)
{
	bool wraps = stage->post == &stage->board->posts[SHUNT_POSTS - 1];

	stage->number++;
	stage->post = wraps ? stage->board->posts : stage->post + 1;
	stage->post_use = wraps ? stage->post_uses : stage->post_use + 1;
	shunt_report(stage, 0);
}

/* After a post or a report, for those that may sleep until it comes. */
static always_inline void shunt_notify(struct shunt_stage *stage, struct shunt_party party)
{
	for (int i = 0; i < party.count; i++) {
		const struct shunt_peer *peer = stage->contacts[party.members[i]].peer;

		if (likely(peer))
			shunt_link_notify(peer->link);
		else if (party.members[i] != stage->me)
			shunt_stage_introduce(stage, party.members[i]);
	}
}

static inline void shunt_publish(struct shunt_stage *stage, uint32_t pieces,
				 struct shunt_party readers)
{
	shunt_show(stage, pieces, readers);
	shunt_notify(stage, readers);
}

#endif
