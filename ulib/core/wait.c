// SPDX-License-Identifier: MIT
/* How a call waits: it polls, then yields between polls, then sleeps while the helper watches. */
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/progress.h"

/* Idle polls between two looks at the clock. */
#define POLLS_PER_LOOK 16
/* After this much idleness a system call between polls costs nothing that matters. */
#define PATIENCE (40 * MICROSECOND)

enum drowsiness {
	ALERT,
	/* Yields between polls. */
	RESTLESS,
	/* The rails are armed, and the caller has one more look at its condition. */
	SLEEPY,
};

/* Lets other threads, the caller's idle hook and, if `yield`, other tasks on this CPU run. */
static bool step_aside(struct shunt *ctx, bool yield)
{
	bool stay_awake = false;

	shunt_unlock(&ctx->lock);
	if (ctx->config.idle)
		stay_awake = ctx->config.idle(ctx->config.arg);
	if (yield)
		sched_yield();
	shunt_lock(&ctx->lock);
	return stay_awake;
}

static struct timespec sleep_limit(struct shunt *ctx, const struct shunt_waiter *waiter,
				   uint64_t now)
{
	bool briefly = !ctx->helper.running || ctx->config.idle || ctx->config.clock;
	uint64_t time = briefly ? MILLISECOND : 3600 * SECOND;

	if (waiter->deadline)
		time = MIN(time, waiter->deadline - now);
	return (struct timespec){ (time_t)(time / SECOND), (long)(time % SECOND) };
}

static void sleep_alone(struct shunt *ctx, struct timespec limit)
{
	struct pollfd events = { .fd = ctx->epoll, .events = POLLIN };

	shunt_unlock(&ctx->lock);
	ppoll(&events, 1, &limit, NULL);
	shunt_lock(&ctx->lock);
	shunt_chores(ctx);
	shunt_arm(ctx);
}

static void sleep_watched(struct shunt *ctx, struct timespec limit)
{
	struct shunt_helper *helper = &ctx->helper;
	uint32_t wakeups = atomic_load_explicit(&helper->wakeups, memory_order_relaxed);

	helper->sleepers++;
	if (!atomic_exchange_explicit(&ctx->attention, true, memory_order_relaxed) ||
	    !helper->parked)
		shunt_helper_kick(ctx);
	shunt_unlock(&ctx->lock);
	syscall(SYS_futex, &helper->wakeups, FUTEX_WAIT_PRIVATE, wakeups, &limit, NULL, 0);
	shunt_lock(&ctx->lock);
	helper->sleepers--;
}

/* Sleeps once. Only real traffic, and not the helper's timers, starts the polling again. */
static void doze(struct shunt *ctx, struct shunt_waiter *waiter, uint64_t now)
{
	uint64_t moves = ctx->moves;

	ctx->stats.sleeps++;
	if (ctx->helper.running)
		sleep_watched(ctx, sleep_limit(ctx, waiter, now));
	else
		sleep_alone(ctx, sleep_limit(ctx, waiter, now));
	if ((ctx->config.idle && step_aside(ctx, false)) || ctx->moves != moves)
		shunt_wait_moved(waiter);
}

static bool has_expired(struct shunt_waiter *waiter, uint64_t now)
{
	if (waiter->timeout_ms < 0)
		return false;
	if (!waiter->deadline)
		waiter->deadline = now + (uint64_t)waiter->timeout_ms * MILLISECOND;
	waiter->expired = now >= waiter->deadline;
	return waiter->expired;
}

/* Every few idle polls: decides how to go on. */
static void take_stock(struct shunt *ctx, struct shunt_waiter *waiter)
{
	uint64_t now = shunt_now(ctx);
	bool may_sleep;

	if (waiter->idle_polls == POLLS_PER_LOOK)
		waiter->idle_since = now;
	may_sleep = !ctx->config.idle || !step_aside(ctx, false);
	if (now - waiter->idle_since < MIN(PATIENCE, ctx->settings.spin_time) && !ctx->crowded)
		return;
	waiter->drowsiness = RESTLESS;
	/* What we wait for may come from a peer that has yet to be let in. */
	if (shunt_attend(ctx)) {
		shunt_wait_moved(waiter);
	} else if (may_sleep && now - waiter->idle_since >= ctx->settings.spin_time) {
		shunt_arm(ctx);
		waiter->drowsiness = SLEEPY;
	}
}

bool shunt_wait_step(struct shunt *ctx, struct shunt_waiter *waiter)
{
	bool chores = atomic_load_explicit(&ctx->attention, memory_order_relaxed);

	if (waiter->expired)
		return false;
	if (waiter->timeout_ms == 0) {
		waiter->expired = true;
		chores |= !ctx->helper.running;
	} else if (waiter->timeout_ms > 0 || waiter->drowsiness == SLEEPY) {
		uint64_t now = shunt_now(ctx);

		if (!has_expired(waiter, now) && waiter->drowsiness == SLEEPY) {
			doze(ctx, waiter, now);
			return true;
		}
	}
	if (chores ? shunt_attend(ctx) : shunt_poll(ctx)) {
		shunt_wait_moved(waiter);
		if (unlikely(shunt_lock_wanted(&ctx->lock)))
			step_aside(ctx, false);
	} else if (++waiter->idle_polls % POLLS_PER_LOOK == 0) {
		take_stock(ctx, waiter);
	} else if (waiter->expired) {
		/* A caller that polls in a loop must not starve the ranks that it waits for. */
		if (ctx->crowded)
			step_aside(ctx, true);
	} else if (ctx->crowded || waiter->drowsiness || shunt_lock_wanted(&ctx->lock)) {
		step_aside(ctx, true);
	} else if (!ctx->lock.held) {
		step_aside(ctx, false);
	} else {
		cpu_relax();
	}
	return true;
}
