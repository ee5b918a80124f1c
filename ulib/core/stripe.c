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

size_t shunt_stripe_window(const struct shunt_strand *strand)
{
	return MIN(strand->window, MAX((size_t)strand->rate * WINDOW_TIME, SHUNT_WINDOW_MIN));
}

unsigned int shunt_stripe_room(const struct shunt_peer *peer)
{
	unsigned int open = 0;

	for_each_strand_in(strand, peer, peer->usable)
		if (strand->flight < shunt_stripe_window(strand))
			open |= shunt_strand_bit(strand);
	return open;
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
		    least >= MAX(SHARE_MIN,
				 (speeds - speed(weakest)) * weakest->rail->latency_ns / 4))
			return finish;
		*strands &= ~shunt_strand_bit(weakest);
	}
}

struct shunt_share shunt_stripe_next(struct shunt_peer *peer, unsigned int strands,
				     unsigned int open, size_t left, size_t most, uint64_t now)
{
	struct shunt_strand *first = NULL;
	size_t part, len;
	double finish;

	if (!(strands & open))
		return (struct shunt_share){ 0 };
	finish = level(peer, &strands, left, now);
	for_each_strand_in(strand, peer, strands & open)
		if (!first || strand->free_at < first->free_at)
			first = strand;
	if (!first)
		return (struct shunt_share){ 0 };
	part = MAX(MIN((size_t)first->rate * PART_TIME, first->window / 2), PART_MIN);
	len = roundup((size_t)share_of(first, finish, now) + 1, CACHE_LINE);
	len = MIN(len, part);
	return (struct shunt_share){ first, MIN(len + SHARE_MIN > left ? left : len, most) };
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
