// SPDX-License-Identifier: MIT
/* A stage's life, its contacts with the neighbours, and the loop that drives a call. */
#include <sched.h>

#include "collectives/node/piece.h"

/* Looks before a wait is left to the core: some microseconds. A yield counts as many. */
#define PATIENCE 512U
#define YIELD_COST 32U
/* Steps in one go of a nonblocking call. */
#define STEPS_MAX 16
/* A prime, so that no short cycle of calls keeps missing it. */
#define SOUNDING_INTERVAL 17
#define SOUNDING_MAX MIB
/* Reading the clock, and a line from a core that shares no cache with this one. */
#define FAR_NS 130

int shunt_stage_alloc(struct shunt_stage *stage, size_t len, char **buffers)
{
	void *block;
	int ret = shunt_heap_alloc(&stage->ctx->shm->heap, SHUNT_SKEW + len, &block);

	if (!ret)
		*buffers = (char *)block + SHUNT_SKEW;
	return ret;
}

void shunt_stage_free(struct shunt_stage *stage, char *buffers, size_t len)
{
	if (buffers)
		shunt_heap_free(&stage->ctx->shm->heap, buffers - SHUNT_SKEW, SHUNT_SKEW + len);
}

void shunt_stage_close(struct shunt_stage *stage, bool quiet)
{
	struct shunt_heap *heap = &stage->ctx->shm->heap;

	if (quiet) {
		shunt_stage_free(stage, stage->buffers, SHUNT_BUFFERS * stage->room);
		shunt_stage_free(stage, stage->trays[0], 2 * SHUNT_TRAY);
	}
	if (quiet && stage->table)
		shunt_heap_free(heap, stage->table, shunt_table_len(stage));
	shunt_stage_drop_layout(stage);
	free(stage->spare.base);
	free(stage->scratch.base);
	free(stage->contacts);
	free(stage->operands);
	free(stage->results);
	free(stage->lens);
	free(stage->offsets);
	free(stage);
}

int shunt_stage_open(struct shunt_team *team, struct shunt_stage **result)
{
	size_t size = (size_t)team->neighbour_count;
	struct shunt_stage *stage;

	*result = NULL;
	if (size == 1)
		return 0;
	stage = calloc(1, sizeof(*stage));
	if (!stage)
		return shunt_fail_memory();
	stage->team = team;
	stage->ctx = team->ctx;
	stage->me = team->neighbour_index;
	stage->size = team->neighbour_count;
	stage->board = team->root;
	stage->number = 1;
	stage->post = stage->board->posts;
	stage->post_use = stage->post_uses;
	stage->contacts = calloc(size, sizeof(*stage->contacts));
	stage->operands = calloc(size, sizeof(*stage->operands));
	stage->results = calloc(size, sizeof(*stage->results));
	stage->lens = calloc(size, sizeof(*stage->lens));
	stage->offsets = calloc(size, sizeof(*stage->offsets));
	if (!stage->contacts || !stage->operands || !stage->results || !stage->lens ||
	    !stage->offsets || shunt_stage_lay_out(stage)) {
		shunt_stage_close(stage, true);
		return shunt_fail_memory();
	}
	/* A member never waits for itself. */
	stage->contacts[stage->me].pass = UINT64_MAX;
	shunt_report(stage, 0);
	stage->far =
		size == 2 && team->neighbours[0].place.cache != team->neighbours[1].place.cache;
	*result = stage;
	return 0;
}

struct shunt_peer *shunt_stage_introduce(struct shunt_stage *stage, int neighbour)
{
	struct shunt_peer *peer =
		shunt_team_peer(stage->team, stage->team->neighbours[neighbour].rank);

	if (peer && peer->link) {
		stage->contacts[neighbour].peer = peer;
		shunt_link_notify(peer->link);
	}
	return peer;
}

int shunt_stage_meet(struct shunt_stage *stage, int neighbour)
{
	struct shunt_partner *contact = &stage->contacts[neighbour];
	struct shunt_peer *peer = contact->peer ?: shunt_stage_introduce(stage, neighbour);
	uint64_t root = stage->team->neighbours[neighbour].root;

	if (!peer)
		return -EIO;
	if (peer->error && !peer->link)
		return shunt_peer_error(peer);
	if (peer->link && peer->link->view.fd < 0)
		return SHUNT_STAGE_STUCK;
	if (root % alignof(struct shunt_board) == 0)
		contact->board = shunt_peer_map(peer, root, sizeof(*contact->board));
	if (!contact->board)
		return shunt_stage_refuse(stage, neighbour);
	if (stage->size == 2 && !stage->team->crowded)
		stage->other = contact;
	return SHUNT_STAGE_DONE;
}

/*
 * A hypervisor moves cores about, so places do not tell the distance. The beacon
 * is in the other's cache, unless this call has been long enough to push it out.
 */
static void take_sounding(struct shunt_stage *stage)
{
	uint64_t start = shunt_now(stage->ctx);
	uint64_t beacon = atomic_load_explicit(&stage->other->board->beacon, memory_order_relaxed);
	uint64_t time = shunt_now(stage->ctx) - start;

	if (beacon == stage->number && shunt_mean_len(stage) <= SOUNDING_MAX)
		stage->far = time >= FAR_NS;
}

static int prepare(struct shunt_stage *stage)
{
	int ret;

	shunt_script_flat(stage);
	ret = shunt_script_choose(stage);
	if (unlikely(ret))
		return ret;
	stage->sounding =
		stage->other && stage->pass.open && stage->number % SOUNDING_INTERVAL == 0;
	if (stage->sounding)
		atomic_store_explicit(&stage->board->beacon, stage->number, memory_order_relaxed);
	if (stage->pass.open && shunt_direct_wanted(stage)) {
		stage->phase = SHUNT_OFFERING;
		return 0;
	}
	shunt_script_pass(stage);
	shunt_pass_begin(stage);
	/* By shunt_pair_run(). */
	if (stage->post_use->pass == stage->number)
		stage->posted = stage->to_post;
	return 0;
}

static int step(struct shunt_stage *stage)
{
	int outcome = stage->phase == SHUNT_PREPARING ? prepare(stage) : 0;
	bool staging = stage->phase == SHUNT_STAGING;

	if (unlikely(outcome))
		return outcome;
	outcome = staging ? shunt_pass_step(stage) : shunt_direct_step(stage);
	if (outcome != SHUNT_STAGE_DONE)
		return outcome;
	if (unlikely(stage->sounding))
		take_sounding(stage);
	shunt_pass_end(stage);
	shunt_notify(stage, stage->pass.open ? stage->everyone : stage->pass.writers);
	if (stage->other && staging && !stage->swaps && stage->to_post && stage->pass.readers.count)
		shunt_look_ahead(stage, stage->stride);
	else
		shunt_prefetch(stage->post, 1, true);
	stage->step++;
	if (!staging || !shunt_script_pass(stage))
		return SHUNT_STAGE_DONE;
	shunt_pass_begin(stage);
	return SHUNT_STAGE_MOVED;
}

/* Whether some rank on this CPU could use a turn: it is awaited, or has not got this far. */
static bool mate_lags(struct shunt_stage *stage)
{
	uint64_t reached =
		stage->number << 24 | (stage->phase == SHUNT_CLOSING ? 1 : stage->taken & 0xffffff);

	atomic_store_explicit(&stage->board->reached, reached, memory_order_relaxed);
	for (int i = 0; i < stage->mates.count; i++) {
		int mate = stage->mates.members[i];
		const struct shunt_board *board = stage->contacts[mate].board;

		if (mate == stage->awaited || !board ||
		    (atomic_load_explicit(&board->reached, memory_order_relaxed) < reached &&
		     atomic_load_explicit(&board->pass, memory_order_relaxed) <= stage->number))
			return true;
	}
	return !stage->mates.count;
}

static bool linger(struct shunt_stage *stage)
{
	struct shunt *ctx = stage->ctx;

	if (stage->patience < YIELD_COST || ctx->held || ctx->requests.pending)
		return false;
	if (ctx->crowded && mate_lags(stage)) {
		stage->patience -= YIELD_COST;
		sched_yield();
	} else {
		stage->patience--;
		cpu_relax();
	}
	return true;
}

int shunt_stage_advance(struct shunt_stage *stage, bool blocking)
{
	struct shunt *ctx = stage->ctx;
	int steps = 0;

	for (;;) {
		int outcome = step(stage);

		if (outcome == SHUNT_STAGE_MOVED) {
			stage->patience = PATIENCE;
			if (++steps >= STEPS_MAX &&
			    (!blocking || ctx->requests.pending || shunt_lock_wanted(&ctx->lock)))
				return outcome;
		} else if (outcome != SHUNT_STAGE_STUCK) {
			return outcome;
		} else if (!blocking || !linger(stage)) {
			return steps ? SHUNT_STAGE_MOVED : SHUNT_STAGE_STUCK;
		}
	}
}

int shunt_stage_start(struct shunt_stage *stage, const struct shunt_stage_call *call, bool blocking)
{
	static const struct shunt_reducer bytes = { .size = 1 };

	stage->args = call->args;
	stage->reducer = shunt_stage_is(stage, SHUNT_REDUCTIONS) ? call->reducer : &bytes;
	stage->signature = call->signature;
	stage->phase = SHUNT_PREPARING;
	stage->step = 0;
	stage->taken = 0;
	stage->patience = PATIENCE;
	/* A caller that has other work leaves the bulk of this to whoever makes progress. */
	return blocking ? shunt_stage_advance(stage, true) : step(stage);
}

int shunt_stage_awaited(const struct shunt_stage *stage)
{
	return stage->awaited;
}
