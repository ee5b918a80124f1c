/* SPDX-License-Identifier: MIT */
/* Memory that the library knows of, and its registration with NICs. */
#ifndef SHUNT_CORE_REGION_H
#define SHUNT_CORE_REGION_H

#include "core/context.h"

/* A range that was allocated or registered, so what lies behind it cannot change. */
struct shunt_region {
	char *base;
	size_t len;
	bool allocated;
	/* Windows and transfers that keep it from being freed. */
	unsigned int users;
	struct list pins;
};

/* A registration with one rail. */
struct shunt_pin {
	struct shunt_key key;
	struct shunt_rail *rail;
	unsigned int access;
	size_t len;
	/* NULL if it serves one transfer or window alone. */
	struct shunt_region *region;
	struct list entry;
};

/* The region that holds all of a range, or NULL. */
struct shunt_region *shunt_region_find(struct shunt *ctx, const void *buf, size_t len);
/* shunt_alloc() and shunt_free(), under the lock. */
int shunt_region_alloc(struct shunt *ctx, size_t len, void **buf);
int shunt_region_free(struct shunt *ctx, void *buf);
void shunt_regions_close(struct shunt *ctx);

/*
 * A registration that covers a range, or NULL if the data is better copied or
 * must be. `lasting` says that it will serve many transfers.
 */
struct shunt_pin *shunt_pin_acquire(struct shunt *ctx, struct shunt_rail *rail, const void *buf,
				    size_t len, unsigned int access, bool lasting);
/* Accepts NULL. */
void shunt_pin_release(struct shunt *ctx, struct shunt_pin *pin);

#endif
