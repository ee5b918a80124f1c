/* SPDX-License-Identifier: MIT */
/* The machine's own time. Timers use shunt_now(), which a context's clock can replace. */
#ifndef SHUNT_BASE_CLOCK_H
#define SHUNT_BASE_CLOCK_H

#include <time.h>

#include "base/util.h"

static inline uint64_t shunt_monotonic(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

#endif
