/* SPDX-License-Identifier: MIT */
/* Two sides, `a` on rxe0 and `b` on rxe1, and a path between them. */
#ifndef TESTS_VERBS_ENDS_H
#define TESTS_VERBS_ENDS_H

#include "quirks.h"
#include "tests/rail/side.h"
#include "transport/verbs/verbs.h"

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_sides, close_sides)

struct region {
	uint8_t *bytes;
	struct shunt_key key;
};

extern struct side sides[2];
static struct side *const a = &sides[0];
static struct side *const b = &sides[1];

int open_sides(void **state);
int close_sides(void **state);
bool joined(uint32_t epoch);
void join(uint32_t epoch);
/* Until all that was sent has arrived, with no verdict. */
void settle(void);
void exchange(void);
/* Until the paused receiver's buffers and the send queue are both full. */
void flood(struct side *side);
/* On the side's clock alone. */
void pass_seconds(struct side *side, int seconds);
struct region take_region(struct side *side, size_t len, int fill);
void free_region(struct side *side, struct region *region);
struct shunt_transfer between(const struct region *local, const struct region *remote,
			      size_t offset, size_t len, bool put);

#endif
