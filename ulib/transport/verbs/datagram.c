// SPDX-License-Identifier: MIT
/* The UD queue pair, which carries signed messages about paths, and may lose any of them. */
#include <string.h>

#include "verbs.h"

/* Keys with the top bit set are reserved for privileged users. */
#define QUEUE_KEY 0x53484e54
#define SLOT_SIZE 128
#define SIGNED_LEN offsetof(struct verbs_message, proof)

/* Room for the route header comes first, whether or not the packet had one. */
struct slot {
	struct ibv_grh route;
	struct verbs_message message;
};

_Static_assert(sizeof(struct slot) <= SLOT_SIZE, "a slot holds a datagram");

/* The receive slots come first. */
static struct slot *slot_at(const struct verbs_datagrams *datagrams, size_t index)
{
	return (void *)(datagrams->memory.bytes + index * SLOT_SIZE);
}

static int post_receive(struct verbs_datagrams *datagrams, size_t index)
{
	struct ibv_sge part = { (uintptr_t)slot_at(datagrams, index), SLOT_SIZE,
				datagrams->memory.mr->lkey };
	struct ibv_recv_wr request = { work_id(WORK_DATAGRAM_IN, index), NULL, &part, 1 };
	struct ibv_recv_wr *bad;

	return ibv_post_recv(datagrams->qp, &request, &bad);
}

static int enter(struct verbs_rail *rail, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.pkey_index = rail->port.pkey_index,
		.port_num = rail->port.number,
		.qkey = QUEUE_KEY,
	};

	return ibv_modify_qp(rail->datagrams.qp, &attr, IBV_QP_STATE | mask);
}

/* From the reset state. Returns an errno. */
static int start(struct verbs_rail *rail)
{
	int err = enter(rail, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	for (size_t i = 0; !err && i < DATAGRAMS_IN; i++)
		err = post_receive(&rail->datagrams, i);
	if (!err)
		err = enter(rail, IBV_QPS_RTR, 0);
	return err ? err : enter(rail, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

int shunt_verbs_open_datagrams(struct verbs_rail *rail)
{
	struct verbs_datagrams *datagrams = &rail->datagrams;
	struct ibv_qp_init_attr attr = {
		.send_cq = rail->cq,
		.recv_cq = rail->cq,
		.cap.max_send_wr = DATAGRAMS_OUT,
		.cap.max_recv_wr = DATAGRAMS_IN,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.qp_type = IBV_QPT_UD,
	};
	size_t slots = DATAGRAMS_IN + DATAGRAMS_OUT;
	int err = shunt_verbs_map(rail, &datagrams->memory, slots * SLOT_SIZE);

	if (err)
		return err;
	datagrams->qp = ibv_create_qp(rail->pd, &attr);
	if (!datagrams->qp)
		return shunt_verbs_fail_call(rail, "create a UD queue pair");
	rail->port.address.qpn = datagrams->qp->qp_num;
	rail->completions_max += (int)slots;
	errno = start(rail);
	return errno ? shunt_verbs_fail_call(rail, "start a UD queue pair") : 0;
}

static void retire_send(struct verbs_datagrams *datagrams)
{
	ibv_destroy_ah(datagrams->handles[datagrams->completed++ % DATAGRAMS_OUT]);
}

void shunt_verbs_close_datagrams(struct verbs_rail *rail)
{
	struct verbs_datagrams *datagrams = &rail->datagrams;

	if (datagrams->qp)
		ibv_destroy_qp(datagrams->qp);
	while (datagrams->completed < datagrams->sent)
		retire_send(datagrams);
	shunt_verbs_unmap(&datagrams->memory);
}

int shunt_verbs_send_datagram(struct verbs_rail *rail, const struct verbs_address *to,
			      const struct verbs_message *message)
{
	struct verbs_datagrams *datagrams = &rail->datagrams;
	size_t index = datagrams->sent % DATAGRAMS_OUT;
	struct verbs_message *copy = &slot_at(datagrams, DATAGRAMS_IN + index)->message;
	struct ibv_ah_attr route = shunt_verbs_route(rail, to);
	struct ibv_sge part = { (uintptr_t)copy, sizeof(*copy), datagrams->memory.mr->lkey };
	struct ibv_send_wr *bad, request = {
		.wr_id = work_id(WORK_DATAGRAM_OUT, index),
		.sg_list = &part,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { .remote_qpn = to->qpn, .remote_qkey = QUEUE_KEY },
	};
	int err;

	if (rail->failed)
		return -ENETDOWN;
	if (datagrams->failed || datagrams->sent - datagrams->completed == DATAGRAMS_OUT)
		return -EAGAIN;
	if (shunt_verbs_must_resolve(&rail->port, to))
		return -EINPROGRESS;
	*copy = *message;
	copy->version = SHUNT_WIRE_VERSION;
	copy->from_rank = rail->host->rank;
	copy->sender = rail->port.address;
	rail->host->ops->prove(rail->host, copy, SIGNED_LEN, copy->proof);
	request.wr.ud.ah = ibv_create_ah(rail->pd, &route);
	if (!request.wr.ud.ah)
		return errno > 0 ? -errno : -EHOSTUNREACH;
	err = ibv_post_send(datagrams->qp, &request, &bad);
	if (err) {
		ibv_destroy_ah(request.wr.ud.ah);
		return -err;
	}
	datagrams->handles[index] = request.wr.ud.ah;
	datagrams->sent++;
	rail->stats->work_requests++;
	rail->stats->doorbells++;
	return 0;
}

/* Compares every byte, so that the time taken says nothing about the right proof. */
static bool genuine(struct shunt_host *host, const struct verbs_message *message)
{
	uint8_t proof[SHUNT_PROOF_LEN];
	unsigned int difference = 0;

	host->ops->prove(host, message, SIGNED_LEN, proof);
	for (size_t i = 0; i < sizeof(proof); i++)
		difference |= proof[i] ^ message->proof[i];
	return !difference && message->version == SHUNT_WIRE_VERSION &&
	       message->to_rank == (uint32_t)host->rank &&
	       message->from_rank < (uint32_t)host->size;
}

static void receive(struct verbs_rail *rail, const struct ibv_wc *completion)
{
	struct verbs_datagrams *datagrams = &rail->datagrams;
	size_t index = completion->wr_id >> WORK_BITS;
	struct verbs_message message = slot_at(datagrams, index)->message;

	if (datagrams->failed)
		datagrams->flushed++;
	else if (post_receive(datagrams, index))
		shunt_verbs_fail_rail(rail, "cannot post a receive");
	if (completion->status == IBV_WC_SUCCESS &&
	    completion->byte_len == sizeof(struct ibv_grh) + sizeof(message) &&
	    genuine(rail->host, &message))
		shunt_verbs_hear(rail, &message);
}

/*
 * One unroutable send, or one stray datagram that is too long, stops the queue
 * pair. Once it has handed back every request it starts again, under the same
 * number, which peers know.
 */
void shunt_verbs_datagram_done(struct verbs_rail *rail, const struct ibv_wc *completion)
{
	struct verbs_datagrams *datagrams = &rail->datagrams;

	if (completion->status != IBV_WC_SUCCESS && !datagrams->failed) {
		datagrams->failed = true;
		enter(rail, IBV_QPS_ERR, 0);
	}
	if (work_of(completion) == WORK_DATAGRAM_IN)
		receive(rail, completion);
	else
		retire_send(datagrams);
	if (datagrams->flushed < DATAGRAMS_IN || datagrams->completed < datagrams->sent)
		return;
	datagrams->flushed = 0;
	datagrams->failed = false;
	if (enter(rail, IBV_QPS_RESET, 0) || start(rail))
		shunt_verbs_fail_rail(rail, "cannot restart the UD queue pair");
}
