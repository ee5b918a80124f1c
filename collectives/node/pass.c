// SPDX-License-Identifier: MIT
/* A pass through shared buffers: writers copy pieces in, and readers copy or combine them out. */
#include "collectives/node/piece.h"

static int is_past(struct shunt_stage *stage, int reader, const struct shunt_use *use)
{
	struct shunt_partner *contact = &stage->contacts[reader];
	int outcome = shunt_reach(stage, reader);
	uint64_t pass;

	if (outcome != SHUNT_STAGE_DONE)
		return outcome;
	pass = atomic_load_explicit(&contact->board->pass, memory_order_acquire);
	contact->pass = MAX(contact->pass, pass);
	if (pass > use->pass ||
	    (pass == use->pass &&
	     atomic_load_explicit(&contact->board->pieces, memory_order_acquire) >= use->pieces))
		return SHUNT_STAGE_DONE;
	return SHUNT_STAGE_STUCK;
}

int shunt_use_ended(struct shunt_stage *stage, const struct shunt_use *use)
{
	for (int i = 0; i < use->readers.count; i++) {
		int reader = use->readers.members[i], outcome;

		if (likely(stage->contacts[reader].pass > use->pass))
			continue;
		outcome = is_past(stage, reader, use);
		if (outcome != SHUNT_STAGE_DONE)
			return outcome;
	}
	return SHUNT_STAGE_DONE;
}

static uint32_t count_pieces(const struct shunt_pass *pass, size_t len)
{
	return likely(len <= pass->piece) ? 1 : (uint32_t)((len - 1) / pass->piece + 1);
}

/* The part of a block that lies in a piece. */
static size_t part_len(const struct shunt_pass *pass, size_t len, size_t at)
{
	return at < len ? MIN(len - at, pass->piece) : 0;
}

static size_t count_cells(const struct shunt_stage *stage)
{
	return stage->pass.spread ? (size_t)stage->size - 1 : 1;
}

static size_t piece_len(const struct shunt_stage *stage, size_t stride)
{
	return count_cells(stage) * (stride + (stage->pass.private_lens ? sizeof(uint64_t) : 0));
}

static bool is_heard(const struct shunt_stage *stage)
{
	struct shunt_party readers = stage->pass.readers;

	return readers.count > 1 || (readers.count && readers.members[0] != stage->me);
}

/* Each fills as many trays as it empties, so the shorter block is padded with empty pieces. */
static void consider_trays(struct shunt_stage *stage, size_t out_len)
{
	const struct shunt_pass *pass = &stage->pass;
	size_t len;

	shunt_in_block(pass, !stage->me, &len);
	len = MAX(len, out_len);
	stage->swaps = len >= SHUNT_DIRECT_MIN && pass->piece <= SHUNT_CELL_MAX;
	if (!stage->swaps)
		return;
	stage->to_post = stage->to_take = count_pieces(pass, len);
	stage->first_swap = stage->next_swap;
	stage->next_swap += stage->to_post;
}

/* A piece starts from its writer's heap, but every other time round from the reader's. */
static char *tray_of(const struct shunt_stage *stage, uint32_t piece, bool writing)
{
	uint32_t swap = stage->first_swap + piece;

	return stage->trays[swap / 2 % 2 == writing] + swap % 2 * SHUNT_TRAY;
}

static int claim_tray(struct shunt_stage *stage, char **to)
{
	int ret = stage->trays[0] ? 0 : shunt_stage_alloc(stage, 2 * SHUNT_TRAY, &stage->trays[0]);

	if (ret)
		return ret;
	if (stage->posted >= stage->taken + 2)
		return SHUNT_STAGE_STUCK;
	*to = tray_of(stage, stage->posted, true);
	return SHUNT_STAGE_DONE;
}

static void point_at_trays(struct shunt_stage *stage)
{
	stage->post->stride = (uint32_t)stage->stride;
	stage->post->buffer = SHUNT_IN_TRAYS;
	stage->post->buffers.at = shunt_heap_offset(&stage->ctx->shm->heap, stage->trays[0], 1);
}

static const char *find_tray(struct shunt_stage *stage, const struct shunt_post *post, size_t len)
{
	stage->trays[1] =
		shunt_peer_map(stage->contacts[!stage->me].peer, post->buffers.at, 2 * SHUNT_TRAY);
	return stage->trays[1] && len <= SHUNT_TRAY ? tray_of(stage, stage->taken, false) : NULL;
}

void shunt_pass_begin(struct shunt_stage *stage)
{
	const struct shunt_pass *pass = &stage->pass;
	size_t longest = pass->out.each;

	for (int i = 0; pass->out.lens && i < stage->size; i++)
		longest = i == stage->me ? longest : MAX(longest, pass->out.lens[i]);
	stage->to_post = is_heard(stage) ? count_pieces(pass, longest) : pass->open;
	stage->stride =
		shunt_stride(MIN(longest, pass->piece), count_cells(stage), pass->private_lens);
	stage->to_take = pass->writers.count > 0;
	stage->posted = stage->taken = 0;
	stage->met = 0;
	stage->phase = SHUNT_STAGING;
	stage->swaps = false;
	if (stage->size == 2 && pass->readers.count == 2 && pass->writers.count == 2)
		consider_trays(stage, longest);
}

/* Makes the buffers fit any piece of this pass. That is rarely needed more than once. */
static noinline int grow_buffers(struct shunt_stage *stage)
{
	struct shunt_heap *heap = &stage->ctx->shm->heap;
	size_t stride = roundup(stage->pass.piece, CACHE_LINE);
	size_t room = roundup(piece_len(stage, stride), CACHE_LINE);
	char *buffers;
	int ret;

	for (int i = 0; i < SHUNT_BUFFERS; i++) {
		ret = shunt_use_ended(stage, &stage->buffer_uses[i]);
		if (ret != SHUNT_STAGE_DONE)
			return ret;
	}
	ret = shunt_stage_alloc(stage, SHUNT_BUFFERS * room, &buffers);
	if (ret)
		return ret;
	shunt_stage_free(stage, stage->buffers, SHUNT_BUFFERS * stage->room);
	stage->buffers = buffers;
	stage->buffers_at = shunt_heap_offset(heap, buffers, 1);
	stage->room = room;
	return SHUNT_STAGE_DONE;
}

static int claim_piece(struct shunt_stage *stage, char **to)
{
	size_t len = piece_len(stage, stage->stride);

	if (stage->swaps)
		return claim_tray(stage, to);
	*to = stage->post->payload;
	if (len <= SHUNT_POST_PAYLOAD)
		return SHUNT_STAGE_DONE;
	return (len > stage->room ? grow_buffers(stage) : SHUNT_STAGE_DONE)
		       ?: shunt_claim_buffer(stage, stage->posted, stage->pass.readers, to);
}

static int fill_piece(struct shunt_stage *stage)
{
	const struct shunt_pass *pass = &stage->pass;
	size_t at = stage->posted * pass->piece, cells = count_cells(stage);
	char *to = NULL;
	int outcome = claim_piece(stage, &to);

	if (outcome != SHUNT_STAGE_DONE)
		return outcome;
	for (size_t cell = 0; cell < cells; cell++) {
		size_t len, part;
		const char *from =
			shunt_out_block(pass, (int)cell + ((int)cell >= stage->me), &len);

		part = part_len(pass, len, at);
		if (part && stage->swaps)
			shunt_copy(to + cell * stage->stride, from + at, part);
		else if (part)
			shunt_copy_across(&stage->ring_copier, to + cell * stage->stride, from + at,
					  part);
		if (pass->private_lens && !stage->posted)
			((uint64_t *)(void *)(to + cells * stage->stride))[cell] = len;
		stage->ctx->stats.bytes_copied += part;
	}
	if (!stage->posted && stage->swaps)
		point_at_trays(stage);
	else if (!stage->posted)
		shunt_point_at(stage, to, stage->stride);
	return SHUNT_STAGE_DONE;
}

/* With no readers, the post only says that this member makes no offer. */
static int post_piece(struct shunt_stage *stage)
{
	int outcome = shunt_claim_post(stage);

	if (outcome == SHUNT_STAGE_DONE && is_heard(stage))
		outcome = fill_piece(stage);
	if (outcome == SHUNT_STAGE_DONE)
		shunt_publish(stage, ++stage->posted,
			      stage->pass.open ? stage->everyone : stage->pass.readers);
	return outcome;
}

/* Finds this member's cell in a writer's next piece, of a block that must have `len` bytes. */
static int find_cell(struct shunt_stage *stage, int writer, size_t len, const char **cell)
{
	const struct shunt_pass *pass = &stage->pass;
	size_t index = pass->spread ? (size_t)(stage->me - (stage->me > writer)) : 0, stride;
	const struct shunt_post *post = NULL;
	int outcome = shunt_post_of(stage, writer, &post);
	uint32_t pieces;
	const char *piece;

	if (outcome != SHUNT_STAGE_DONE)
		return outcome;
	pieces = atomic_load_explicit(&post->pieces, memory_order_acquire);
	if (pieces <= stage->taken || pieces >= SHUNT_WITHDRAWN)
		return SHUNT_STAGE_STUCK;
	stride = shunt_read_once(post->stride);
	if (unlikely(stage->swaps != (post->buffer == SHUNT_IN_TRAYS)))
		return SHUNT_STAGE_MISMATCH;
	piece = stage->swaps ? find_tray(stage, post, piece_len(stage, stride))
			     : shunt_find_piece(&stage->contacts[writer], post, stage->taken,
						piece_len(stage, stride));
	if (unlikely(!piece))
		return shunt_stage_refuse(stage, writer);
	if (pass->private_lens && !stage->taken &&
	    memcmp(piece + count_cells(stage) * stride + index * sizeof(len), &len, sizeof(len)) !=
		    0)
		return SHUNT_STAGE_MISMATCH;
	*cell = piece + index * stride;
	return likely(part_len(pass, len, 0) <= stride) ? SHUNT_STAGE_DONE
							: shunt_stage_refuse(stage, writer);
}

/* Finds a writer's part of the next piece. Its own is never staged. */
static int find_part(struct shunt_stage *stage, int writer, size_t len, const char **part)
{
	size_t own_len;

	stage->to_take = MAX(stage->to_take, count_pieces(&stage->pass, len));
	if (writer != stage->me)
		return find_cell(stage, writer, len, part);
	*part = (const char *)((uintptr_t)shunt_out_block(&stage->pass, writer, &own_len) +
			       stage->taken * stage->pass.piece);
	return SHUNT_STAGE_DONE;
}

/* Starts with its own block, which is there soonest, and so that readers spread over writers. */
static int take_copies(struct shunt_stage *stage)
{
	const struct shunt_pass *pass = &stage->pass;
	int count = pass->writers.count, first = count == stage->size ? stage->me : 0;
	size_t at = stage->taken * pass->piece;

	for (; stage->met < count; stage->met++) {
		int turn = first + stage->met;
		int writer = pass->writers.members[turn < count ? turn : turn - count], outcome;
		const char *from = NULL;
		size_t len;
		char *to = shunt_in_block(pass, writer, &len);

		/* Even an empty tray has to be waited for. */
		if (at && at >= len && !(stage->swaps && stage->taken < stage->to_post))
			continue;
		outcome = find_part(stage, writer, len, &from);
		if (outcome != SHUNT_STAGE_DONE)
			return outcome;
		if (at < len && from != to + at)
			shunt_copy(to + at, from, part_len(pass, len, at));
	}
	return SHUNT_STAGE_DONE;
}

static int take_operands(struct shunt_stage *stage)
{
	const struct shunt_pass *pass = &stage->pass;
	size_t at = stage->taken * pass->piece, len = part_len(pass, pass->in.each, at);
	int count = pass->writers.count;

	for (; stage->met < count; stage->met++) {
		const char *from = NULL;
		int outcome =
			find_part(stage, pass->writers.members[stage->met], pass->in.each, &from);

		if (outcome != SHUNT_STAGE_DONE)
			return outcome;
		stage->operands[stage->met] = from;
	}
	if (!len)
		return SHUNT_STAGE_DONE;
	if (pass->intake != SHUNT_TAKE_PREFIXES) {
		shunt_combine(stage, count, pass->dst + at, len);
		return SHUNT_STAGE_DONE;
	}
	for (int i = 0; i < count; i++)
		stage->results[i] = pass->dst + i * pass->in.each + at;
	shunt_combine_prefixes(stage, count, len);
	return SHUNT_STAGE_DONE;
}

/* A report costs a line's crossing, so it frees half the buffers at a time. */
static void count_taken(struct shunt_stage *stage)
{
	bool last = ++stage->taken == stage->to_take;

	stage->met = 0;
	if (stage->swaps ||
	    (last ? stage->posted == stage->to_post : stage->taken % (SHUNT_BUFFERS / 2)))
		return;
	shunt_report(stage, last ? SHUNT_ALL_PIECES : stage->taken);
	shunt_notify(stage, stage->pass.writers);
}

/* Posts a piece and takes one. In place, a piece overwrites only what has been posted. */
int shunt_pass_step(struct shunt_stage *stage)
{
	int posting = stage->posted < stage->to_post ? post_piece(stage) : SHUNT_STAGE_STUCK;
	int taking = SHUNT_STAGE_STUCK, met = stage->met;

	if (unlikely(posting < 0))
		return posting;
	if (stage->taken < stage->to_take &&
	    (stage->taken < stage->posted || stage->posted == stage->to_post))
		taking = stage->pass.intake == SHUNT_TAKE_COPIES ? take_copies(stage)
								 : take_operands(stage);
	if (taking == SHUNT_STAGE_DONE) {
		count_taken(stage);
	} else if (unlikely(taking != SHUNT_STAGE_STUCK)) {
		return taking;
	}
	if (stage->posted == stage->to_post && stage->taken == stage->to_take)
		return SHUNT_STAGE_DONE;
	return posting == SHUNT_STAGE_DONE || taking == SHUNT_STAGE_DONE || met != stage->met
		       ? SHUNT_STAGE_MOVED
		       : SHUNT_STAGE_STUCK;
}
