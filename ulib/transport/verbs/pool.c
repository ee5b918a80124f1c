// SPDX-License-Identifier: MIT
/* A rail's send and receive buffers, and the rails' share of the lockable memory. */
#include <stdlib.h>

#include "verbs.h"

#define BUFFERS_MIN 32
#define BUFFERS_MAX 256
/* The fewest buffers, and as much again for handshakes and the queues of the first paths. */
#define RAIL_MEMORY_MIN (512 * KIB)

/* Queue pairs and users need the rest. */
static uint64_t budget(void)
{
	return shunt_verbs_locked_limit() / 4;
}

size_t shunt_verbs_rails_affordable(void)
{
	return MIN(MAX(budget() / RAIL_MEMORY_MIN, 1), SHUNT_PORTS_MAX);
}

/* Rails that share the traffic also share the buffers, so a rank is no larger for having several.
 */
uint32_t shunt_verbs_pool_size(size_t rails, size_t at_once)
{
	return MAX(MIN(budget() / BUFFER_SIZE / rails, BUFFERS_MAX / MIN(rails, at_once)),
		   BUFFERS_MIN);
}

static int open_shared_queue(struct verbs_rail *rail, uint32_t first, uint32_t count)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = count, .max_sge = 1 } };

	rail->srq = ibv_create_srq(rail->pd, &attr);
	if (!rail->srq)
		return shunt_verbs_fail_call(rail, "create a shared receive queue");
	rail->shared_count = count;
	rail->completions_max += (int)count;
	for (uint32_t i = first; i < first + count; i++) {
		errno = -shunt_verbs_post_receive(rail, NULL, i);
		if (errno)
			return shunt_verbs_fail_call(rail, "post a receive");
	}
	return 0;
}

static int open_buffers(struct verbs_rail *rail, uint32_t count)
{
	uint32_t sends = count / 4;
	uint32_t receives = count - sends;
	int err;

	if (!rail->limits.max_srq || rail->limits.max_srq_wr < (int)receives)
		receives = 0;
	rail->buffers = calloc(sends, sizeof(*rail->buffers));
	if (!rail->buffers)
		return shunt_verbs_fail_call(rail, "allocate buffers");
	err = shunt_verbs_map(rail, &rail->memory, (sends + receives) * BUFFER_SIZE);
	if (err)
		return err;
	for (uint32_t i = 0; i < sends; i++) {
		rail->buffers[i].bytes = rail->memory.bytes + i * BUFFER_SIZE;
		list_append(&rail->free_buffers, &rail->buffers[i].link);
	}
	rail->free_count = sends;
	return receives ? open_shared_queue(rail, sends, receives) : 0;
}

/* Others may have locked more than their share, so it settles for less. */
int shunt_verbs_open_pool(struct verbs_rail *rail)
{
	if (rail->buffers)
		return 0;
	for (uint32_t count = rail->port.pool_size;; count = MAX(count / 2, BUFFERS_MIN)) {
		int err = open_buffers(rail, count);

		if (!err)
			return 0;
		shunt_verbs_close_pool(rail);
		if (err != -ENOMEM || count == BUFFERS_MIN)
			return err;
	}
}

void shunt_verbs_close_pool(struct verbs_rail *rail)
{
	if (rail->srq)
		ibv_destroy_srq(rail->srq);
	shunt_verbs_unmap(&rail->memory);
	free(rail->buffers);
	list_init(&rail->free_buffers);
	rail->completions_max -= (int)rail->shared_count;
	rail->srq = NULL;
	rail->buffers = NULL;
	rail->free_count = 0;
	rail->shared_count = 0;
	rail->spent_count = 0;
}
