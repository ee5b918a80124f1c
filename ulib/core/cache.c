// SPDX-License-Identifier: MIT
/* The life of pins: making them within the limit, finding them again, and evicting them. */
#include <sys/resource.h>

#include "core/region.h"

static struct shunt_page_map *map_of(struct shunt *ctx, const struct shunt_pin *pin)
{
	return &ctx->cache.maps[pin->rail->index][pin->access];
}

void shunt_pin_retire(struct shunt *ctx, struct shunt_pin *pin)
{
	for (uintptr_t at = pin->start; pin->slots; at += SHUNT_MAP_STEP) {
		if (shunt_page_map_get(map_of(ctx, pin), at) == pin) {
			shunt_page_map_set(map_of(ctx, pin), at, NULL);
			pin->slots--;
		}
	}
	if (pin->region && pin->region->pins[pin->rail->index] == pin)
		pin->region->pins[pin->rail->index] = NULL;
	if (pin->kept && !pin->reused)
		shunt_cache_waste(&ctx->cache);
	pin->kept = false;
	shunt_module_remove(ctx, pin);
	if (pin->users)
		return;
	list_remove(&pin->entry);
	pin->rail->ops->unpin(pin->rail, &pin->key);
	ctx->stats.pinned_bytes -= pin->len;
	free(pin);
}

/* Returns whether no more than `bytes` are pinned now. */
static bool evict_down_to(struct shunt *ctx, uint64_t bytes)
{
	list_for_each(pin, &ctx->cache.idle, struct shunt_pin, entry) {
		if (ctx->stats.pinned_bytes <= bytes)
			break;
		ctx->stats.registrations_evicted++;
		shunt_pin_retire(ctx, pin);
	}
	return ctx->stats.pinned_bytes <= bytes;
}

void shunt_cache_set_limit(struct shunt *ctx)
{
	struct rlimit locked = { .rlim_cur = RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &locked);
	/* The other half is for the rails, whose buffers and queues count against it too. */
	ctx->cache.limit = ctx->settings.pinned_limit == SHUNT_AUTO ? locked.rlim_cur / 2
								    : ctx->settings.pinned_limit;
	evict_down_to(ctx, ctx->cache.limit);
}

void shunt_cache_close(struct shunt *ctx)
{
	evict_down_to(ctx, 0);
}

/*
 * Each page leads to the pin that reaches furthest from it. Pins are never
 * merged, or a row of buffers that share their end pages would be registered
 * again, ever longer, for each one. A pin to which no page leads is of no use.
 */
static void enter_in_map(struct shunt *ctx, struct shunt_pin *pin)
{
	uintptr_t end = pin->start + pin->len;

	for (uintptr_t at = pin->start; at < end; at += SHUNT_MAP_STEP) {
		struct shunt_pin *old = shunt_page_map_get(map_of(ctx, pin), at);

		if (old && old->start + old->len > end)
			continue;
		if (!shunt_page_map_set(map_of(ctx, pin), at, pin))
			break;
		pin->slots++;
		if (old && !--old->slots)
			shunt_pin_retire(ctx, old);
	}
	pin->kept = pin->slots;
}

/* The watch comes first, so that it sees whatever happens after the NIC has taken the pages. */
static int watch_and_pin(struct shunt *ctx, struct shunt_pin *pin)
{
	struct shunt_rail *rail = pin->rail;
	int err = shunt_module_add(ctx, pin);

	if (!err)
		err = rail->ops->pin(rail, (void *)pin->start, pin->len, pin->access, &pin->key);
	if (err)
		shunt_module_remove(ctx, pin);
	return err;
}

static int pin_within_limits(struct shunt *ctx, struct shunt_pin *pin)
{
	int err;

	if (pin->len > ctx->cache.limit || !evict_down_to(ctx, ctx->cache.limit - pin->len))
		return -EDQUOT;
	err = watch_and_pin(ctx, pin);
	/* The kernel, the module and the NIC have limits too, which others share: swap like for
	 * like. */
	if ((err == -ENOMEM || err == -EDQUOT) && ctx->stats.pinned_bytes >= pin->len &&
	    evict_down_to(ctx, ctx->stats.pinned_bytes - pin->len))
		err = watch_and_pin(ctx, pin);
	return err;
}

int shunt_pin_create(struct shunt *ctx, struct shunt_rail *rail, enum shunt_pin_kind kind,
		     uintptr_t start, size_t len, unsigned int access, struct shunt_pin **result)
{
	struct shunt_pin *pin = malloc(sizeof(*pin));
	int err;

	if (!pin)
		return -ENOMEM;
	*pin = (struct shunt_pin){ .start = start,
				   .len = len,
				   .users = 1,
				   .rail = rail,
				   .access = access,
				   .kind = kind,
				   .id = -1 };
	list_init(&pin->entry);
	err = pin_within_limits(ctx, pin);
	if (err) {
		ctx->stats.registrations_refused++;
		free(pin);
		return err;
	}
	ctx->stats.registrations++;
	ctx->stats.pinned_bytes += len;
	if (kind == SHUNT_PIN_WATCHED) {
		if (!shunt_module_catch_up(ctx) || pin->id < 0) {
			shunt_pin_release(ctx, pin);
			return -EAGAIN;
		}
		enter_in_map(ctx, pin);
	}
	*result = pin;
	return 0;
}
