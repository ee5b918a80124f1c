/* SPDX-License-Identifier: MIT */
/* Makes soft-RoCE as limited and as unforgiving as a real NIC can be. */
#ifndef TESTS_VERBS_QUIRKS_H
#define TESTS_VERBS_QUIRKS_H

#include <stdbool.h>
#include <stddef.h>

#define QUIRKS_INLINE_MAX 60
#define QUIRKS_MESSAGE_MAX 65536

struct quirks {
	/* No shared receive queue, the two limits above, 2 reads at once, and no known vendor. */
	bool limited;
	/* Of datagrams. */
	unsigned int lost_percent;
	unsigned int doubled_percent;
	/* If not 0, longer registrations fail for want of lockable memory. */
	size_t registration_max;
};

/* Starts out limited and lossy, for programs that preload it. */
extern struct quirks quirks;

#endif
