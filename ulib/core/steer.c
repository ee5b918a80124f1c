// SPDX-License-Identifier: MIT
/* Chooses the strands that carry a peer's traffic, and the one that delivers a short packet first.
 */
#include "core/message.h"

/* Short packets leave a strand with this much unacknowledged, and stay on the next for a detour. */
#define BUSY SHUNT_WINDOW_MIN
#define DETOUR (16 * KIB)

static enum shunt_tier tier_in_use(const struct shunt_peer *peer)
{
	enum shunt_tier working = SHUNT_TIERS, sound = SHUNT_TIERS;

	for_each_strand(strand, peer) {
		if (strand->resumed)
			working = MIN(working, strand->tier);
		if (!strand->fault)
			sound = MIN(sound, strand->tier);
	}
	return working < SHUNT_TIERS ? working : sound;
}

/* Of the strands that are as good as the first, each pair of ranks takes another. */
static struct shunt_strand *find_home(struct shunt_peer *peer)
{
	struct shunt_strand *alike[SHUNT_STRANDS_MAX];
	unsigned int count = 0;

	for_each_strand_in(strand, peer, peer->planned)
		if (!count ||
		    (strand->far == alike[0]->far && strand->nominal == alike[0]->nominal &&
		     strand->rail->transport == alike[0]->rail->transport))
			alike[count++] = strand;
	return count ? alike[(unsigned int)(peer->ctx->host.rank + peer->rank - 1) % count] : NULL;
}

static void plan(struct shunt_peer *peer, enum shunt_tier tier)
{
	uint64_t most = peer->ctx->settings.max_rails;
	unsigned int usable = 0, planned = 0;
	bool all_keyed = true;

	for_each_strand(strand, peer) {
		if (strand->tier != tier || strand->fault)
			continue;
		if (strand->resumed && usable++ < most)
			peer->usable |= shunt_strand_bit(strand);
		if (planned++ >= most && !(peer->usable & shunt_strand_bit(strand)))
			continue;
		peer->planned |= shunt_strand_bit(strand);
		all_keyed &= strand->rail->ops->transfer != NULL;
		peer->keyed_rails |= shunt_key_bit(strand->rail->index);
	}
	if (!all_keyed)
		peer->keyed_rails = 0;
}

void shunt_steer_review(struct shunt_peer *peer)
{
	enum shunt_tier tier = tier_in_use(peer);
	struct shunt *ctx = peer->ctx;

	peer->usable = peer->planned = peer->keyed_rails = 0;
	if (!peer->error)
		plan(peer, tier);
	peer->striped = !powerof2(peer->planned);
	peer->home = find_home(peer);
	if (peer->rail && peer->home) {
		peer->rail = peer->home->rail;
		peer->short_max = shunt_short_limit(peer);
	}
	shunt_steer(peer);
	if (peer->usable && tier == SHUNT_TIER_FALLBACK && !ctx->warned_fallback) {
		shunt_warn("rank %d cannot reach rank %d on %s by RDMA; falling back to %s",
			   ctx->host.rank, peer->rank, peer->host_name,
			   shunt_transport_names[peer->rail->transport]);
		ctx->warned_fallback = true;
	}
}

/* What a short packet takes on an idle strand. */
static uint64_t delay(const struct shunt_strand *strand)
{
	return strand->round_trip / 2 + shunt_strand_time(strand, SHUNT_UNSTRIPED_MAX);
}

/* Timings are noisy, and staying at home lets acknowledgements ride on the answers. */
static bool is_clearly_quicker(const struct shunt_strand *strand, const struct shunt_strand *other)
{
	return MIN(strand->echoes, other->echoes) >= SHUNT_ECHOES &&
	       2 * (delay(strand) + strand->rail->latency_ns) < delay(other);
}

static uint64_t backlog(const struct shunt_strand *strand)
{
	return delay(strand) + shunt_strand_time(strand, strand->flight);
}

void shunt_steer(struct shunt_peer *peer)
{
	struct shunt_strand *best =
		peer->home && peer->usable & shunt_strand_bit(peer->home) ? peer->home : NULL;

	for_each_strand_in(strand, peer, peer->usable)
		if (!best || is_clearly_quicker(strand, best))
			best = strand;
	peer->steer_at = SIZE_MAX;
	if (best && peer->striped) {
		peer->steer_at = BUSY;
		if (best->flight >= peer->steer_at) {
			for_each_strand_in(strand, peer, peer->usable)
				if (backlog(strand) < backlog(best))
					best = strand;
			peer->steer_at = best->flight + DETOUR;
		}
	}
	peer->express = best;
	shunt_peer_gate(peer);
}
