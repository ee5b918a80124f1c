// SPDX-License-Identifier: MIT
/* Takes in completions and the device's events, and delivers the packets that have arrived. */
#include <string.h>
#include <sys/epoll.h>

#include "verbs.h"

#define POLL_BATCH 16
/* With no path only a handshake can come, which does not need a look at every call. */
#define IDLE_SKIPS 15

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
	if (!count && list_empty(&rail->paths))
		rail->skips = IDLE_SKIPS;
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

/* A device that has been removed leaves its descriptors ready for ever. */
static bool hung_up(struct verbs_rail *rail, struct shunt_watch *watch, uint32_t events)
{
	if (!(events & (EPOLLERR | EPOLLHUP)))
		return false;
	rail->host->ops->watch(rail->host, watch, 0);
	shunt_verbs_fail_rail(rail, "the device was removed");
	return true;
}

void shunt_verbs_on_completion(struct shunt_watch *watch, uint32_t events)
{
	struct verbs_rail *rail = container_of(watch, struct verbs_rail, completion_watch);
	struct ibv_cq *cq;
	void *context;

	if (hung_up(rail, watch, events) || ibv_get_cq_event(rail->channel, &cq, &context))
		return;
	ibv_ack_cq_events(cq, 1);
	rail->armed = false;
	rail->skips = 0;
}

static void handle_event(struct verbs_rail *rail, const struct ibv_async_event *event)
{
	const char *name = ibv_event_type_str(event->event_type);

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		/* The UD queue pair has no context, and recovers from its flushed receives. */
		if (event->element.qp->qp_context)
			shunt_verbs_fail(event->element.qp->qp_context, SHUNT_BREAK_RETRY,
					 "the NIC reports \"%s\"", name);
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		shunt_verbs_fail_rail(rail, name);
		break;
	default:
		break;
	}
}

void shunt_verbs_on_event(struct shunt_watch *watch, uint32_t events)
{
	struct verbs_rail *rail = container_of(watch, struct verbs_rail, event_watch);
	struct ibv_async_event event;

	while (!ibv_get_async_event(rail->context, &event)) {
		handle_event(rail, &event);
		ibv_ack_async_event(&event);
	}
	hung_up(rail, watch, events);
}
