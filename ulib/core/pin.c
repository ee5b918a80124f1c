// SPDX-License-Identifier: MIT
/* Chooses how a buffer meets the NIC: through a kept pin, a pin for one transfer, or a copy. */
#include <unistd.h>

#include "core/region.h"

#define WATCH_TRIES 2

static always_inline struct shunt_pin *reuse(struct shunt *ctx, struct shunt_pin *pin)
{
	if (unlikely(!pin->reused)) {
		pin->reused = true;
		ctx->cache.wasted -= ctx->cache.wasted > 0;
	}
	list_remove(&pin->entry);
	pin->users++;
	ctx->stats.registration_hits++;
	return pin;
}

/* Valid only while the module is quiet. */
static always_inline struct shunt_pin *find_watched(struct shunt *ctx,
						    const struct shunt_rail *rail, uintptr_t start,
						    size_t len, unsigned int access)
{
	struct shunt_pin *pin = shunt_page_map_get(&ctx->cache.maps[rail->index][access], start);

	return pin && shunt_pin_covers(pin, start, len) ? pin : NULL;
}

/*
 * A program that never uses a buffer twice, or more buffers than fit, gains
 * nothing from keeping pins. One in 16 is still tried, picked by the golden
 * ratio so that no cycle of buffers hides the one that would pay.
 */
static bool keeping_pays(struct shunt_cache *cache)
{
	return cache->wasted < SHUNT_WASTED_MAX || (++cache->doubts * 0x9e3779b9U) >> 28 == 0;
}

static void give_to_region(struct shunt *ctx, struct shunt_region *region, struct shunt_pin *pin)
{
	if (region->pins[pin->rail->index])
		shunt_pin_retire(ctx, region->pins[pin->rail->index]);
	region->pins[pin->rail->index] = pin;
	pin->region = region;
	region->users++;
}

/* While a window is all of a region, the region's transfers share its pin. */
static struct shunt_pin *pin_window(struct shunt *ctx, struct shunt_rail *rail,
				    struct shunt_region *region, uintptr_t start, size_t len,
				    unsigned int access)
{
	struct shunt_pin *pin = NULL;

	shunt_pin_create(ctx, rail, SHUNT_PIN_PROMISED, start, len, access, &pin);
	if (pin && region && region->len == len)
		give_to_region(ctx, region, pin);
	return pin;
}

/* A region has one pin on a rail, with the access that its transfers have needed so far. */
static struct shunt_pin *pin_region(struct shunt *ctx, struct shunt_rail *rail,
				    struct shunt_region *region, size_t len, unsigned int access)
{
	struct shunt_pin *pin = region->pins[rail->index];
	int err;

	if (pin && !(access & ~pin->access)) {
		region->users++;
		return reuse(ctx, pin);
	}
	if (pin) {
		access |= pin->access;
		shunt_pin_retire(ctx, pin);
	}
	region->missed += len;
	/* It displaces other pins only once it has missed as many bytes as it would register. */
	if (region->unpinnable || (ctx->stats.pinned_bytes + region->len > ctx->cache.limit &&
				   region->missed < region->len))
		return NULL;
	region->missed = 0;
	err = shunt_pin_create(ctx, rail, SHUNT_PIN_PROMISED, (uintptr_t)region->base, region->len,
			       access, &pin);
	if (err) {
		region->unpinnable = err == -EFAULT;
		return NULL;
	}
	give_to_region(ctx, region, pin);
	/* Its fate says nothing about whether keeping other memory pays. */
	pin->kept = pin->reused = true;
	return pin;
}

struct shunt_pin *shunt_pin_once(struct shunt *ctx, struct shunt_rail *rail, const void *buf,
				 size_t len, unsigned int access)
{
	struct shunt_pin *pin = NULL;

	if (rail->ops->pin && len >= rail->pin_min)
		shunt_pin_create(ctx, rail, SHUNT_PIN_ONCE, (uintptr_t)buf, len, access, &pin);
	return pin;
}

static struct shunt_pin *pin_foreign(struct shunt *ctx, struct shunt_rail *rail, uintptr_t start,
				     size_t len, unsigned int access, bool can_watch)
{
	if (can_watch && len > rail->packet_max && keeping_pays(&ctx->cache)) {
		size_t page = (size_t)getpagesize();
		size_t lead = start % page;
		struct shunt_pin *pin = NULL;
		int err = -EAGAIN;

		for (int tries = 0; tries < WATCH_TRIES && err == -EAGAIN; tries++)
			err = shunt_pin_create(ctx, rail, SHUNT_PIN_WATCHED, start - lead,
					       roundup(lead + len, page), access, &pin);
		if (err)
			shunt_cache_waste(&ctx->cache);
		/* Only a ceiling of the module's leaves hope for a pin that it does not watch. */
		if (err != -EDQUOT)
			return pin;
	}
	return shunt_pin_once(ctx, rail, (void *)start, len, access);
}

static noinline struct shunt_pin *acquire_slow(struct shunt *ctx, struct shunt_rail *rail,
					       const void *buf, size_t len, unsigned int access,
					       bool lasting)
{
	uintptr_t start = (uintptr_t)buf;
	struct shunt_region *region;
	struct shunt_pin *pin;
	bool can_watch;

	if (!rail->ops->pin || !len)
		return NULL;
	can_watch = shunt_module_present(&ctx->module) && shunt_module_catch_up(ctx);
	region = shunt_region_find(ctx, buf, len);
	if (lasting)
		return pin_window(ctx, rail, region, start, len, access);
	pin = can_watch ? find_watched(ctx, rail, start, len, access) : NULL;
	if (pin)
		return reuse(ctx, pin);
	pin = region ? pin_region(ctx, rail, region, len, access) : NULL;
	return pin ?: pin_foreign(ctx, rail, start, len, access, can_watch);
}

/* No watched pin has a window's access, so the short way need not ask about `lasting`. */
struct shunt_pin *shunt_pin_acquire(struct shunt *ctx, struct shunt_rail *rail, const void *buf,
				    size_t len, unsigned int access, bool lasting)
{
	if (likely(shunt_module_quiet(&ctx->module))) {
		struct shunt_pin *pin = find_watched(ctx, rail, (uintptr_t)buf, len, access);

		if (likely(pin))
			return reuse(ctx, pin);
	}
	return acquire_slow(ctx, rail, buf, len, access, lasting);
}

void shunt_pin_release(struct shunt *ctx, struct shunt_pin *pin)
{
	if (!pin)
		return;
	if (pin->region)
		pin->region->users--;
	if (--pin->users)
		return;
	if (likely(pin->kept && ctx->stats.pinned_bytes <= ctx->cache.limit))
		list_append(&ctx->cache.idle, &pin->entry);
	else
		shunt_pin_retire(ctx, pin);
}
