/* SPDX-License-Identifier: MIT */
/* Counts, sizes and times as people type them: "0x10", "64k", "1.5 MiB", "200us". */
#ifndef SHUNT_BASE_QUANTITY_H
#define SHUNT_BASE_QUANTITY_H

#include "base/util.h"

enum shunt_quantity {
	SHUNT_COUNT,
	SHUNT_BYTES,
	SHUNT_NANOSECONDS,
};

/* k and M are powers of two. A fraction is rounded down, and an overflow gives UINT64_MAX. */
bool shunt_quantity_parse(enum shunt_quantity quantity, const char *text, uint64_t *value);
/* Appends the value to `text`, in the largest unit that keeps it exact. */
void shunt_quantity_format(enum shunt_quantity quantity, uint64_t value, char *text, size_t room);

#endif
