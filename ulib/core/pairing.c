// SPDX-License-Identifier: MIT
/*
 * Pairs one rank's rails with another's. Both ranks run this on the same input
 * and get the same pairs in the same places, so a pair's index names it.
 */
#include "core/rails.h"

/* A rail this many times slower than the best of its transport is only a spare. */
#define SLOW_FACTOR 8

struct search {
	const struct shunt_pairing *pairing;
	struct shunt_pair *pairs;
	unsigned int count;
};

static const struct shunt_port *end_of(const struct search *search, const struct shunt_pair *pair,
				       int side)
{
	return &search->pairing->sides[side].list[pair->ends[side]];
}

static uint32_t rate_of(const struct search *search, const struct shunt_pair *pair)
{
	return MIN(end_of(search, pair, 0)->bytes_per_us, end_of(search, pair, 1)->bytes_per_us);
}

static int reach_of(const struct search *search, const struct shunt_pair *pair)
{
	return search->pairing->reach[pair->ends[0]][pair->ends[1]];
}

/* Steps through all pairs of rails that reach each other, starting from first_pair. */
static bool next_pair(const struct search *search, struct shunt_pair *pair)
{
	const struct shunt_ports *sides = search->pairing->sides;

	for (;;) {
		if (++pair->ends[1] >= sides[1].count) {
			pair->ends[1] = 0;
			pair->ends[0]++;
		}
		if (pair->ends[0] >= sides[0].count)
			return false;
		pair->direct = reach_of(search, pair) >= SHUNT_REACH_DIRECT;
		if (reach_of(search, pair) > SHUNT_REACH_NONE)
			return true;
	}
}

static const struct shunt_pair first_pair = { .ends = { 0, UINT8_MAX } };

static void strike_twins(struct shunt_pairing *pairing)
{
	uint32_t twins[2] = { 0 };

	for (int low = 0; low < pairing->sides[0].count; low++) {
		for (int high = 0; high < pairing->sides[1].count; high++) {
			if (pairing->reach[low][high] == SHUNT_REACH_TWIN) {
				twins[0] |= 1U << low;
				twins[1] |= 1U << high;
			}
		}
	}
	for (int low = 0; low < pairing->sides[0].count; low++)
		for (int high = 0; high < pairing->sides[1].count; high++)
			if ((twins[0] >> low | twins[1] >> high) & 1)
				pairing->reach[low][high] = SHUNT_REACH_NONE;
}

/* How many of the pairs so far have this end of `pair`. */
static int uses(const struct search *search, const struct shunt_pair *pair, int side)
{
	int count = 0;

	for (unsigned int i = 0; i < search->count; i++)
		count += search->pairs[i].ends[side] == pair->ends[side];
	return count;
}

/* A rail's place among those of its transport. */
static int position(const struct search *search, const struct shunt_pair *pair, int side)
{
	const struct shunt_port *port = end_of(search, pair, side);
	int count = 0;

	for (int i = 0; i < pair->ends[side]; i++)
		count += search->pairing->sides[side].list[i].transport == port->transport;
	return count;
}

/* 0 for a pair that adds nothing. On one subnet a rail may serve several of the other host's. */
static int merit(const struct search *search, const struct shunt_pair *pair)
{
	int low = uses(search, pair, 0), high = uses(search, pair, 1);

	if ((low && high) || ((low || high) && !pair->direct))
		return 0;
	return reach_of(search, pair) * 64 - (low + high) * 2 +
	       (position(search, pair, 0) == position(search, pair, 1));
}

static void match(struct search *search, enum shunt_transport_id transport, enum shunt_tier tier)
{
	for (int i = 0; i < SHUNT_PORTS_MAX && search->count < SHUNT_STRANDS_MAX; i++) {
		struct shunt_pair best = first_pair;
		int most = 0;

		for (struct shunt_pair pair = first_pair; next_pair(search, &pair);) {
			if (end_of(search, &pair, 0)->transport == transport &&
			    merit(search, &pair) > most) {
				most = merit(search, &pair);
				best = pair;
			}
		}
		if (!most)
			return;
		best.tier = tier;
		search->pairs[search->count++] = best;
		if (reach_of(search, &best) == SHUNT_REACH_LOCAL)
			return;
	}
}

/* Lower is better, after the pairs from `first` up to `placed`. */
static uint64_t demerit(const struct search *search, const struct shunt_pair *pair,
			unsigned int first, unsigned int placed)
{
	uint64_t repeats = 0, far = 0;

	for (int side = 0; side < 2; side++) {
		const struct shunt_port *port = end_of(search, pair, side);

		far += port->far;
		for (unsigned int i = first; i < placed; i++)
			repeats +=
				end_of(search, &search->pairs[i], side)->adapter == port->adapter;
	}
	return (uint64_t)pair->tier << 48 | (uint64_t)!pair->direct << 44 | repeats << 36 |
	       far << 32 | (UINT32_MAX - rate_of(search, pair));
}

/* Orders the pairs from `first` on, which are of one transport. */
static void rank_pairs(struct search *search, unsigned int first)
{
	struct shunt_pair *pairs = search->pairs;
	uint32_t fastest = 0;

	for (unsigned int i = first; i < search->count; i++)
		fastest = MAX(fastest, rate_of(search, &pairs[i]));
	for (unsigned int i = first; i < search->count; i++)
		if (rate_of(search, &pairs[i]) * SLOW_FACTOR < fastest)
			pairs[i].tier = MAX(pairs[i].tier, SHUNT_TIER_SPARE);
	for (unsigned int placed = first; placed < search->count; placed++) {
		unsigned int best = placed;
		struct shunt_pair pair;

		for (unsigned int i = placed + 1; i < search->count; i++)
			if (demerit(search, &pairs[i], first, placed) <
			    demerit(search, &pairs[best], first, placed))
				best = i;
		pair = pairs[best];
		memmove(&pairs[placed + 1], &pairs[placed], (best - placed) * sizeof(pair));
		pairs[placed] = pair;
	}
}

/* Rails that each have a partner on their own subnet are unlikely to reach each other. */
static bool is_spare(const struct search *search, const struct shunt_pair *pair)
{
	bool partnered[2] = { false };

	for (unsigned int i = 0; i < search->count; i++) {
		const struct shunt_pair *other = &search->pairs[i];
		bool same[2] = { other->ends[0] == pair->ends[0], other->ends[1] == pair->ends[1] };
		bool same_transport =
			end_of(search, other, 0)->transport == end_of(search, pair, 0)->transport;

		if ((same[0] && same[1]) ||
		    (same_transport && (other->tier == SHUNT_TIER_FALLBACK ||
					reach_of(search, other) == SHUNT_REACH_LOCAL)))
			return false;
		partnered[0] |= same[0] && other->direct;
		partnered[1] |= same[1] && other->direct;
	}
	return pair->direct || !partnered[0] || !partnered[1];
}

static bool has_transport(const struct shunt_ports *ports, enum shunt_transport_id transport)
{
	for (int i = 0; i < ports->count; i++)
		if (ports->list[i].transport == transport)
			return true;
	return false;
}

unsigned int shunt_pair_rails(struct shunt_pairing *pairing,
			      struct shunt_pair pairs[SHUNT_STRANDS_MAX])
{
	struct search search = { pairing, pairs, 0 };
	enum shunt_tier tier = SHUNT_TIER_MATCHED;

	strike_twins(pairing);
	match(&search, SHUNT_TRANSPORT_SHM, tier);
	if (search.count)
		return search.count;
	for (int transport = SHUNT_TRANSPORT_SHM + 1; transport < SHUNT_TRANSPORT_COUNT;
	     transport++) {
		unsigned int first = search.count;

		match(&search, transport, tier);
		rank_pairs(&search, first);
		if (!pairing->mix && has_transport(&pairing->sides[0], transport) &&
		    has_transport(&pairing->sides[1], transport))
			tier = SHUNT_TIER_FALLBACK;
	}
	for (struct shunt_pair pair = first_pair;
	     search.count < SHUNT_STRANDS_MAX && next_pair(&search, &pair);) {
		pair.tier = SHUNT_TIER_SPARE;
		if (is_spare(&search, &pair))
			pairs[search.count++] = pair;
	}
	return search.count;
}
