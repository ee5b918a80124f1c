// SPDX-License-Identifier: MIT
/*
 * Divides long data between strands by their rates and by what they already have
 * to carry. It is given out in parts, each strand within a window, and the rest
 * is divided anew for each part: so a wrong or outdated rate costs little.
 */
#include "core/peer.h"

/* In milliseconds at a strand's rate: its window, and one part. */
#define WINDOW_TIME 8
#define PART_TIME 1
#define PART_MIN (16 * KIB)
#define SHARE_MIN 512
/* All that a packet costs, with its acknowledgement, over what it costs to send. */
#define BOTH_ENDS 3

static size_t window_of(const struct shunt_strand *strand)
{
	return MIN(strand->window, MAX((size_t)strand->rate * WINDOW_TIME, SHUNT_WINDOW_MIN));
}

unsigned int shunt_stripe_room(const struct shunt_peer *peer)
{
	unsigned int open = 0;

	for_each_strand_in(strand, peer, peer->usable)
		if (strand->flight < window_of(strand))
			open |= shunt_strand_bit(strand);
	return open;
}

/* The CPU time, in nanoseconds, that one more packet costs its sender. */
static double packet_cost(const struct shunt_strand *strand)
{
	return strand->rail->latency_ns / 3.0 * MAX(strand->peer->ctx->crowding, 1);
}

/* In bytes a nanosecond. */
static double speed(const struct shunt_strand *strand)
{
	return (double)strand->rate / MILLISECOND;
}

static double busy_for(const struct shunt_strand *strand, uint64_t now)
{
	return strand->free_at > now ? (double)(strand->free_at - now) : 0;
}

static double share_of(const struct shunt_strand *strand, double finish, uint64_t now)
{
	return (finish - busy_for(strand, now)) * speed(strand);
}

/*
 * When `*strands` would finish together. Leaves out, one by one, those whose
 * share would save less time than it takes the CPU to post it.
 */
static double level(struct shunt_peer *peer, unsigned int *strands, size_t left, uint64_t now)
{
	for (;;) {
		double bytes = (double)left, speeds = 0, finish, least = 0;
		const struct shunt_strand *weakest = NULL;

		for_each_strand_in(strand, peer, *strands) {
			bytes += busy_for(strand, now) * speed(strand);
			speeds += speed(strand);
		}
		finish = bytes / speeds;
		for_each_strand_in(strand, peer, *strands) {
			double share = share_of(strand, finish, now);

			/* Of strands that are much alike, the express one is the last to go. */
			if (strand == peer->express && share > 0)
				share *= 1.5;
			if (!weakest || share < least) {
				weakest = strand;
				least = share;
			}
		}
		if (!weakest || powerof2(*strands) ||
		    least >= MAX(SHARE_MIN, (speeds - speed(weakest)) * packet_cost(weakest)))
			return finish;
		*strands &= ~shunt_strand_bit(weakest);
	}
}

/* The whole share of the one among `open` that is free first. */
static struct shunt_share first_share(struct shunt_peer *peer, unsigned int strands,
				      unsigned int open, size_t left, uint64_t now)
{
	double finish = strands & open ? level(peer, &strands, left, now) : 0;
	struct shunt_strand *first = NULL;
	size_t len;

	for_each_strand_in(strand, peer, strands & open)
		if (!first || strand->free_at < first->free_at)
			first = strand;
	if (!first)
		return (struct shunt_share){ 0 };
	len = roundup((size_t)share_of(first, finish, now) + 1, CACHE_LINE);
	return (struct shunt_share){ first, len + SHARE_MIN > left ? left : len };
}

struct shunt_share shunt_stripe_share(struct shunt_peer *peer, unsigned int strands, size_t left,
				      uint64_t now)
{
	return first_share(peer, strands, strands, left, now);
}

struct shunt_share shunt_stripe_part(struct shunt_peer *peer, unsigned int strands,
				     unsigned int open, size_t left, uint64_t now)
{
	struct shunt_share share = first_share(peer, strands, open, left, now);
	size_t part;

	if (!share.strand)
		return share;
	part = MAX(MIN((size_t)share.strand->rate * PART_TIME, share.strand->window / 2), PART_MIN);
	if (share.len > part + SHARE_MIN)
		share.len = part;
	return share;
}

/* Whole messages keep the rails just as busy with fewer packets, if they come out even enough. */
unsigned int shunt_stripe_strands(struct shunt_peer *peer, size_t len, unsigned int fan,
				  unsigned int turn)
{
	const struct shunt_strand *strands[SHUNT_STRANDS_MAX];
	double speeds = 0, slowest = 0;
	unsigned int count = 0, turns;

	if (fan < 2)
		return peer->usable;
	for_each_strand_in(strand, peer, peer->usable) {
		/* A measured rate includes the wait for the other ranks on the CPU. */
		double own = speed(strand) * (MAX(peer->ctx->crowding, 2) - 1);

		slowest = count ? MIN(slowest, own) : own;
		speeds += own;
		strands[count++] = strand;
	}
	if (!count)
		return 0;
	turns = howmany(fan, count);
	/* The CPUs of both ends work while the wires do; the slower of the two sets the pace. */
	if ((double)len * turns / slowest >
	    MAX((double)len * fan / speeds, fan * count * BOTH_ENDS * packet_cost(strands[0])))
		return peer->usable;
	return shunt_strand_bit(strands[turn % count]);
}

struct shunt_strand *shunt_stripe_whole(struct shunt_peer *peer, unsigned int strands, size_t len,
					uint64_t now)
{
	struct shunt_strand *best = NULL;
	uint64_t soonest = UINT64_MAX;

	for_each_strand_in(strand, peer, strands) {
		uint64_t arrival = MAX(strand->free_at, now) + shunt_strand_time(strand, len);

		if (arrival < soonest) {
			soonest = arrival;
			best = strand;
		}
	}
	return best;
}

void shunt_stripe_load(struct shunt_strand *strand, size_t len, uint64_t now)
{
	strand->free_at = MAX(strand->free_at, now) + shunt_strand_time(strand, len);
	strand->loaded = true;
}

bool shunt_stripe_explore(struct shunt_peer *peer)
{
	uint32_t fastest = 0;

	for_each_strand(strand, peer)
		if (strand->loaded)
			fastest = MAX(fastest, strand->rate);
	for_each_strand(strand, peer) {
		if (!strand->loaded && strand->flight < SHUNT_WINDOW_MIN / 2) {
			strand->rate = MAX(strand->rate, MIN(2 * strand->rate, fastest));
			strand->window = SHUNT_WINDOW_MIN;
		}
		/* Its stamp tells the peer the lag of a packet that takes no time to send. */
		if (strand->loaded && strand == peer->express)
			shunt_acknowledge(strand, SHUNT_ACK_PLAIN);
		strand->loaded = false;
	}
	return fastest;
}
