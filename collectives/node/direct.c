// SPDX-License-Identifier: MIT
/*
 * A call that goes straight between the callers' buffers. Each member offers
 * those that its neighbours need. If all do, each does its share of the work,
 * says so, and returns once all have; otherwise the data is staged after all.
 */
#include "collectives/node/piece.h"

#define ALL_TO_ALL (SHUNT_KIND_V(ALLGATHER) | SHUNT_KIND_V(ALLTOALL))

/* On a shared CPU the second meeting takes a round of turns, so more bytes must pay for it. */
#define CROWDED_DIRECT_MIN (64 * KIB)
#define CROWDED_EXCHANGE_MIN (16 * KIB)
/* From this length, members share the work on one vector. */
#define SHARE_MIN (32 * KIB)
/* A longer block has left its writer's own cache by the time that it is written again. */
#define CACHED_MAX (512 * KIB)
#define BOUNCE (16 * KIB)

size_t shunt_mean_len(const struct shunt_stage *stage)
{
	const struct shunt_pass *pass = &stage->pass;
	const size_t *lens = pass->out.lens ?: pass->in.lens;
	size_t sum = 0;

	if (!lens)
		return pass->out.each;
	for (int i = 0; i < stage->size; i++)
		sum += lens[i];
	return sum / (size_t)stage->size;
}

bool shunt_direct_pays(const struct shunt_stage *stage)
{
	size_t least = SHUNT_DIRECT_MIN;

	if (stage->team->crowded)
		least = shunt_stage_is(stage, SHUNT_ROOTED) ? CROWDED_DIRECT_MIN
							    : CROWDED_EXCHANGE_MIN;
	else if (stage->size == 2 && stage->args->kind == SHUNT_ALLREDUCE)
		least = SHARE_MIN;
	return shunt_mean_len(stage) >= least;
}

/* Whether each member combines a slice of the vector for all. */
static bool is_sliced(const struct shunt_stage *stage)
{
	return stage->method == SHUNT_SLICED ||
	       (shunt_stage_is(stage, SHUNT_KIND(REDUCE) | SHUNT_KIND(ALLREDUCE)) &&
		stage->pass.out.each >= SHARE_MIN);
}

/*
 * Lines that another core has read are slow for their owner's ordinary stores,
 * the more so the farther it is. A string copy into such lines is not. So of a
 * pair, the writer copies, unless that would leave a near reader idle for long.
 */
static bool pushes_all(const struct shunt_stage *stage)
{
	if (stage->size > 2 || stage->pass.intake != SHUNT_TAKE_COPIES ||
	    stage->args->kind == SHUNT_SCAN)
		return false;
	return stage->far || shunt_stage_is(stage, ALL_TO_ALL) ||
	       shunt_mean_len(stage) < CACHED_MAX;
}

/* How much of the end of a block its writer copies. */
static size_t pushed_len(const struct shunt_stage *stage, const struct shunt_offer *writer,
			 size_t len)
{
	if (!writer->src || shunt_stage_is(stage, SHUNT_KIND_V(GATHER)))
		return len;
	if (len < SHARE_MIN || !shunt_stage_is(stage, SHUNT_KIND(BCAST) | SHUNT_KIND(EXSCAN)))
		return 0;
	return len / (size_t)stage->size & -(size_t)CACHE_LINE;
}

/* Where a buffer is in the heap, or 0. */
static uint64_t locate(const struct shunt_stage *stage, const char *buf, bool several,
		       const struct shunt_blocks *blocks)
{
	size_t len = several ? blocks->total : blocks->each;

	for (int i = 0; several && blocks->lens && i < stage->size; i++)
		len = MAX(len, blocks->lens[i] ? blocks->offsets[i] + blocks->lens[i] : 0);
	return shunt_heap_offset(&stage->ctx->shm->heap, buf, len);
}

/* The table is rewritten only where it changes, so that it stays in the neighbours' caches. */
static void enter_blocks(struct shunt_stage *stage, const struct shunt_blocks *blocks, bool written)
{
	for (int i = 0; blocks->lens && i < stage->size; i++) {
		struct shunt_span *entry = &stage->table[2 * i + written];

		if (entry->at != blocks->offsets[i] || entry->len != blocks->lens[i])
			*entry = (struct shunt_span){ blocks->offsets[i], blocks->lens[i] };
	}
}

static bool show_table(struct shunt_stage *stage)
{
	struct shunt_heap *heap = &stage->ctx->shm->heap;
	void *table = stage->table;

	if (!table && shunt_heap_zalloc(heap, shunt_table_len(stage), &table))
		return false;
	stage->table = table;
	enter_blocks(stage, &stage->pass.out, false);
	enter_blocks(stage, &stage->pass.in, true);
	stage->offer.table = shunt_heap_offset(heap, table, 1);
	return true;
}

bool shunt_direct_wanted(struct shunt_stage *stage)
{
	const struct shunt_pass *pass = &stage->pass;
	struct shunt_offer *offer = &stage->offer;
	bool sliced = is_sliced(stage), combines = shunt_stage_is(stage, SHUNT_REDUCTIONS);

	*offer = (struct shunt_offer){ locate(stage, pass->src, pass->spread, &pass->out),
				       locate(stage, pass->dst, pass->gathered, &pass->in),
				       .len = pass->spread ? pass->in.each : pass->out.each };
	if ((!offer->src && (sliced || pass->readers.count)) ||
	    (!offer->dst && pass->writers.count) ||
	    (pass->private_lens && !shunt_direct_pays(stage)))
		return false;
	/* Its results would overwrite what neighbours have yet to read. */
	if (shunt_in_place(stage->args) && !sliced &&
	    (combines || shunt_stage_is(stage, SHUNT_KIND_V(ALLTOALL))))
		return false;
	/* Operands have to be read where they lie, which between far cores costs their owner more.
	 */
	if (stage->far && combines && stage->args->kind != SHUNT_EXSCAN)
		return false;
	if (pushes_all(stage))
		offer->src = 0;
	return !(pass->out.lens || pass->in.lens) || show_table(stage);
}

static const struct shunt_offer *offer_of(const struct shunt_stage *stage, int neighbour)
{
	if (neighbour == stage->me)
		return &stage->offer;
	return &shunt_post_on(stage, stage->contacts[neighbour].board)->offer;
}

/* `len` bytes that lie `at` into an offered buffer; or NULL. */
static char *map(const struct shunt_stage *stage, int neighbour, uint64_t buf, size_t at,
		 size_t len)
{
	if (neighbour == stage->me)
		return shunt_view_at(&stage->ctx->shm->heap.view, buf + at, len);
	return shunt_peer_map(stage->contacts[neighbour].peer, buf + at, len);
}

/* Finds the block of `len` bytes that a neighbour has for this member, or keeps for its data. */
static int find_block(struct shunt_stage *stage, int neighbour, bool writing, size_t len,
		      char **block)
{
	const struct shunt_offer *offer = offer_of(stage, neighbour);
	bool several = writing ? stage->pass.gathered : stage->pass.spread;
	struct shunt_span span = { several ? stage->me * len : 0, offer->len };
	uint64_t table = shunt_read_once(offer->table);

	if (several && table) {
		const char *entry = map(stage, neighbour, table,
					(2 * stage->me + writing) * sizeof(span), sizeof(span));

		if (!entry)
			return shunt_stage_refuse(stage, neighbour);
		memcpy(&span, entry, sizeof(span));
	}
	stage->awaited = neighbour;
	if (span.len != len)
		return SHUNT_STAGE_MISMATCH;
	*block =
		len ? map(stage, neighbour, writing ? offer->dst : offer->src, span.at, len) : NULL;
	return *block || !len ? 0 : shunt_stage_refuse(stage, neighbour);
}

static void copy_own(const struct shunt_stage *stage)
{
	size_t len;
	const char *from;
	char *to;

	if (!shunt_party_has(stage->pass.writers, stage->me))
		return;
	from = shunt_out_block(&stage->pass, stage->me, &len);
	to = shunt_in_block(&stage->pass, stage->me, &len);
	if (from != to)
		shunt_copy_long(to, from, len);
}

static int pull(struct shunt_stage *stage, int writer)
{
	size_t len, part;
	char *to = shunt_in_block(&stage->pass, writer, &len), *from = NULL;
	int ret;

	part = len - pushed_len(stage, offer_of(stage, writer), len);
	if (writer == stage->me || part < MIN(len, 1))
		return 0;
	ret = find_block(stage, writer, false, len, &from);
	if (!ret && len)
		shunt_copy_long(to, from, part);
	stage->ctx->stats.bytes_direct += part;
	return ret;
}

/* Goes by way of the stack where the two places in a page would slow it: see SHUNT_SKEW. */
static void copy_out(struct shunt_stage *stage, void *to, const void *from, size_t len)
{
	char room[BOUNCE + SHUNT_HEAP_PAGE];
	char *bounce = room + ((uintptr_t)from + SHUNT_SKEW - (uintptr_t)room) % SHUNT_HEAP_PAGE;
	size_t lead = ((uintptr_t)to - (uintptr_t)from) % SHUNT_HEAP_PAGE;

	if (!stage->far || !lead || lead >= CACHE_LINE) {
		shunt_copy_across(&stage->push_copier, to, from, len);
		return;
	}
	for (size_t at = 0; at < len; at += BOUNCE) {
		size_t part = MIN(BOUNCE, len - at);

		shunt_copy_long(bounce, (const char *)from + at, part);
		/* Or the compiler would make one copy of the two. */
		__asm__ volatile("" : : "r"(bounce) : "memory");
		shunt_copy_across(&stage->push_copier, (char *)to + at, bounce, part);
	}
}

static int push(struct shunt_stage *stage, int reader)
{
	size_t len, part;
	const char *from = shunt_out_block(&stage->pass, reader, &len);
	char *to = NULL;
	int ret;

	part = pushed_len(stage, &stage->offer, len);
	if (reader == stage->me || part < MIN(len, 1))
		return 0;
	ret = find_block(stage, reader, true, len, &to);
	if (!ret && len)
		copy_out(stage, to + len - part, from + len - part, part);
	stage->ctx->stats.bytes_direct += part;
	return ret;
}

/* Each starts at another neighbour. */
static int copy_blocks(struct shunt_stage *stage)
{
	struct shunt_party writers = stage->pass.writers, readers = stage->pass.readers;
	int ret = 0;

	for (int i = 0; !ret && i < readers.count; i++)
		ret = push(stage, readers.members[i]);
	for (int i = 0; !ret && i < writers.count; i++)
		ret = pull(stage, writers.members[(stage->me + i) % writers.count]);
	return ret;
}

static int combine_own_result(struct shunt_stage *stage)
{
	const struct shunt_pass *pass = &stage->pass;
	size_t len = pass->in.each;

	for (int i = 0; i < pass->writers.count; i++) {
		int writer = pass->writers.members[i], ret;
		char *operand = (char *)shunt_out_block(pass, writer, &(size_t){ 0 });

		ret = writer == stage->me ? 0 : find_block(stage, writer, false, len, &operand);
		if (ret)
			return ret;
		stage->operands[i] = operand;
	}
	if (len && pass->writers.count)
		shunt_combine(stage, pass->writers.count, pass->dst, len);
	stage->ctx->stats.bytes_direct += len;
	return 0;
}

static int combine_slice(struct shunt_stage *stage)
{
	struct shunt_blocks slices = shunt_slices(stage, stage->pass.out.each);
	size_t at = shunt_block_at(&slices, stage->me), len = shunt_block_len(&slices, stage->me);
	bool rooted = stage->args->kind == SHUNT_REDUCE;
	int first = rooted ? stage->args->root : stage->args->kind == SHUNT_EXSCAN;
	int results = rooted ? 1 : stage->size - first;

	for (int i = 0; len && i < stage->size; i++) {
		stage->operands[i] = map(stage, i, offer_of(stage, i)->src, at, len);
		if (!stage->operands[i])
			return shunt_stage_refuse(stage, i);
	}
	for (int i = 0; len && i < results; i++) {
		stage->results[i] = map(stage, first + i, offer_of(stage, first + i)->dst, at, len);
		if (!stage->results[i])
			return shunt_stage_refuse(stage, first + i);
	}
	if (shunt_stage_is(stage, SHUNT_SCANS))
		shunt_combine_prefixes(stage, results, len);
	else
		shunt_combine_for_all(stage, stage->size, results, len);
	stage->ctx->stats.bytes_direct += len;
	return 0;
}

/*
 * Puts our post before our next look at the others': a member that withdraws sees
 * an offer, or its maker sees the withdrawal. Inlined, it draws a warning under TSan.
 */
static noinline void order_post(void)
{
	atomic_thread_fence(memory_order_seq_cst);
}

/* Only once it can read every board, as it must to withdraw the offer safely. */
static int make_offer(struct shunt_stage *stage)
{
	int outcome = shunt_claim_post(stage);

	for (int i = 0; i < stage->size && outcome >= 0; i++)
		if (i != stage->me && unlikely(!stage->contacts[i].board))
			outcome = shunt_reach(stage, i) ?: outcome;
	if (outcome != SHUNT_STAGE_DONE)
		return outcome;
	stage->post->offer = stage->offer;
	shunt_publish(stage, SHUNT_OFFERED, stage->everyone);
	if (stage->pass.intake == SHUNT_TAKE_COPIES)
		copy_own(stage);
	order_post();
	stage->phase = SHUNT_COLLECTING;
	stage->met = 0;
	return SHUNT_STAGE_MOVED;
}

/* DONE once every neighbour's post is in state `least` or beyond. The root is looked at first. */
static int await_state(struct shunt_stage *stage, uint32_t least, uint32_t *state)
{
	for (; stage->met < stage->size; stage->met++) {
		int turn = stage->args->root + stage->met;
		int neighbour = turn < stage->size ? turn : turn - stage->size, outcome;
		const struct shunt_post *post = NULL;

		if (neighbour == stage->me)
			continue;
		outcome = shunt_post_of(stage, neighbour, &post);
		if (outcome != SHUNT_STAGE_DONE)
			return outcome;
		*state = atomic_load_explicit(&post->pieces, memory_order_acquire);
		if (*state < least)
			return SHUNT_STAGE_STUCK;
	}
	stage->met = 0;
	return SHUNT_STAGE_DONE;
}

static int collect(struct shunt_stage *stage)
{
	uint32_t state = SHUNT_OFFERED;
	int outcome = await_state(stage, SHUNT_OFFERED, &state);

	if (state < SHUNT_WITHDRAWN) {
		shunt_script_pass(stage);
		shunt_pass_begin(stage);
		return SHUNT_STAGE_MOVED;
	}
	if (outcome != SHUNT_STAGE_DONE)
		return outcome;
	outcome = is_sliced(stage)			    ? combine_slice(stage)
		  : stage->pass.intake == SHUNT_TAKE_COPIES ? copy_blocks(stage)
							    : combine_own_result(stage);
	if (outcome)
		return outcome;
	shunt_publish(stage, SHUNT_WORKED, stage->everyone);
	stage->phase = SHUNT_CLOSING;
	return SHUNT_STAGE_MOVED;
}

int shunt_direct_step(struct shunt_stage *stage)
{
	if (stage->phase == SHUNT_OFFERING)
		return make_offer(stage);
	if (stage->phase == SHUNT_COLLECTING)
		return collect(stage);
	return await_state(stage, SHUNT_WORKED, &(uint32_t){ 0 });
}

/* A neighbour touches our buffers only while its own post is an offer. */
bool shunt_stage_abandon(struct shunt_stage *stage)
{
	if (stage->post_use->pass == stage->number &&
	    atomic_load_explicit(&stage->post->pieces, memory_order_relaxed) == SHUNT_OFFERED)
		shunt_publish(stage, SHUNT_WITHDRAWN, stage->everyone);
	if (stage->phase != SHUNT_COLLECTING && stage->phase != SHUNT_CLOSING)
		return true;
	order_post();
	for (int i = 0; i < stage->size; i++) {
		const struct shunt_post *post = NULL;

		if (i != stage->me && shunt_post_of(stage, i, &post) == SHUNT_STAGE_DONE &&
		    atomic_load_explicit(&post->pieces, memory_order_acquire) == SHUNT_OFFERED &&
		    !stage->contacts[i].peer->error)
			return false;
	}
	return true;
}
