/* SPDX-License-Identifier: MIT */
/*
 * Pins: ranges registered with a NIC. A pin outlives its transfer only where
 * what lies behind its addresses is sure to stay: in a region, by its owner's
 * promise, or while the module watches it.
 */
#ifndef SHUNT_CORE_PIN_H
#define SHUNT_CORE_PIN_H

#include "core/context.h"

enum shunt_pin_kind {
	/* For one transfer. */
	SHUNT_PIN_ONCE,
	/* Of a region or a window. The module, if there is one, counts it. */
	SHUNT_PIN_PROMISED,
	/* Of whole pages of any other memory. */
	SHUNT_PIN_WATCHED,
};

struct shunt_pin {
	uintptr_t start;
	size_t len;
	struct shunt_key key;
	/* Transfers and windows. */
	unsigned int users;
	/* It stays when its last user leaves, on the cache's `idle` list. */
	bool kept;
	/* It has served more than one of them. */
	bool reused;
	struct list entry;
	struct shunt_rail *rail;
	unsigned int access;
	enum shunt_pin_kind kind;
	/* The module's number for it, or -1. */
	int id;
	/* How many slots of the cache's page map lead to it. */
	size_t slots;
	/* The region that it covers, which counts the pin's users among its own; or NULL. */
	struct shunt_region *region;
};

static always_inline bool shunt_pin_covers(const struct shunt_pin *pin, uintptr_t start, size_t len)
{
	return start >= pin->start && start + len <= pin->start + pin->len;
}

/*
 * A pin that covers a range, or NULL if the data is better copied or must be.
 * `lasting` says that it is for a window, and so covers nothing else.
 */
struct shunt_pin *shunt_pin_acquire(struct shunt *ctx, struct shunt_rail *rail, const void *buf,
				    size_t len, unsigned int access, bool lasting);
/* A pin that is not kept, or NULL if the range is too short to repay one, or cannot have one. */
struct shunt_pin *shunt_pin_once(struct shunt *ctx, struct shunt_rail *rail, const void *buf,
				 size_t len, unsigned int access);
/* Accepts NULL. */
void shunt_pin_release(struct shunt *ctx, struct shunt_pin *pin);

/* cache.c */

/* While `wasted` stands here, few pins are kept. */
#define SHUNT_WASTED_MAX 16

static inline void shunt_cache_waste(struct shunt_cache *cache)
{
	cache->wasted += cache->wasted < SHUNT_WASTED_MAX;
}

/* Makes the pins agree with the setting pinned_limit and with ulimit -l. */
void shunt_cache_set_limit(struct shunt *ctx);
/* After every user has left, and before the rails are destroyed. */
void shunt_cache_close(struct shunt *ctx);

/* Registers a range for one user, evicting others if need be. -EAGAIN: its pages are changing. */
int shunt_pin_create(struct shunt *ctx, struct shunt_rail *rail, enum shunt_pin_kind kind,
		     uintptr_t start, size_t len, unsigned int access, struct shunt_pin **result);
/* Nobody finds the pin any more, and it goes as soon as it has no user. */
void shunt_pin_retire(struct shunt *ctx, struct shunt_pin *pin);

#endif
