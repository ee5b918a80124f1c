/* SPDX-License-Identifier: MIT */
/* Copies that are often short enough for a call to memcpy() to cost more than the copy. */
#ifndef SHUNT_BASE_COPY_H
#define SHUNT_BASE_COPY_H

#include <string.h>

#include "base/util.h"

#define SHUNT_COPY_SHORT_MAX 32

static always_inline void shunt_copy_ends(char *to, const char *from, size_t len, size_t width)
{
	memcpy(to, from, width);
	memcpy(to + len - width, from + len - width, width);
}

/* At most SHUNT_COPY_SHORT_MAX bytes. */
static always_inline void shunt_copy_short(void *dst, const void *src, size_t len)
{
	if (likely(len >= 8)) {
		if (likely(len <= 16))
			shunt_copy_ends(dst, src, len, 8);
		else
			shunt_copy_ends(dst, src, len, 16);
	} else if (len >= 4) {
		shunt_copy_ends(dst, src, len, 4);
	} else if (len >= 2) {
		shunt_copy_ends(dst, src, len, 2);
	} else if (len) {
		memcpy(dst, src, 1);
	}
}

/* Either pointer may be NULL if `len` is 0. */
static always_inline void shunt_copy(void *dst, const void *src, size_t len)
{
	if (len <= SHUNT_COPY_SHORT_MAX)
		shunt_copy_short(dst, src, len);
	else
		memcpy(dst, src, len);
}

/*
 * For any length. Past the size of a core's own cache, glibc leaves the string
 * instruction for loops that are up to half as fast between two cores.
 */
static inline void shunt_copy_long(void *dst, const void *src, size_t len)
{
	const size_t piece = 256 * KIB;

	for (size_t done = 0; done < len; done += piece)
		memcpy((char *)dst + done, (const char *)src + done, MIN(piece, len - done));
}

#endif
