/* SPDX-License-Identifier: MIT */
/* Polling, timers, waiting, and the helper thread that does them for an absent caller. */
#ifndef SHUNT_CORE_PROGRESS_H
#define SHUNT_CORE_PROGRESS_H

#include "core/context.h"

/* Work that every poll advances while it is on the context's `tasks`. */
struct shunt_task {
	struct list link;
	/*
	 * Returns whether it got further. It may take its own task off the
	 * list, and must not wait. It also runs when a time given to
	 * shunt_tick_by() has come.
	 */
	bool (*advance)(struct shunt_task *task);
	/* For a wait that times out: who is missing. */
	void (*describe)(struct shunt_task *task, char *text, size_t room);
};

/* Start it as { .timeout_ms = ... }; -1 never expires. */
struct shunt_waiter {
	int timeout_ms;
	bool expired;
	unsigned int idle_polls;
	unsigned int drowsiness;
	uint64_t deadline;
	uint64_t idle_since;
};

/*
 * The body of every waiting loop: while (!condition) if (!shunt_wait_step()) timed out.
 * It polls once, and as idleness goes on it yields, then sleeps. It may drop the
 * lock meanwhile. A peer that changes the condition through shared memory must
 * call shunt_link_notify().
 */
bool shunt_wait_step(struct shunt *ctx, struct shunt_waiter *waiter);

/* Tells a waiter that its caller got further by itself, so that it stays awake. */
static inline void shunt_wait_moved(struct shunt_waiter *waiter)
{
	waiter->idle_polls = 0;
	waiter->drowsiness = 0;
}

/* Polls the rails and tasks once. Returns whether anything moved. */
bool shunt_poll(struct shunt *ctx);
/* Runs the watches and timers, then polls. */
bool shunt_chores(struct shunt *ctx);
/* The same on a caller's thread: it also tells the helper that the caller is about. */
bool shunt_attend(struct shunt *ctx);
/* Sends what the rails hold back. */
void shunt_flush_rails(struct shunt *ctx);
void shunt_arm(struct shunt *ctx);
void shunt_tick_by(struct shunt *ctx, uint64_t when);
int shunt_watch(struct shunt *ctx, struct shunt_watch *watch, uint32_t events);
int shunt_run_watches(struct shunt *ctx);

/* Whether a call with `own` unfinished requests may watch one ring alone for a moment. */
static always_inline bool shunt_may_spin(const struct shunt *ctx, unsigned int own)
{
	return !(ctx->crowded | ctx->held) && ctx->requests.pending == own;
}

/* Ends a burst of sends: the caller has turned to waiting. */
static inline void shunt_pause(struct shunt *ctx)
{
	ctx->pauses++;
	if (ctx->held)
		shunt_flush_rails(ctx);
}

/* These two run without the lock. */
int shunt_helper_start(struct shunt *ctx);
void shunt_helper_stop(struct shunt *ctx);
void shunt_helper_kick(struct shunt *ctx);
/* Wakes sleeping callers to look again, and signals the descriptor if anything moved. */
void shunt_announce(struct shunt *ctx);

static inline bool shunt_has_listeners(const struct shunt *ctx)
{
	return ctx->helper.sleepers || ctx->helper.descriptor >= 0;
}

#endif
