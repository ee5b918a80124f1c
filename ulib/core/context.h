/* SPDX-License-Identifier: MIT */
/*
 * A context: all of one rank's state. Unless its comment says otherwise, every
 * function in ulib/core runs under the context's lock.
 */
#ifndef SHUNT_CORE_CONTEXT_H
#define SHUNT_CORE_CONTEXT_H

#include "base/error.h"
#include "boot/boot.h"
#include "boot/topology.h"
#include "core/lock.h"
#include "core/module.h"
#include "core/page_map.h"
#include "core/pool.h"
#include "core/wire.h"
#include "transport/shm/shm.h"

#define SHUNT_RAILS_MAX 32
/* Rails that register memory come first, after shm's. */
#define SHUNT_KEYED_RAILS (1 + SHUNT_PORTS_MAX)
#define SHUNT_KEY_LEN 32

/* Receives that wait for messages, and messages that wait for receives. */
struct shunt_matcher {
	struct shunt_bucket *buckets;
	unsigned int bucket_bits;
	size_t posted;
	/* Those of the posted receives that are for any peer. */
	size_t posted_for_any;
	size_t unexpected;
	uint64_t next_order;
	/* Receives with a mask, oldest first. The others are in buckets. */
	struct list wild;
	/* Every unexpected message of a class, oldest first. */
	struct list arrivals[SHUNT_CLASSES];
};

/* Requests come in slabs that last, so that a number on the wire can name one. */
struct shunt_requests {
	struct shunt_req **slabs;
	uint32_t count;
	/* Those that are not free, and those of them that are unfinished. */
	uint32_t taken;
	uint32_t pending;
	struct list spare;
	/* Handed out for every operation that finishes inside its call. */
	struct shunt_req *finished;
};

/* The pins that outlive their transfers. */
struct shunt_cache {
	/* Those with no user now, least recently used first. */
	struct list idle;
	/* On the bytes of all pins, kept or not. */
	uint64_t limit;
	/* Rises with each kept pin that goes without being reused, and falls with each that is. */
	unsigned int wasted;
	/* Counts the chances to keep a pin that came while it was at its top. */
	uint32_t doubts;
	/* Those that the module watches, by rail and by access. */
	struct shunt_page_map maps[SHUNT_KEYED_RAILS][2 * SHUNT_ACCESS_REMOTE_WRITE];
};

/* While long data is being timed, polls are too. */
struct shunt_stopwatch {
	/* 0 while it is off. */
	uint64_t until;
	/* When the present poll began, and the one before it. */
	uint64_t poll;
	uint64_t previous_poll;
};

struct shunt_helper {
	pthread_t thread;
	bool running;
	int kick;
	atomic_bool stop;
	/* It sleeps for long, so a caller that comes back must kick it. */
	bool parked;
	/* Callers that sleep on `wakeups` while it watches the rails for them. */
	unsigned int sleepers;
	_Atomic uint32_t wakeups;
	/* From shunt_descriptor(), or -1, and two counts from when it was last signalled. */
	int descriptor;
	uint64_t moves;
	uint32_t signals;
};

/* A forked child finds this zeroed. */
struct shunt {
	/* Set by the helper after each nap, and cleared by a caller that then does the chores. */
	atomic_bool attention;
	bool alive;
	/* A rail may be holding packets back. */
	bool held;
	/* More ranks share this rank's CPUs than there are CPUs, so waiting calls yield. */
	bool crowded;
	/* Inside shunt_finalize(); and past its barrier. */
	bool closing;
	bool leaving;
	bool armed;
	bool warned_fallback;
	/* Ends bursts of sends: counts polls and waits. */
	uint32_t pauses;
	/* Counts packets delivered, requests finished and steps of tasks. */
	uint64_t moves;
	/* By rank in the job; NULL until first used. */
	struct shunt_peer **peers;
	/* The credit that each peer starts with in each class. */
	uint32_t credit;
	/* How many ranks take turns on each of this rank's CPUs; 0 during start-up. */
	uint32_t crowding;
	struct shunt_lock lock;
	struct shunt_matcher matcher;
	struct shunt_requests requests;
	struct shunt_stats stats;

	/* rails[0] is shm's. */
	struct shunt_rail *rails[SHUNT_RAILS_MAX];
	int rail_count;
	/* Those with a progress function, then NULL. */
	struct shunt_rail *polled[SHUNT_RAILS_MAX + 1];
	struct shunt_shm *shm;
	struct list known_peers;
	/* Peers with something that their path has not taken yet. */
	struct list backlog;
	struct list tasks;
	struct shunt_pool pool;
	int epoll;
	/* Counts removals of watches, which outdate events already fetched. */
	unsigned int watch_changes;
	uint64_t next_tick;
	uint64_t roll_call_at;
	struct shunt_stopwatch stopwatch;
	/* Peers that have failed; and how many of those requests and teams have been told of. */
	unsigned int failures;
	unsigned int failures_swept;
	struct shunt_helper helper;

	struct shunt_team *world;
	struct list teams;
	/* A tsearch(3) tree of their ids. */
	void *team_ids;
	uint32_t next_team_id;
	struct shunt_window_slot *windows;
	uint32_t window_slots;
	uint32_t free_window;
	uint32_t window_count;
	/* A tsearch(3) tree of what was allocated or registered. */
	void *regions;
	struct shunt_module module;
	struct shunt_cache cache;
	/* The collectives' own state for the context, released with free(). */
	void *collectives;

	struct shunt_host host;
	struct shunt_config config;
	struct shunt_settings settings;
	struct shunt_boot *boot;
	struct shunt_place place;
	struct shunt_survey *survey;
	uint8_t key[SHUNT_KEY_LEN];
};

/* Any thread, with or without the lock. */
uint64_t shunt_now(struct shunt *ctx);

/* The slow part of shunt_enter(). */
int shunt_enter_slow(struct shunt *ctx);

/* The shortest way in: false if shunt_enter() is needed. Leave with shunt_leave_fast(). */
static always_inline bool shunt_enter_fast(struct shunt *ctx)
{
	return likely(!atomic_load_explicit(&ctx->attention, memory_order_relaxed)) &&
	       shunt_lock_fast(&ctx->lock);
}

static always_inline void shunt_leave_fast(struct shunt *ctx)
{
	shunt_unlock_fast(&ctx->lock);
}

/* Every public call starts with this, which takes the lock. It fails in a forked child. */
static always_inline int shunt_enter(struct shunt *ctx)
{
	return shunt_enter_fast(ctx) ? 0 : shunt_enter_slow(ctx);
}

/* Drops the lock and passes `ret` through. */
static always_inline int shunt_leave(struct shunt *ctx, int ret)
{
	shunt_unlock(&ctx->lock);
	return ret;
}

#define shunt_fail_null(what) shunt_fail(-EINVAL, "%s is NULL", what)

static inline int shunt_check_flags(unsigned int flags, unsigned int known)
{
	return flags & ~known ? shunt_fail(-EINVAL, "flags %#x are unknown", flags & ~known) : 0;
}

static inline int shunt_check_buffer(const void *buf, size_t len)
{
	if (unlikely(!buf && len))
		return shunt_fail(-EINVAL, "the buffer is NULL, but its length is %zu", len);
	if (unlikely(len > PTRDIFF_MAX))
		return shunt_fail(-EINVAL, "a length of %zu is beyond that of any buffer", len);
	return 0;
}

static inline int shunt_check_timeout(int timeout_ms)
{
	if (likely(timeout_ms >= -1))
		return 0;
	return shunt_fail(-EINVAL, "a timeout of %d ms is negative; -1 waits for ever", timeout_ms);
}

#endif
