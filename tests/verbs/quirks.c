// SPDX-License-Identifier: MIT
/*
 * Stands in front of libibverbs. It aborts on what soft-RoCE forgives: a send
 * queue used beyond its size, whose entries only a polled completion frees; more
 * possible completions than their queue holds; empty parts; too long a message.
 */
#include "quirks.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/list.h"

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define QUEUE_MAX 256

struct queue {
	struct list link;
	struct ibv_qp *qp;
	uint32_t size;
	uint64_t head;
	uint64_t tail;
	uint64_t ids[QUEUE_MAX];
};

struct quirks quirks = { .limited = true, .lost_percent = 10, .doubled_percent = 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list queues = { &queues, &queues };
static struct ibv_context_ops provider;
static int (*provider_query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);
static unsigned int seed = 1;

static void require(bool condition, const char *fault)
{
	if (condition)
		return;
	fprintf(stderr, "a real NIC would refuse this: %s\n", fault);
	abort();
}

static struct queue *find(const struct ibv_cq *cq, uint32_t number)
{
	list_for_each(queue, &queues, struct queue, link)
		if (queue->qp->send_cq == cq && queue->qp->qp_num == number)
			return queue;
	return NULL;
}

static void check_request(struct queue *queue, const struct ibv_send_wr *request)
{
	size_t len = 0;

	for (int i = 0; i < request->num_sge; i++) {
		require(request->sg_list[i].length, "an empty part");
		len += request->sg_list[i].length;
	}
	require(!quirks.limited || len <= QUIRKS_MESSAGE_MAX, "too long a message");
	require(!quirks.limited || !(request->send_flags & IBV_SEND_INLINE) ||
			len <= QUIRKS_INLINE_MAX,
		"too much inline data");
	require(queue->head - queue->tail < queue->size, "a full send queue");
	queue->ids[queue->head++ % QUEUE_MAX] = request->wr_id;
}

static void check_completion_room(const struct ibv_cq *cq)
{
	uint64_t possible = 0;

	list_for_each(queue, &queues, struct queue, link)
		if (queue->qp->send_cq == cq)
			possible += queue->head - queue->tail;
	require(possible <= (uint64_t)cq->cqe, "a completion queue that an error would overrun");
}

/* A datagram is lost by giving it the wrong key. A double goes first, unsignalled. */
static int post_datagram(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
	struct ibv_send_wr copy = *request;

	if ((unsigned int)rand_r(&seed) % 100 < quirks.doubled_percent) {
		copy.send_flags &= ~IBV_SEND_SIGNALED;
		provider.post_send(qp, &copy, bad);
	}
	copy = *request;
	copy.wr.ud.remote_qkey ^= (unsigned int)rand_r(&seed) % 100 < quirks.lost_percent;
	return provider.post_send(qp, &copy, bad);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *chain, struct ibv_send_wr **bad)
{
	struct queue *queue;
	int err;

	pthread_mutex_lock(&lock);
	queue = find(qp->send_cq, qp->qp_num);
	check_request(queue, chain);
	for (struct ibv_send_wr *request = chain->next; request; request = request->next)
		check_request(queue, request);
	check_completion_room(qp->send_cq);
	err = qp->qp_type == IBV_QPT_UD ? post_datagram(qp, chain, bad)
					: provider.post_send(qp, chain, bad);
	pthread_mutex_unlock(&lock);
	return err;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
	int count = provider.poll_cq(cq, room, completions);

	pthread_mutex_lock(&lock);
	for (int i = 0; i < count; i++) {
		struct queue *queue = find(cq, completions[i].qp_num);

		require(queue, "a queue pair destroyed ahead of its completions");
		for (uint64_t at = queue->tail; at < queue->head; at++)
			if (queue->ids[at % QUEUE_MAX] == completions[i].wr_id)
				queue->tail = at + 1;
		/* These are undefined after an error. */
		if (completions[i].status != IBV_WC_SUCCESS)
			completions[i].opcode = completions[i].byte_len = 0x7f;
	}
	pthread_mutex_unlock(&lock);
	return count;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		      size_t len)
{
	int err = provider_query_port(context, port, attr, len);

	if (quirks.limited)
		attr->max_msg_sz = QUIRKS_MESSAGE_MAX;
	return err;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device)(device);

	if (context) {
		provider = context->ops;
		provider_query_port = verbs_get_ctx(context)->query_port;
		verbs_get_ctx(context)->query_port = query_port;
		context->ops.post_send = post_send;
		context->ops.poll_cq = poll_cq;
	}
	return context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	int err = REAL(ibv_query_device)(context, device_attr);

	if (quirks.limited) {
		device_attr->max_srq = 0;
		device_attr->vendor_id = 0;
		device_attr->max_qp_rd_atom = 2;
	}
	return err;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	if (quirks.registration_max && length > quirks.registration_max) {
		errno = ENOMEM;
		return NULL;
	}
	return REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	uint32_t size = qp_init_attr->cap.max_send_wr;
	struct queue *queue;
	struct ibv_qp *qp;

	if (quirks.limited && qp_init_attr->cap.max_inline_data > QUIRKS_INLINE_MAX) {
		errno = EINVAL;
		return NULL;
	}
	/* Room for doubled datagrams. */
	qp_init_attr->cap.max_send_wr *= 2;
	qp = REAL(ibv_create_qp)(pd, qp_init_attr);
	qp_init_attr->cap.max_send_wr = size;
	if (!qp)
		return NULL;
	queue = calloc(1, sizeof(*queue));
	require(queue && size <= QUEUE_MAX, "too long a send queue");
	queue->qp = qp;
	queue->size = size;
	pthread_mutex_lock(&lock);
	list_append(&queues, &queue->link);
	pthread_mutex_unlock(&lock);
	return qp;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct queue *queue;

	pthread_mutex_lock(&lock);
	queue = find(qp->send_cq, qp->qp_num);
	list_remove(&queue->link);
	pthread_mutex_unlock(&lock);
	free(queue);
	return REAL(ibv_destroy_qp)(qp);
}
