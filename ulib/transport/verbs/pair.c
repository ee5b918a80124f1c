// SPDX-License-Identifier: MIT
/* Takes a path's RC queue pair through its states. */
#include <stdlib.h>

#include "verbs.h"

#define PSN_BITS 24
/* Encodings of the specification: 0.64 ms between tries, and no end to them. */
#define RNR_TIMER 12
#define RNR_FOREVER 7
/* On soft-RoCE a count of 7 has no end, and tries take CPU time from the receiver: 61 ms. */
#define SOFT_RETRY_FOREVER 7
#define SOFT_RNR_TIMER 25

/* After an error every request completes, signalled or not. One is the witness's. */
static int completions_per_path(const struct verbs_rail *rail)
{
	return SEND_DEPTH + 1 + (rail->srq ? 0 : OWN_RECEIVE_DEPTH);
}

/* An overrun would end the completion queue and every queue pair on it. */
static int reserve_completions(struct verbs_rail *rail)
{
	int needed = rail->completions_max + completions_per_path(rail);

	if (needed > rail->limits.max_cqe) {
		errno = ENOSPC;
		return shunt_verbs_fail_call(rail, "fit another connection's completions");
	}
	if (needed > rail->cq->cqe) {
		errno = abs(
			ibv_resize_cq(rail->cq, MIN(2 * rail->cq->cqe + 1, rail->limits.max_cqe)));
		if (errno)
			return shunt_verbs_fail_call(rail, "enlarge the completion queue");
	}
	return 0;
}

/* No query gives the limit on inline data; a device refuses a queue pair that asks too much. */
static int create_pair(struct verbs_rail *rail, struct verbs_path *path)
{
	for (uint32_t wanted = rail->inline_max;; wanted = wanted ? (wanted - 1) & ~15U : 0) {
		struct ibv_qp_init_attr attr = {
			.qp_context = path,
			.send_cq = rail->cq,
			.recv_cq = rail->cq,
			.srq = rail->srq,
			.cap.max_send_wr = SEND_DEPTH,
			.cap.max_recv_wr = rail->srq ? 0 : OWN_RECEIVE_DEPTH,
			.cap.max_send_sge = 2,
			.cap.max_recv_sge = rail->srq ? 0 : 1,
			.cap.max_inline_data = wanted,
			.qp_type = IBV_QPT_RC,
		};

		path->qp = ibv_create_qp(rail->pd, &attr);
		if (path->qp) {
			rail->inline_max = wanted;
			path->inline_max = MIN(wanted, attr.cap.max_inline_data);
			return 0;
		}
		if (!wanted)
			return shunt_verbs_fail_call(rail, "create a queue pair");
	}
}

static int initialize(struct verbs_rail *rail, struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = rail->port.pkey_index,
		.port_num = rail->port.number,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
	};

	errno = ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	return errno ? shunt_verbs_fail_call(rail, "initialize a queue pair") : 0;
}

static int create_witness(struct verbs_rail *rail, struct verbs_path *path)
{
	struct ibv_qp_init_attr attr = {
		.qp_context = path,
		.send_cq = rail->cq,
		.recv_cq = rail->cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	path->witness = ibv_create_qp(rail->pd, &attr);
	return path->witness ? initialize(rail, path->witness)
			     : shunt_verbs_fail_call(rail, "create a queue pair");
}

static int post_own_receives(struct verbs_rail *rail, struct verbs_path *path)
{
	int err = shunt_verbs_map(rail, &path->memory, OWN_RECEIVE_DEPTH * BUFFER_SIZE);

	for (uint32_t i = 0; !err && i < OWN_RECEIVE_DEPTH; i++) {
		errno = -shunt_verbs_post_receive(rail, path, i);
		if (errno)
			err = shunt_verbs_fail_call(rail, "post a receive");
	}
	return err;
}

static void enlist(struct verbs_rail *rail, struct verbs_path *path)
{
	struct verbs_path **bucket = &rail->buckets[path->qp->qp_num % PATH_BUCKETS];
	uint64_t seed = rail->host->ops->now(rail->host) + path->qp->qp_num;

	path->base.rail = &rail->base;
	path->local.qpn = path->qp->qp_num;
	path->local.psn = (uint32_t)(seed * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PSN_BITS));
	path->due = UINT64_MAX;
	list_init(&path->held);
	list_init(&path->holding_link);
	list_init(&path->in_flight);
	list_init(&path->waiting);
	list_init(&path->transferring);
	path->next_in_bucket = *bucket;
	*bucket = path;
	list_append(&rail->paths, &path->link);
	rail->completions_max += completions_per_path(rail);
}

int shunt_verbs_create_path(struct verbs_rail *rail, const struct verbs_address *address,
			    struct verbs_path **created)
{
	struct verbs_path *path = calloc(1, sizeof(*path));
	int err;

	if (!path) {
		rail->host->ops->set_error("out of memory");
		return -ENOMEM;
	}
	path->address = *address;
	err = shunt_verbs_open_pool(rail) ?: reserve_completions(rail) ?: create_pair(rail, path);
	if (err) {
		free(path);
		return err;
	}
	enlist(rail, path);
	err = initialize(rail, path->qp);
	if (!err && !rail->srq)
		err = post_own_receives(rail, path);
	if (!err && (rail->port.address.needs | address->needs) & NEEDS_WITNESS)
		err = create_witness(rail, path);
	if (err)
		shunt_verbs_destroy_path(path);
	else
		*created = path;
	return err;
}

/*
 * A try waits 4.096 us << timeout, in practice up to twice that, and some NICs
 * silently raise the exponent to 16. All tries together stay within 1.6 s.
 */
static void choose_patience(const struct verbs_rail *rail, struct ibv_qp_attr *attr)
{
	uint8_t least = rail->limits.local_ca_ack_delay;

	attr->timeout = least ? MIN(MAX(least, 14), 16) : 16;
	attr->retry_cnt = MIN(3 << (16 - attr->timeout), 7) - 1;
}

static int start_pair(struct verbs_path *path, struct ibv_qp *qp, uint32_t remote)
{
	struct verbs_rail *rail = rail_of(path);
	bool soft = rail->port.address.needs & NEEDS_WITNESS;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = shunt_verbs_route(rail, &path->address),
		.path_mtu = MIN(rail->port.address.mtu, path->address.mtu),
		.dest_qp_num = remote,
		.rq_psn = path->remote.psn,
		.max_dest_rd_atomic = rail->port.address.reads,
		.min_rnr_timer = soft ? SOFT_RNR_TIMER : RNR_TIMER,
		.sq_psn = path->local.psn,
		/* The NIC holds back reads beyond this many. */
		.max_rd_atomic = MIN(rail->limits.max_qp_init_rd_atom, path->address.reads),
		.rnr_retry = RNR_FOREVER,
	};
	int err;

	/* RoCE v2 derives the UDP source port from this, which spreads paths over a fabric. */
	attr.ah_attr.grh.flow_label = (path->local.psn ^ path->remote.psn) & IB_GRH_FLOWLABEL_MASK;
	err = ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER);
	if (err)
		return -err;
	attr.qp_state = IBV_QPS_RTS;
	choose_patience(rail, &attr);
	if (soft && qp == path->qp)
		attr.retry_cnt = SOFT_RETRY_FOREVER;
	return -ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
				      IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
}

int shunt_verbs_start_path(struct verbs_path *path)
{
	int err = start_pair(path, path->qp, path->remote.qpn);

	return err || !path->witness ? err : start_pair(path, path->witness, path->remote_witness);
}

/* In the error state a queue pair touches no memory, and hands back all its requests. */
void shunt_verbs_stop_path(struct verbs_path *path)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	if (path->state < PATH_SUSPECT) {
		ibv_modify_qp(path->qp, &attr, IBV_QP_STATE);
		if (path->witness)
			ibv_modify_qp(path->witness, &attr, IBV_QP_STATE);
	}
	shunt_verbs_abandon(path);
}

void shunt_verbs_destroy_path(struct verbs_path *path)
{
	struct verbs_rail *rail = rail_of(path);
	struct verbs_path **entry = &rail->buckets[path->local.qpn % PATH_BUCKETS];

	while (*entry != path)
		entry = &(*entry)->next_in_bucket;
	*entry = path->next_in_bucket;
	list_remove(&path->link);
	rail->completions_max -= completions_per_path(rail);
	ibv_destroy_qp(path->qp);
	if (path->witness)
		ibv_destroy_qp(path->witness);
	shunt_verbs_unmap(&path->memory);
	free(path);
}
