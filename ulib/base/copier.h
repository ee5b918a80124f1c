/* SPDX-License-Identifier: MIT */
/* Copies into memory that another core has read, and will read again. */
#ifndef SHUNT_BASE_COPIER_H
#define SHUNT_BASE_COPIER_H

#include "base/copy.h"

#define SHUNT_COPIER_MIN (2 * KIB)

/* What has been learnt of the way to that core. Starts as zero. */
struct shunt_copier {
	/* The bytes to be copied before the next trial. */
	int32_t budget;
	/* If not 0, the latest trial was a plain copy that crawled at this many bytes a
	 * microsecond. */
	uint16_t crawl;
	/* Trials that streaming has won in a row, up to a few. */
	uint16_t wins;
};

void shunt_copier_copy(struct shunt_copier *copier, void *dst, const void *src, size_t len);

/* The data is ordered before a later release store, as after memcpy(). */
static always_inline void shunt_copy_across(struct shunt_copier *copier, void *dst, const void *src,
					    size_t len)
{
	if (len < SHUNT_COPIER_MIN)
		shunt_copy(dst, src, len);
	else
		shunt_copier_copy(copier, dst, src, len);
}

#endif
