// SPDX-License-Identifier: MIT
/*
 * Measures strands. Packets are timed by their receiver, which reports the rate;
 * RDMA by its initiator. Data took the time since it set out, or since the data
 * before it arrived, whichever is shorter: so idleness and queueing do not count.
 * If it arrived while this rank was not looking, it is taken to have been as quick
 * as is usual for the peer: so only evidence sets one strand apart from the others.
 */
#include "core/peer.h"

/*
 * How long the past takes to fade, and what remains of it after a lull. With a
 * short memory, shares swing between links that let a burst through.
 */
#define MEMORY (200 * MILLISECOND)
#define MEMORY_LEAST 0.25F
/* One sample this many times slower than the rest is put down to a busy CPU; two are believed. */
#define OUTLIER 8
/* A rate is reported after so many bytes; after the lesser if it has changed by a quarter. */
#define REPORT_AFTER (32 * KIB)
#define REPORT_CHANGE_AFTER (8 * KIB)
/* Two clocks drift apart by less than one part in this; a lag that is older is forgotten. */
#define DRIFT 8192
#define LAG_LIFE (100 * SECOND)
#define STOPWATCH_TIME (50 * MILLISECOND)

void shunt_meter_poll(struct shunt *ctx)
{
	struct shunt_stopwatch *stopwatch = &ctx->stopwatch;

	stopwatch->previous_poll = stopwatch->poll;
	stopwatch->poll = shunt_now(ctx);
	if (stopwatch->poll > stopwatch->until)
		stopwatch->until = 0;
}

/* When what has just turned up was last seen to be missing. A sleeper is woken at once. */
static uint64_t last_missed(struct shunt *ctx, uint64_t now)
{
	struct shunt_stopwatch *stopwatch = &ctx->stopwatch;

	if (!stopwatch->until || ctx->armed)
		stopwatch->poll = stopwatch->previous_poll = now;
	stopwatch->until = now + STOPWATCH_TIME;
	return stopwatch->previous_poll;
}

/* The time that `len` bytes take on a strand that falls as far short as the peer's do together. */
static float usual_time(const struct shunt_strand *strand, enum shunt_metered what, size_t len)
{
	float time = 0, nominal_time = 0;

	for_each_strand(other, strand->peer) {
		time += other->meters[what].time;
		nominal_time += other->meters[what].bytes / (float)other->nominal;
	}
	return (float)len / (float)strand->nominal *
	       (nominal_time > 0 ? time / nominal_time : MILLISECOND);
}

/* Takes in `len` bytes that set out at `start`. */
static void sample(struct shunt_strand *strand, enum shunt_metered what, size_t len, uint64_t start,
		   uint64_t now)
{
	struct shunt_meter *meter = &strand->meters[what];
	float usual = usual_time(strand, what, len);
	float most = OUTLIER * MAX(usual, (float)len * meter->time / MAX(meter->bytes, 1));
	uint64_t missed = last_missed(strand->peer->ctx, now), end;
	float memory, taken;

	start = MIN(MAX(start, meter->last), now);
	end = MIN(MAX(start + (uint64_t)usual, missed), now);
	memory = MAX(1 - (float)(end - meter->last) / MEMORY, MEMORY_LEAST);
	taken = (float)(end - start);
	meter->bytes = meter->bytes * memory + (float)len;
	meter->time = meter->time * memory + (meter->doubtful ? taken : MIN(taken, most));
	meter->doubtful = taken > most;
	meter->last = end;
}

/* Short data passes through a link's buffers faster than the link can go on. */
static uint32_t bounded(const struct shunt_strand *strand, float rate)
{
	return (uint32_t)MAX(MIN(rate, 2.0F * (float)strand->nominal), 1);
}

static uint32_t rate_of(const struct shunt_strand *strand, enum shunt_metered what)
{
	const struct shunt_meter *meter = &strand->meters[what];

	return bounded(strand, meter->bytes * (float)MILLISECOND / MAX(meter->time, 1));
}

/* How much longer a packet has been on its way than the quickest. */
static uint64_t age(struct shunt_peer *peer, uint32_t stamp, uint64_t now)
{
	uint32_t lag = (uint32_t)now - stamp;
	uint64_t since = now - peer->lag_at;
	int32_t excess = (int32_t)(lag - peer->lag - (uint32_t)(since / DRIFT));

	if (excess > 0 && peer->lag_at && since < LAG_LIFE)
		return (uint64_t)excess;
	peer->lag = lag;
	peer->lag_at = now;
	return 0;
}

bool shunt_meter_arrival(struct shunt_strand *strand, const struct shunt_header *header)
{
	uint64_t now = shunt_now(strand->peer->ctx);
	uint32_t rate;

	sample(strand, SHUNT_ARRIVALS, header->len, now - age(strand->peer, header->rank, now),
	       now);
	strand->unreported += header->len;
	if (strand->unreported < REPORT_CHANGE_AFTER)
		return false;
	rate = rate_of(strand, SHUNT_ARRIVALS);
	return strand->unreported >= REPORT_AFTER ||
	       MAX(rate, strand->reported) / 5 > MIN(rate, strand->reported) / 4;
}

uint32_t shunt_meter_report(struct shunt_strand *strand)
{
	return strand->unreported ? rate_of(strand, SHUNT_ARRIVALS) : 0;
}

/* A strand that has not been measured is taken to fall as far short as this one. */
static void set_rate(struct shunt_strand *measured, uint32_t rate)
{
	float ratio = (float)rate / (float)measured->nominal;

	for_each_strand(strand, measured->peer)
		if (!strand->measured)
			strand->rate = bounded(strand, ratio * (float)strand->nominal);
	measured->rate = bounded(measured, (float)rate);
	measured->measured = true;
}

/* At `then` the strand had `flight` bytes still to deliver, or less if they were few. */
static void correct_backlog(struct shunt_strand *strand, uint64_t then, uint64_t now)
{
	uint64_t time = shunt_strand_time(strand, strand->flight);

	strand->free_at =
		strand->flight > REPORT_AFTER ? then + time : MIN(strand->free_at, now + time);
}

static void take_echo(struct shunt_strand *strand, uint64_t sent, uint64_t now)
{
	uint32_t time = (uint32_t)MIN(now - sent, UINT32_MAX);

	strand->probing = false;
	strand->peer->answered_at = MAX(strand->peer->answered_at, sent);
	strand->round_trip = strand->echoes++ ? MIN(strand->round_trip, time) : time;
}

void shunt_meter_ack(struct shunt_strand *strand, const struct shunt_header *header)
{
	uint64_t now = shunt_now(strand->peer->ctx);
	uint64_t then = now - age(strand->peer, header->rank, now);

	if (header->flags & SHUNT_ACK_ECHO && header->tag <= now)
		take_echo(strand, header->tag, now);
	if (header->id)
		set_rate(strand, header->id);
	correct_backlog(strand, then, now);
}

void shunt_meter_completion(struct shunt_strand *strand, size_t len, uint64_t started)
{
	uint64_t now = shunt_now(strand->peer->ctx);
	uint64_t latency = 2 * (uint64_t)strand->rail->latency_ns;

	sample(strand, SHUNT_COMPLETIONS, len, started + latency, now);
	set_rate(strand, rate_of(strand, SHUNT_COMPLETIONS));
	correct_backlog(strand, now, now);
}
