// SPDX-License-Identifier: MIT
/* The steps that tests of the verbs rail share. */
#include "ends.h"

#include <stdlib.h>
#include <string.h>

#define ALL_ACCESS (SHUNT_ACCESS_LOCAL_WRITE | SHUNT_ACCESS_REMOTE_READ | SHUNT_ACCESS_REMOTE_WRITE)

const struct shunt_transport *const side_transport = &shunt_transport_verbs;

struct side sides[2];

int open_sides(void **state)
{
	quirks.lost_percent = 0;
	quirks.doubled_percent = 0;
	return side_open(a, 0, "rxe0:1", NULL) || side_open(b, 1, "rxe1:1", NULL) || !a->rail ||
	       !b->rail;
}

int close_sides(void **state)
{
	side_close(a);
	side_close(b);
	return 0;
}

bool joined(uint32_t epoch)
{
	return a->path && b->path && a->readies && b->readies && a->path->epoch == epoch &&
	       b->path->epoch == epoch;
}

void join(uint32_t epoch)
{
	side_connect(a, b, epoch);
	STEP_UNTIL(joined(epoch), a, b);
}

void settle(void)
{
	STEP_UNTIL(a->received == b->sent && b->received == a->sent, a, b);
	assert_int_equal(a->verdict, NO_VERDICT);
	assert_int_equal(b->verdict, NO_VERDICT);
}

void exchange(void)
{
	assert_true(side_send(a, 8, 0) && side_send(b, PACKET_MAX, 0));
	settle();
}

void flood(struct side *side)
{
	for (uint32_t before = UINT32_MAX; before != side->sent;) {
		before = side->sent;
		while (side_send(side, 8, 0))
			side_step(side);
		STEP_FOR(20 * MILLISECOND, side, NULL);
	}
}

struct region take_region(struct side *side, size_t len, int fill)
{
	struct region region = { .bytes = malloc(len) };

	assert_non_null(region.bytes);
	memset(region.bytes, fill, len);
	assert_int_equal(
		side->rail->ops->pin(side->rail, region.bytes, len, ALL_ACCESS, &region.key), 0);
	return region;
}

void free_region(struct side *side, struct region *region)
{
	side->rail->ops->unpin(side->rail, &region->key);
	free(region->bytes);
}

struct shunt_transfer between(const struct region *local, const struct region *remote,
			      size_t offset, size_t len, bool put)
{
	return (struct shunt_transfer){ .local = local->bytes + offset,
					.remote = (uintptr_t)remote->bytes + offset,
					.len = len,
					.local_key = local->key.local,
					.remote_key = remote->key.remote,
					.put = put };
}

void pass_seconds(struct side *side, int seconds)
{
	for (int i = 0; i < 10 * seconds; i++) {
		side->skew += SECOND / 10;
		side_step(side);
	}
}
