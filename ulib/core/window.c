// SPDX-License-Identifier: MIT
/* Makes and frees windows. */
#include "core/window.h"

#include "core/region.h"

/* An id is a slot's index and a count of its uses, so that a late packet finds no window. */
#define INDEX_BITS 20
#define WINDOWS_MAX (1U << INDEX_BITS)

struct shunt_window_slot {
	struct shunt_window *window;
	uint32_t id;
	uint32_t next_free;
};

struct shunt_window *shunt_window_find(struct shunt *ctx, uint32_t id)
{
	uint32_t index = id % WINDOWS_MAX;

	return index < ctx->window_slots && ctx->windows[index].id == id
		       ? ctx->windows[index].window
		       : NULL;
}

void *shunt_window_at(struct shunt *ctx, uint32_t id, uint64_t offset, uint64_t len)
{
	struct shunt_window *window = shunt_window_find(ctx, id);

	if (!window || offset >= window->len || len > window->len - offset)
		return NULL;
	return window->memory + offset;
}

static int add_slots(struct shunt *ctx)
{
	uint32_t count = MAX(2 * ctx->window_slots, 8);
	struct shunt_window_slot *slots;

	if (count > WINDOWS_MAX)
		return shunt_fail(-ENOSPC, "a context can have at most %u windows", WINDOWS_MAX);
	slots = reallocarray(ctx->windows, count, sizeof(*slots));
	if (!slots)
		return shunt_fail_memory();
	for (uint32_t i = ctx->window_slots; i < count; i++)
		slots[i] = (struct shunt_window_slot){ .id = i, .next_free = i + 1 };
	ctx->windows = slots;
	ctx->window_slots = count;
	return 0;
}

static int publish(struct shunt *ctx, struct shunt_window *window)
{
	int ret = ctx->free_window == ctx->window_slots ? add_slots(ctx) : 0;
	struct shunt_window_slot *slot;

	if (ret)
		return ret;
	slot = &ctx->windows[ctx->free_window];
	ctx->free_window = slot->next_free;
	slot->window = window;
	window->id = slot->id;
	ctx->window_count++;
	return 0;
}

static void withdraw(struct shunt *ctx, struct shunt_window *window)
{
	struct shunt_window_slot *slot;

	if (shunt_window_find(ctx, window->id) != window)
		return;
	slot = &ctx->windows[window->id % WINDOWS_MAX];
	*slot = (struct shunt_window_slot){ NULL, window->id + WINDOWS_MAX, ctx->free_window };
	ctx->free_window = window->id % WINDOWS_MAX;
	ctx->window_count--;
}

static size_t notifications_size(unsigned int count)
{
	return MAX(count, 1) * sizeof(uint64_t);
}

/* Unless `quiet`, a peer may still store to the notifications, so they are not reused. */
static void destroy(struct shunt_window *window, bool quiet)
{
	struct shunt *ctx = window->team->ctx;

	withdraw(ctx, window);
	shunt_keys_release(ctx, &window->pins);
	if (window->region)
		window->region->users--;
	if (window->notifications && quiet)
		shunt_heap_free(&ctx->shm->heap, window->notifications,
				notifications_size(window->notification_count));
	window->team->users--;
	free(window->exposures);
	free(window->targets);
	free(window->touched);
	free(window);
}

void shunt_windows_close(struct shunt *ctx)
{
	for (uint32_t i = 0; i < ctx->window_slots; i++)
		if (ctx->windows[i].window)
			destroy(ctx->windows[i].window, false);
	free(ctx->windows);
}

static int expose(struct shunt_window *window, struct shunt_exposure *exposure)
{
	struct shunt_team *team = window->team;
	struct shunt_heap *heap = &team->ctx->shm->heap;
	void *notifications;
	int ret;

	window->targets = calloc((size_t)team->size, sizeof(*window->targets));
	window->touched = calloc((size_t)team->size, sizeof(*window->touched));
	if (!window->targets || !window->touched)
		return shunt_fail_memory();
	ret = shunt_heap_zalloc(heap, notifications_size(window->notification_count),
				&notifications);
	if (ret)
		return ret;
	window->notifications = notifications;
	ret = publish(team->ctx, window);
	if (ret)
		return ret;
	window->region = shunt_region_find(team->ctx, window->memory, window->len);
	if (window->region)
		window->region->users++;
	*exposure = (struct shunt_exposure){
		.len = window->len,
		.address = (uintptr_t)window->memory,
		.heap_offset = shunt_heap_offset(heap, window->memory, window->len),
		.notifications_offset = shunt_heap_offset(heap, notifications, 1),
		.notifications = window->notification_count,
		.id = window->id,
	};
	if (team->host_count > 1 && window->len)
		shunt_keys_acquire_all(team->ctx, &window->pins, window->memory, window->len);
	exposure->keys = shunt_keys_of(&window->pins);
	return 0;
}

/* A neighbour whose memory we cannot map is reached by packets instead. */
static void map_neighbour(struct shunt_window *window, struct shunt_peer *peer, int rank)
{
	const struct shunt_exposure *exposure = &window->exposures[rank];
	struct shunt_target *target = &window->targets[rank];
	struct shunt_waiter waiter = { .timeout_ms = -1 };

	while (peer->link && peer->link->view.fd < 0 && !peer->error)
		shunt_wait_step(peer->ctx, &waiter);
	if (exposure->notifications_offset % sizeof(uint64_t))
		return;
	target->notifications = shunt_peer_map(peer, exposure->notifications_offset,
					       notifications_size(exposure->notifications));
	if (target->notifications)
		target->memory = shunt_peer_map(peer, exposure->heap_offset, exposure->len);
}

static int map_targets(struct shunt_window *window)
{
	struct shunt_team *team = window->team;

	for (int rank = 0; rank < team->size; rank++)
		if (window->exposures[rank].error)
			return shunt_fail(-ECANCELED,
					  "rank %d could not make its part of the window", rank);
	for (int i = 0; i < team->neighbour_count; i++) {
		int rank = team->neighbours[i].rank;
		struct shunt_peer *peer;

		if (rank == team->rank || !window->exposures[rank].heap_offset)
			continue;
		peer = shunt_team_peer(team, rank);
		if (peer)
			map_neighbour(window, peer, rank);
	}
	window->targets[team->rank].memory = window->memory;
	window->targets[team->rank].notifications = window->notifications;
	return 0;
}

static void flush(struct shunt_window *window, bool confirm)
{
	struct shunt_req *req;

	if (!shunt_flush_touched(window, confirm, &req))
		shunt_req_await(req);
}

/*
 * After a failed exchange the others may still be using our part. Refuses them
 * from now on, and waits until no packet refers to it: one of ours that is kept,
 * or one of theirs that a network rail is reading into place.
 */
static int close_alone(struct shunt_window *window, int failure, const char *preface)
{
	struct shunt_team *team = window->team;
	struct shunt_waiter waiter = { .timeout_ms = -1 };
	char cause[SHUNT_ERROR_MAX];

	shunt_save_error(cause);
	withdraw(team->ctx, window);
	while (window->serving)
		shunt_wait_step(team->ctx, &waiter);
	for (int rank = 0; rank < team->size; rank++) {
		const struct shunt_peer *peer = team->ctx->peers[team->members[rank].rank];

		if (peer && peer->rail && !peer->link)
			shunt_window_touch(window, rank);
	}
	flush(window, true);
	return shunt_fail(failure, "%s%s", preface, cause);
}

static int create(struct shunt_window *window)
{
	struct shunt_exposure exposure = { 0 };
	int failure = expose(window, &exposure);
	char cause[SHUNT_ERROR_MAX];
	void *all = NULL;
	int ret;

	exposure.error = failure;
	shunt_save_error(cause);
	ret = shunt_exchange(shunt_whole_team(window->team), &exposure, sizeof(exposure), &all);
	window->exposures = all;
	if (failure)
		return shunt_fail(failure, "%s", cause);
	return ret ? close_alone(window, ret, "") : map_targets(window);
}

int shunt_window_create(struct shunt_team *team, void *buf, size_t len, unsigned int notifications,
			unsigned int flags, struct shunt_window **window)
{
	struct shunt_window *made;
	int ret;

	if (!window)
		return shunt_fail_null("the place for the window");
	if (notifications > SHUNT_NOTIFICATIONS_MAX)
		return shunt_fail(-EINVAL, "%u notifications are more than the limit of %u",
				  notifications, SHUNT_NOTIFICATIONS_MAX);
	ret = shunt_check_flags(flags, 0) ?: shunt_check_buffer(buf, len) ?:
							  shunt_team_enter(team, 0, false);
	if (ret)
		return ret;
	made = malloc(sizeof(*made));
	if (!made)
		return shunt_leave(team->ctx, shunt_fail_memory());
	*made = (struct shunt_window){
		.team = team, .memory = buf, .len = len, .notification_count = notifications
	};
	team->users++;
	ret = create(made);
	if (ret)
		destroy(made, false);
	else
		*window = made;
	return shunt_leave(team->ctx, ret);
}

int shunt_window_free(struct shunt_window *window)
{
	struct shunt *ctx = window ? window->team->ctx : NULL;
	int ret = ctx ? shunt_enter(ctx) : shunt_fail_null("the window");

	if (ret)
		return ret;
	if (window->users)
		return shunt_leave(ctx, shunt_fail(-EBUSY, "the window has %u unfinished requests",
						   window->users));
	flush(window, false);
	ret = shunt_exchange(shunt_whole_team(window->team), NULL, 0, NULL);
	if (ret)
		ret = close_alone(window, ret,
				  "the window is freed, but puts to it may be missing: ");
	destroy(window, !ret);
	return shunt_leave(ctx, ret);
}
