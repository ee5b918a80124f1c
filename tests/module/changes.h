/* SPDX-License-Identifier: MIT */
/* The ways in which Linux can change what lies behind an address. */
#ifndef TESTS_MODULE_CHANGES_H
#define TESTS_MODULE_CHANGES_H

#include "base/util.h"

/* Readable and writable, before a change and after it. */
struct area {
	uint8_t *bytes;
	size_t len;
	/* What backs it, or -1. */
	int fd;
};

struct change {
	const char *name;
	void (*map)(struct area *area);
	/* May destroy the contents. Returns false if this kernel cannot. */
	bool (*apply)(const struct area *area);
	/* The kernel may leave the pages where they are. */
	bool advisory;
	/* Copy-on-write, which the module may have broken already when it faulted the pages in. */
	bool copies;
};

extern const struct change changes[];
extern const size_t change_count;

struct area area_map(const struct change *change);
void area_unmap(const struct area *area);

#endif
