// SPDX-License-Identifier: MIT
/* One round of progress: rails, backlogs and tasks, and less often descriptors and timers. */
#include "core/progress.h"

#include <sys/epoll.h>

#include "base/clock.h"
#include "core/team.h"

#define ROLL_CALL_EVERY (SECOND / 2)

uint64_t shunt_now(struct shunt *ctx)
{
	return ctx->config.clock ? ctx->config.clock(ctx->config.arg) : shunt_monotonic();
}

int shunt_enter_slow(struct shunt *ctx)
{
	if (!ctx->alive)
		return shunt_fail(
			-EBADF,
			"this process is a forked child, and cannot use its parent's context");
	shunt_lock(&ctx->lock);
	if (atomic_load_explicit(&ctx->attention, memory_order_relaxed))
		shunt_attend(ctx);
	return 0;
}

void shunt_tick_by(struct shunt *ctx, uint64_t when)
{
	ctx->next_tick = MIN(ctx->next_tick, when);
}

int shunt_watch(struct shunt *ctx, struct shunt_watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };
	int change = watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events == watch->events)
		return 0;
	if (!events) {
		ctx->watch_changes++;
		epoll_ctl(ctx->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
	} else if (epoll_ctl(ctx->epoll, change, watch->fd, &event)) {
		return shunt_fail_errno("cannot watch a descriptor");
	}
	watch->events = events;
	return 0;
}

int shunt_run_watches(struct shunt *ctx)
{
	struct epoll_event events[32];
	unsigned int changes = ctx->watch_changes;
	int count = epoll_wait(ctx->epoll, events, ARRAY_SIZE(events), 0);

	/* After a removal the rest may be dangling; those that are not will show again. */
	for (int i = 0; i < count && changes == ctx->watch_changes; i++) {
		struct shunt_watch *watch = events[i].data.ptr;

		watch->ready(watch, events[i].events);
	}
	return MAX(count, 0);
}

void shunt_flush_rails(struct shunt *ctx)
{
	ctx->held = false;
	for (int i = 1; i < ctx->rail_count; i++)
		if (ctx->rails[i]->ops->flush)
			ctx->rails[i]->ops->flush(ctx->rails[i]);
}

void shunt_arm(struct shunt *ctx)
{
	ctx->armed = true;
	for (int i = 0; i < ctx->rail_count; i++)
		if (ctx->rails[i]->ops->arm)
			ctx->rails[i]->ops->arm(ctx->rails[i]);
}

static bool pump_backlog(struct shunt *ctx)
{
	bool moved = false;

	list_for_each(peer, &ctx->backlog, struct shunt_peer, backlog_entry)
		moved |= shunt_peer_pump(peer);
	return moved;
}

static bool advance_tasks(struct shunt *ctx)
{
	bool moved = false;

	list_for_each(task, &ctx->tasks, struct shunt_task, link)
		moved |= task->advance(task);
	ctx->moves += moved;
	return moved;
}

bool shunt_poll(struct shunt *ctx)
{
	bool moved = false;

	shunt_pause(ctx);
	if (unlikely(ctx->stopwatch.until))
		shunt_meter_poll(ctx);
	for (struct shunt_rail **rail = ctx->polled; *rail; rail++)
		moved |= (*rail)->ops->progress(*rail) > 0;
	if (!list_empty(&ctx->backlog))
		moved |= pump_backlog(ctx);
	while (unlikely(ctx->failures_swept != ctx->failures)) {
		ctx->failures_swept = ctx->failures;
		shunt_teams_sweep(ctx);
		shunt_requests_sweep(ctx);
		ctx->moves++;
		moved = true;
	}
	if (!list_empty(&ctx->tasks))
		moved |= advance_tasks(ctx);
	if (unlikely(moved && shunt_has_listeners(ctx)))
		shunt_announce(ctx);
	return moved;
}

static void run_timers(struct shunt *ctx)
{
	uint64_t now = shunt_now(ctx);

	if (ctx->requests.pending && now >= ctx->roll_call_at) {
		ctx->roll_call_at = now + ROLL_CALL_EVERY;
		shunt_requests_call_roll(ctx, now);
	}
	if (now < ctx->next_tick)
		return;
	ctx->next_tick = UINT64_MAX;
	for (int i = 0; i < ctx->rail_count; i++)
		if (ctx->rails[i]->ops->tick)
			shunt_tick_by(ctx, ctx->rails[i]->ops->tick(ctx->rails[i], now));
	shunt_peers_tick(ctx, now);
}

bool shunt_chores(struct shunt *ctx)
{
	bool woken = shunt_run_watches(ctx);

	run_timers(ctx);
	return shunt_poll(ctx) || woken;
}

bool shunt_attend(struct shunt *ctx)
{
	bool moved;

	atomic_store_explicit(&ctx->attention, false, memory_order_relaxed);
	if (ctx->helper.parked)
		shunt_helper_kick(ctx);
	moved = shunt_chores(ctx);
	if (shunt_has_listeners(ctx)) {
		/* The chores may have used up a wake-up that was meant for them. */
		shunt_arm(ctx);
		shunt_announce(ctx);
	} else if (ctx->armed) {
		ctx->armed = false;
		shunt_shm_disarm(ctx->shm);
	}
	return moved;
}

int shunt_progress(struct shunt *ctx)
{
	int ret = ctx ? shunt_enter(ctx) : shunt_fail_null("the context");

	if (ret)
		return ret;
	if (ctx->helper.running)
		shunt_poll(ctx);
	else
		shunt_attend(ctx);
	return shunt_leave(ctx, 0);
}
