// SPDX-License-Identifier: MIT
/* Allocated and registered memory. */
#include "core/region.h"

#include <search.h>
#include <sys/mman.h>
#include <unistd.h>

/* Regions do not overlap, so any range that overlaps one compares equal to it. */
static int compare(const void *left_region, const void *right_region)
{
	const struct shunt_region *left = left_region, *right = right_region;

	if ((uintptr_t)left->base + MAX(left->len, 1) <= (uintptr_t)right->base)
		return -1;
	return (uintptr_t)right->base + MAX(right->len, 1) <= (uintptr_t)left->base;
}

struct shunt_region *shunt_region_find(struct shunt *ctx, const void *buf, size_t len)
{
	struct shunt_region key = { .base = (char *)buf };
	struct shunt_region **found = tfind(&key, &ctx->regions, compare);

	return found && len <= (*found)->len - (size_t)(key.base - (*found)->base) ? *found : NULL;
}

static int add_region(struct shunt *ctx, void *buf, size_t len, bool allocated)
{
	struct shunt_region *region = malloc(sizeof(*region));
	struct shunt_region **found = NULL;

	if (region) {
		*region = (struct shunt_region){ .base = buf, .len = len, .allocated = allocated };
		found = tsearch(region, &ctx->regions, compare);
	}
	if (found && *found == region)
		return 0;
	free(region);
	if (!found)
		return shunt_fail_memory();
	return shunt_fail(-EEXIST, "the range overlaps %zu bytes at %p that are already %s",
			  (*found)->len, (void *)(*found)->base,
			  (*found)->allocated ? "allocated" : "registered");
}

static void drop_region(struct shunt *ctx, struct shunt_region *region)
{
	for (int rail = 0; rail < SHUNT_KEYED_RAILS; rail++)
		if (region->pins[rail])
			shunt_pin_retire(ctx, region->pins[rail]);
	tdelete(region, &ctx->regions, compare);
	free(region);
}

void shunt_regions_close(struct shunt *ctx)
{
	while (ctx->regions)
		drop_region(ctx, *(struct shunt_region **)ctx->regions);
}

static int remove_region(struct shunt *ctx, void *buf, bool allocated)
{
	struct shunt_region *region = shunt_region_find(ctx, buf, 0);

	if (!region || region->base != buf || region->allocated != allocated)
		return shunt_fail(-EINVAL, "%p is not the start of memory from %s", buf,
				  allocated ? "shunt_alloc()" : "shunt_register()");
	if (region->users)
		return shunt_fail(-EBUSY, "the memory at %p is in use by a window or a transfer",
				  buf);
	if (allocated)
		shunt_heap_free(&ctx->shm->heap, buf, region->len);
	drop_region(ctx, region);
	return 0;
}

int shunt_region_alloc(struct shunt *ctx, size_t len, void **buf)
{
	int ret = shunt_heap_alloc(&ctx->shm->heap, len, buf);

	if (ret)
		return ret;
	ret = add_region(ctx, *buf, len, true);
	if (ret)
		shunt_heap_free(&ctx->shm->heap, *buf, len);
	return ret;
}

int shunt_region_free(struct shunt *ctx, void *buf)
{
	return buf ? remove_region(ctx, buf, true) : 0;
}

static int enter(struct shunt *ctx, unsigned int flags)
{
	return ctx ? shunt_check_flags(flags, 0) ?: shunt_enter(ctx)
		   : shunt_fail_null("the context");
}

int shunt_alloc(struct shunt *ctx, size_t len, unsigned int flags, void **buf)
{
	int ret = buf ? enter(ctx, flags) : shunt_fail_null("the place for the buffer");

	return ret ?: shunt_leave(ctx, shunt_region_alloc(ctx, len, buf));
}

int shunt_free(struct shunt *ctx, void *buf)
{
	return enter(ctx, 0) ?: shunt_leave(ctx, shunt_region_free(ctx, buf));
}

int shunt_register(struct shunt *ctx, void *buf, size_t len, unsigned int flags)
{
	size_t lead = (uintptr_t)buf % (size_t)getpagesize();
	int ret = buf ? shunt_check_buffer(buf, len) : shunt_fail_null("the buffer");

	if (!ret && msync((char *)buf - lead, lead + len, MS_ASYNC))
		ret = shunt_fail(-EFAULT, "the %zu bytes at %p are not all mapped", len, buf);
	return ret ?: enter(ctx, flags) ?: shunt_leave(ctx, add_region(ctx, buf, len, false));
}

int shunt_deregister(struct shunt *ctx, void *buf)
{
	return enter(ctx, 0) ?: shunt_leave(ctx, remove_region(ctx, buf, false));
}
