// SPDX-License-Identifier: MIT
/*
 * The helper thread. While callers keep coming it only naps and raises
 * `attention`, which they clear. If that is still up after a nap, nobody is
 * about, and it makes the progress itself. It is the one thread that sleeps on
 * the rails; sleeping callers wait for its word.
 */
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "core/peer.h"

#define NAP_MIN MILLISECOND
#define NAP_MAX (4 * MILLISECOND)
#define SLEEP_MAX SECOND
/* How long it goes on polling after traffic, since more tends to follow. */
#define LINGER (50 * MICROSECOND)

struct rest {
	uint64_t time;
	/* Whether the rails may end it early. */
	bool on_rails;
	/* Grows while nothing happens; 0 after a kick. */
	uint64_t backoff;
};

void shunt_helper_kick(struct shunt *ctx)
{
	ctx->helper.parked = false;
	eventfd_write(ctx->helper.kick, 1);
}

void shunt_announce(struct shunt *ctx)
{
	struct shunt_helper *helper = &ctx->helper;
	uint32_t signals;

	if (helper->sleepers) {
		atomic_fetch_add_explicit(&helper->wakeups, 1, memory_order_relaxed);
		syscall(SYS_futex, &helper->wakeups, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
	}
	if (helper->descriptor < 0)
		return;
	signals = shunt_shm_signals(ctx->shm);
	if (helper->moves != ctx->moves || helper->signals != signals) {
		helper->moves = ctx->moves;
		helper->signals = signals;
		eventfd_write(helper->descriptor, 1);
	}
}

/* Polls while traffic flows, but leaves it to a caller as soon as there is one. */
static void follow_traffic(struct shunt *ctx)
{
	uint64_t linger = ctx->crowded || ctx->config.clock ? 0 : LINGER;
	uint64_t last = shunt_now(ctx);
	uint64_t look = last + NAP_MIN;

	while (!shunt_lock_wanted(&ctx->lock) && !ctx->helper.sleepers) {
		uint64_t now = shunt_now(ctx);

		if (now >= look ? shunt_chores(ctx) : shunt_poll(ctx))
			last = now;
		else if (now - last >= linger)
			break;
		if (now >= look)
			look = now + NAP_MIN;
	}
}

/* Whether anything could arrive that should not wait for the next nap's end. */
static bool is_expecting(const struct shunt *ctx)
{
	return shunt_has_listeners(ctx) || ctx->requests.pending || ctx->window_count ||
	       !list_empty(&ctx->backlog);
}

/* An idle rank keeps no spare buffers, and lets its peers free the packets that they keep. */
static void tidy_up(struct shunt *ctx)
{
	list_for_each(peer, &ctx->known_peers, struct shunt_peer, entry)
		for_each_strand(strand, peer)
			if (strand->unacknowledged && strand->resumed)
				shunt_acknowledge(strand, SHUNT_ACK_PLAIN);
	shunt_pool_empty(&ctx->pool);
}

static void serve(struct shunt *ctx, struct rest *rest)
{
	bool moved = shunt_chores(ctx);
	uint64_t growth, now;

	ctx->stats.helper_passes++;
	if (moved)
		follow_traffic(ctx);
	else if (rest->backoff > 4 * NAP_MAX)
		tidy_up(ctx);
	/* A caller that computes may be back soon, and a short nap spares it the kick. */
	growth = ctx->helper.sleepers ? 32 : 2;
	rest->backoff = moved || !rest->backoff ? NAP_MIN : MIN(growth * rest->backoff, SLEEP_MAX);
	rest->time = rest->backoff;
	rest->on_rails = rest->backoff > NAP_MAX || is_expecting(ctx);
	if (rest->on_rails) {
		shunt_arm(ctx);
		if (shunt_poll(ctx))
			rest->time = 0;
	}
	shunt_pause(ctx);
	shunt_announce(ctx);
	now = shunt_now(ctx);
	rest->time = MIN(rest->time, ctx->next_tick > now ? ctx->next_tick - now : 0);
	ctx->helper.parked = rest->on_rails;
}

static void take_rest(struct shunt *ctx, struct rest *rest)
{
	struct pollfd events[] = { { .fd = ctx->helper.kick, .events = POLLIN },
				   { .fd = ctx->epoll, .events = POLLIN } };
	struct timespec limit = { (time_t)(rest->time / SECOND), (long)(rest->time % SECOND) };
	eventfd_t kicks;

	if (ppoll(events, rest->on_rails ? 2 : 1, &limit, NULL) > 0 && events[0].revents) {
		eventfd_read(ctx->helper.kick, &kicks);
		rest->backoff = 0;
	}
}

static void *run(void *arg)
{
	struct shunt *ctx = arg;
	struct rest rest = { .time = NAP_MIN, .backoff = NAP_MIN };

	for (;;) {
		take_rest(ctx, &rest);
		if (atomic_load(&ctx->helper.stop))
			return NULL;
		if (atomic_exchange_explicit(&ctx->attention, true, memory_order_relaxed) &&
		    !shunt_lock_in_use(&ctx->lock)) {
			shunt_lock_borrow(&ctx->lock);
			serve(ctx, &rest);
			shunt_unlock(&ctx->lock);
		} else {
			rest.backoff = MIN(MAX(2 * rest.backoff, NAP_MIN), NAP_MAX);
			rest.time = rest.backoff;
			rest.on_rails = false;
		}
	}
}

int shunt_helper_start(struct shunt *ctx)
{
	struct shunt_helper *helper = &ctx->helper;
	pthread_attr_t attributes;
	sigset_t signals;

	helper->kick = shunt_fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (helper->kick < 0)
		return shunt_fail_errno("cannot make the helper thread's descriptor");
	sigfillset(&signals);
	pthread_attr_init(&attributes);
	helper->running = true;
	errno = pthread_attr_setsigmask_np(&attributes, &signals)
			?: pthread_create(&helper->thread, &attributes, run, ctx);
	pthread_attr_destroy(&attributes);
	if (errno) {
		helper->running = false;
		return shunt_fail_errno("cannot start the helper thread");
	}
	pthread_setname_np(helper->thread, "shunt-helper");
	return 0;
}

void shunt_helper_stop(struct shunt *ctx)
{
	struct shunt_helper *helper = &ctx->helper;

	if (helper->running) {
		atomic_store(&helper->stop, true);
		eventfd_write(helper->kick, 1);
		pthread_join(helper->thread, NULL);
	}
	shunt_fd_close(helper->kick);
	shunt_fd_close(helper->descriptor);
}

int shunt_descriptor(struct shunt *ctx, int *fd)
{
	int ret = ctx && fd ? shunt_enter(ctx) : shunt_fail_null(ctx ? "fd" : "the context");

	if (ret)
		return ret;
	if (!ctx->helper.running)
		ret = shunt_fail(-ENOTSUP, "a descriptor needs the helper thread");
	else if (ctx->helper.descriptor < 0)
		ctx->helper.descriptor = shunt_fd_keep(eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK));
	if (!ret && ctx->helper.descriptor < 0)
		ret = shunt_fail_errno("cannot make a descriptor");
	*fd = ctx->helper.descriptor;
	return shunt_leave(ctx, ret);
}
