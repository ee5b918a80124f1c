// SPDX-License-Identifier: MIT
/* Takes in completions, and delivers the packets that have arrived. */
#include "verbs.h"

#define POLL_BATCH 16
/* With no path only a handshake can come, which does not need a look at every call. */
#define IDLE_SKIPS 15
/* Short messages keep to one rail, and the others should not lengthen each round of its polls. */
#define QUIET_POLLS 1024
#define QUIET_SKIPS 3

static void describe_receive(const struct verbs_memory *memory, uint32_t index,
			     struct ibv_recv_wr *request, struct ibv_sge *part)
{
	*part = (struct ibv_sge){ (uintptr_t)(memory->bytes + index * BUFFER_SIZE), BUFFER_SIZE,
				  memory->mr->lkey };
	*request = (struct ibv_recv_wr){ work_id(WORK_RECEIVE, index), NULL, part, 1 };
}

static noinline int post_spent(struct verbs_rail *rail)
{
	struct ibv_recv_wr chain[REPOST_BATCH], *bad;
	struct ibv_sge parts[REPOST_BATCH];

	for (unsigned int i = 0; i < REPOST_BATCH; i++) {
		describe_receive(&rail->memory, rail->spent[i], &chain[i], &parts[i]);
		if (i)
			chain[i - 1].next = &chain[i];
	}
	rail->spent_count = 0;
	return -ibv_post_srq_recv(rail->srq, chain, &bad);
}

int shunt_verbs_post_receive(struct verbs_rail *rail, struct verbs_path *path, uint32_t index)
{
	struct ibv_recv_wr request, *bad;
	struct ibv_sge part;

	if (rail->srq) {
		rail->spent[rail->spent_count++] = index;
		return rail->spent_count == REPOST_BATCH ? post_spent(rail) : 0;
	}
	if (path->state > PATH_READY)
		return 0;
	describe_receive(&path->memory, index, &request, &part);
	return -ibv_post_recv(path->qp, &request, &bad);
}

static void deliver(struct verbs_rail *rail, struct verbs_path *path, const char *bytes, size_t len)
{
	/* A packet says as well as a confirmation that the other end is ready. */
	if (unlikely(path->state == PATH_ACCEPTING))
		shunt_verbs_announce(path);
	for (size_t at = 0; at < len && path->announced && path->state < PATH_REPORTED;) {
		const struct shunt_header *header = (const void *)(bytes + at);

		if (unlikely(len - at < sizeof(*header) ||
			     header->len > MIN(len - at - sizeof(*header), PACKET_MAX))) {
			shunt_verbs_fail(path, SHUNT_BREAK_UNREACHABLE, "a packet was malformed");
			return;
		}
		at += roundup(sizeof(*header) + header->len, 8);
		rail->host->ops->deliver(&path->base, header, header + 1);
	}
}

static noinline void handle_error(struct verbs_path *path, enum ibv_wc_status status)
{
	if (path->state > PATH_READY)
		return;
	if (status == IBV_WC_RETRY_EXC_ERR)
		shunt_verbs_suspect(path);
	else
		/* A flush follows from a fault at the other end; a replay would repeat the rest. */
		shunt_verbs_fail(path,
				 status == IBV_WC_WR_FLUSH_ERR ? SHUNT_BREAK_RETRY
							       : SHUNT_BREAK_UNREACHABLE,
				 "the NIC reports \"%s\"", ibv_wc_status_str(status));
}

static void handle(struct verbs_rail *rail, const struct ibv_wc *completion)
{
	enum verbs_work work = work_of(completion);
	uint64_t number = completion->wr_id >> WORK_BITS;
	uint32_t qpn = work == WORK_WITNESS ? (uint32_t)number : completion->qp_num;
	struct verbs_path *path = rail->buckets[qpn % PATH_BUCKETS];
	bool good = completion->status == IBV_WC_SUCCESS;

	if (unlikely(work == WORK_DATAGRAM_IN || work == WORK_DATAGRAM_OUT)) {
		shunt_verbs_datagram_done(rail, completion);
		return;
	}
	while (path && path->local.qpn != qpn)
		path = path->next_in_bucket;
	if (unlikely(!path))
		return;
	if (work != WORK_RECEIVE) {
		if (unlikely(!good))
			handle_error(path, completion->status);
		else if (work == WORK_WITNESS)
			path->witness_busy = false;
		else if (path->state == PATH_READY)
			shunt_verbs_sent(path, work, number);
		return;
	}
	/* Flushed receives can come ahead of the failed send, which alone tells the cause. */
	if (likely(good))
		deliver(rail, path,
			(rail->srq ? rail->memory : path->memory).bytes + number * BUFFER_SIZE,
			completion->byte_len);
	else if (completion->status != IBV_WC_WR_FLUSH_ERR)
		handle_error(path, completion->status);
	if (unlikely(shunt_verbs_post_receive(rail, path, (uint32_t)number)))
		shunt_verbs_fail_rail(rail, "cannot post a receive");
}

static int poll_batch(struct verbs_rail *rail)
{
	struct ibv_wc completions[POLL_BATCH];
	int count = ibv_poll_cq(rail->cq, POLL_BATCH, completions);

	if (unlikely(count < 0)) {
		shunt_verbs_fail_rail(rail, "cannot poll the completion queue");
		return 0;
	}
	for (int i = 0; i < count; i++)
		handle(rail, &completions[i]);
	return count;
}

int shunt_verbs_progress(struct shunt_rail *base)
{
	struct verbs_rail *rail = verbs_rail(base);
	int count;

	if (unlikely(rail->skips)) {
		rail->skips--;
		return 0;
	}
	count = poll_batch(rail);
	if (count)
		rail->empty_polls = 0;
	else if (list_empty(&rail->paths))
		rail->skips = IDLE_SKIPS;
	else if (rail->empty_polls < QUIET_POLLS)
		rail->empty_polls++;
	else
		rail->skips = QUIET_SKIPS;
	return count;
}

void shunt_verbs_drain(struct verbs_rail *rail)
{
	for (int left = rail->completions_max; left > 0; left -= POLL_BATCH)
		if (poll_batch(rail) < POLL_BATCH)
			break;
}

void shunt_verbs_arm(struct shunt_rail *base)
{
	struct verbs_rail *rail = verbs_rail(base);

	rail->skips = 0;
	if (!rail->armed)
		rail->armed = !ibv_req_notify_cq(rail->cq, 0);
}
