/* SPDX-License-Identifier: MIT */
/* Memory that the library knows of. */
#ifndef SHUNT_CORE_REGION_H
#define SHUNT_CORE_REGION_H

#include "core/pin.h"

/* A range that was allocated or registered, so what lies behind it cannot change. */
struct shunt_region {
	char *base;
	size_t len;
	bool allocated;
	/* Windows and transfers that keep it from being freed. */
	unsigned int users;
	/* By rail, or NULL. */
	struct shunt_pin *pins[SHUNT_KEYED_RAILS];
	/* The bytes of transfers that found no pin here, since one was last tried. */
	uint64_t missed;
	/* The kernel has refused to pin it whole, so its parts are treated as any other memory. */
	bool unpinnable;
};

/* The region that holds all of a range, or NULL. */
struct shunt_region *shunt_region_find(struct shunt *ctx, const void *buf, size_t len);
/* shunt_alloc() and shunt_free(), under the lock. */
int shunt_region_alloc(struct shunt *ctx, size_t len, void **buf);
int shunt_region_free(struct shunt *ctx, void *buf);
void shunt_regions_close(struct shunt *ctx);

#endif
