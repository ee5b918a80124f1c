/* SPDX-License-Identifier: MIT */
/*
 * Strands. A strand is one of our rails paired with one of a peer's, and it
 * outlives the paths that connect the two. Both ends count the packets that have
 * arrived on it, so after a break each knows exactly what to send again.
 */
#ifndef SHUNT_CORE_STRAND_H
#define SHUNT_CORE_STRAND_H

#include "core/request.h"

/* A strand's number is the remainder of its paths' epochs. Sets of strands are masks of these. */
#define SHUNT_STRANDS_MAX SHUNT_EPOCH_STEP

/* A strand may always have this much long data on its way. */
#define SHUNT_WINDOW_MIN (128 * KIB)
/* The longest data that is never divided between strands. */
#define SHUNT_UNSTRIPED_MAX KIB

/* A dial that takes longer is given up if the peer answers on another strand. */
#define SHUNT_DIAL_MAX (1200 * MILLISECOND)

/* Traffic takes the lowest tier that works. */
enum shunt_tier {
	/* Each rail's likeliest partner. */
	SHUNT_TIER_MATCHED,
	/* Other pairs of the same rails. */
	SHUNT_TIER_SPARE,
	/* Another transport. */
	SHUNT_TIER_FALLBACK,
	SHUNT_TIERS,
};

/* Why a strand does not work. It lasts until a new path does. */
enum shunt_fault {
	SHUNT_FAULT_NONE,
	/* Its link is down, or nothing gets through. */
	SHUNT_FAULT_CUT,
	/* The rail's verdicts. */
	SHUNT_FAULT_UNREACHABLE,
	SHUNT_FAULT_DEAD,
};

/* Waits for a path to take it, or on a network for its acknowledgement. */
struct shunt_packet {
	struct shunt_packet *next;
	/* `data`, or memory that a request keeps valid. */
	const void *payload;
	struct shunt_header header;
	char data[];
};

struct shunt_queue {
	struct shunt_packet *first;
	struct shunt_packet **end;
};

/* The peer's packets, and our RDMA. */
enum shunt_metered {
	SHUNT_ARRIVALS,
	SHUNT_COMPLETIONS,
	SHUNT_METERS,
};

/* Recent bytes and the time that they took, and when the last of them arrived. */
struct shunt_meter {
	float bytes;
	float time;
	uint64_t last;
	/* The latest took far longer than the rest. */
	bool doubtful;
};

/* Part of a request's RDMA: on its peer's `slicing`, then on a strand's `slices`. */
struct shunt_slice {
	struct list link;
	struct shunt_req *req;
	/* Where in the request's range it starts. */
	size_t offset;
	uint64_t started;
	struct shunt_transfer transfer;
};

struct shunt_strand {
	struct shunt_path *path;
	struct shunt_rail *rail;
	struct shunt_peer *peer;
	/* Numbered packets over all its paths: those that came, and those the peer has had. */
	uint32_t received;
	uint32_t acknowledged;
	/* What the peer keeps for want of our acknowledgement. */
	uint32_t unacknowledged;
	/* The path can send; and the peer has said on it what it has received. */
	bool ready;
	bool resumed;
	/* A packet or a completion has come since the watchdog last looked. */
	bool heard;
	/* The kinds of ACK that are owed, as SHUNT_ACK_ flags. */
	uint8_t acks_due;
	/* The packets and the RDMA that are on their way, and their bytes. */
	struct shunt_queue sent;
	struct list slices;
	size_t flight;
	/* A limit on `flight` that grows as data arrives, and starts anew after a lull. */
	size_t window;

	/* The way out, in bytes a millisecond; and when all given to it should have arrived. */
	uint32_t rate;
	bool measured;
	/* It has carried long data since the watchdog last looked. */
	bool loaded;
	uint64_t free_at;
	/* The round trip, and how many have been timed. */
	uint32_t round_trip;
	uint32_t echoes;
	struct shunt_meter meters[SHUNT_METERS];
	/* The rate of arrivals that we last told the peer, and the bytes timed since. */
	uint32_t reported;
	uint32_t unreported;
	/* The time on the peer's probe that is still to be answered. */
	uint64_t echo;

	/* Epochs: the highest met, the last that was resumed, and up to which all are closed. */
	uint32_t epoch;
	uint32_t live;
	uint32_t closed;
	bool initiator;
	/* `sent` and `slices` are of a closed path, and the peer has yet to say what arrived. */
	bool unsettled;
	/* A probe is unanswered; and the watchdog has seen once that it is overdue. */
	bool probing;
	bool suspect;
	enum shunt_fault fault;
	unsigned int attempts;
	/* Each 0, or: when to connect; since when nothing has come; when it got its fault. */
	uint64_t retry_at;
	uint64_t waiting_since;
	uint64_t failed_at;
	char *why;

	enum shunt_tier tier;
	/* The slower end's nominal rate; and at how many ends the adapter is far. */
	uint32_t nominal;
	uint8_t far;
	/* The peer's rail: its number there, and its address in the peer's card. */
	uint8_t remote_rail;
	uint8_t address_len;
	const uint8_t *address;
};

/* strand.c */

/* Gives a peer its strands, unless it has them. */
int shunt_strands_make(struct shunt_peer *peer);
/* Connects those that are wanted and due, and fails a peer for which there is no hope. */
void shunt_strands_tend(struct shunt_peer *peer);
/* Closes a strand's path, if it has one, and plans the next. `why` goes with a fault. */
void shunt_strand_drop(struct shunt_strand *strand, enum shunt_fault fault, const char *why);
/* The first word has come on a new path. */
void shunt_strand_resume(struct shunt_strand *strand);
/* Closes every path to a peer, for good. */
void shunt_strands_close(struct shunt_peer *peer);

/* Rails' upcalls. */
bool shunt_path_offer(struct shunt_host *host, struct shunt_path *path);
void shunt_path_ready(struct shunt_path *path);
void shunt_path_broken(struct shunt_path *path, enum shunt_break verdict, const char *why);
void shunt_link_changed(struct shunt_host *host, struct shunt_rail *rail, bool up);

/* watchdog.c */

/* Has the watchdog look at a peer from now on, until all is quiet. */
void shunt_watchdog_start(struct shunt_peer *peer);
/* Probes a peer that has long been awaited: only what is sent can show a silent cut. */
void shunt_watchdog_ask(struct shunt_peer *peer, uint64_t now);
/* Has it look no later than `when`. */
void shunt_watchdog_look_by(struct shunt_peer *peer, uint64_t when);
void shunt_watchdog_look(struct shunt_peer *peer, uint64_t now);
/* Whether a verdict of death has come or is likely to, with no strand to contradict it. */
bool shunt_watchdog_fears(const struct shunt_peer *peer, uint64_t now);
/* Fails a peer that is dead, or that has been without a rail for too long. */
void shunt_watchdog_judge(struct shunt_peer *peer, uint64_t now);

/* steer.c */

/* Works out which strands carry the traffic. */
void shunt_steer_review(struct shunt_peer *peer);
/* Picks the one of them for short packets. */
void shunt_steer(struct shunt_peer *peer);

/* stripe.c */

/* The next part of some long data, and the strand for it; NULL if none should take any now. */
struct shunt_share {
	struct shunt_strand *strand;
	size_t len;
};

/* Divides `left` bytes so that the `strands` would all finish together; gives the first share. */
struct shunt_share shunt_stripe_share(struct shunt_peer *peer, unsigned int strands, size_t left,
				      uint64_t now);
/* The same for data that can wait: gives the next part of a share, to a strand that is `open`. */
struct shunt_share shunt_stripe_part(struct shunt_peer *peer, unsigned int strands,
				     unsigned int open, size_t left, uint64_t now);
/* The usable strands that a message should take, if it has that `turn` among `fan` like ones. */
unsigned int shunt_stripe_strands(struct shunt_peer *peer, size_t len, unsigned int fan,
				  unsigned int turn);
/* The one of the `strands` that would deliver `len` undivided bytes first. */
struct shunt_strand *shunt_stripe_whole(struct shunt_peer *peer, unsigned int strands, size_t len,
					uint64_t now);
/* The usable strands that have room for more long data. */
unsigned int shunt_stripe_room(const struct shunt_peer *peer);
/* Notes that a strand has been given long data. */
void shunt_stripe_load(struct shunt_strand *strand, size_t len, uint64_t now);
/* Lets strands that got no share, for being thought slow, be tried again. False if all idled. */
bool shunt_stripe_explore(struct shunt_peer *peer);

/* meter.c */

/* A round trip is believed once it has been timed this often. */
#define SHUNT_ECHOES 3

/* At the start of each poll while the stopwatch runs. */
void shunt_meter_poll(struct shunt *ctx);
/* Takes in the time stamp of an arrival. Returns whether the sender should now get an ACK. */
bool shunt_meter_arrival(struct shunt_strand *strand, const struct shunt_header *header);
/* The rate to put in an ACK, or 0. */
uint32_t shunt_meter_report(struct shunt_strand *strand);
/* Takes in an ACK's measurements. */
void shunt_meter_ack(struct shunt_strand *strand, const struct shunt_header *header);
/* RDMA that was started at `started` has completed. */
void shunt_meter_completion(struct shunt_strand *strand, size_t len, uint64_t started);

/* A NIC's dial over a silent cut never ends, since a paused peer would look the same. */
static inline bool shunt_strand_is_unanswered(const struct shunt_strand *strand, uint64_t now,
					      uint64_t time)
{
	return strand->path && !strand->ready && now >= strand->waiting_since + time;
}

/* So many bytes have arrived. */
static inline void shunt_strand_unload(struct shunt_strand *strand, size_t len)
{
	if (strand->flight >= strand->window / 2)
		strand->window += len;
	strand->flight -= len;
}

/* The time that a strand needs for `len` bytes. */
static inline uint64_t shunt_strand_time(const struct shunt_strand *strand, size_t len)
{
	return (uint64_t)((double)len * MILLISECOND / strand->rate);
}

/* A time as it stands in a header, where 0 means none. */
static inline uint32_t shunt_stamp(uint64_t now)
{
	return (uint32_t)now | 1;
}

#endif
