// SPDX-License-Identifier: MIT
/*
 * A path's send queue. A lone short packet goes inline from the caller's memory.
 * All others are packed into registered buffers, which leave as one chain.
 *
 * A completion stands for all earlier requests too. Every chain and every piece
 * of a transfer asks for one, and so does each SIGNAL_EVERY'th request, so a
 * sender that has run out of room or buffers is always woken.
 */
#include <string.h>

#include "verbs.h"

#define SIGNAL_EVERY 16
#define CHAIN_MAX 16
/* Leaves room for packets beside long transfers. */
#define PIECES_MAX (SEND_DEPTH / 2)

static always_inline int ring(struct verbs_path *path, struct ibv_send_wr *chain, uint32_t count)
{
	struct shunt_stats *stats = rail_of(path)->stats;
	struct ibv_send_wr *bad;
	int err;

	stats->work_requests += count;
	stats->doorbells++;
	err = ibv_post_send(path->qp, chain, &bad);
	if (likely(!err))
		return 0;
	shunt_verbs_fail(path, SHUNT_BREAK_UNREACHABLE, "cannot post a request: %s", strerror(err));
	return -EAGAIN;
}

static always_inline int ring_one(struct verbs_path *path, struct ibv_send_wr *request,
				  enum verbs_work work, unsigned int flags)
{
	uint64_t number = ++path->posted;

	path->room--;
	request->wr_id = work_id(work, number);
	request->send_flags = number % SIGNAL_EVERY ? flags : flags | IBV_SEND_SIGNALED;
	return ring(path, request, 1);
}

static void post_held(struct verbs_path *path)
{
	uint32_t key = rail_of(path)->memory.mr->lkey;
	struct ibv_send_wr chain[CHAIN_MAX];
	struct ibv_sge parts[CHAIN_MAX];
	uint32_t count = path->held_count;

	for (uint32_t i = 0; i < count; i++) {
		struct verbs_buffer *buffer = list_first(&path->held, struct verbs_buffer, link);
		bool last = i + 1 == count;

		list_remove(&buffer->link);
		list_append(&path->in_flight, &buffer->link);
		buffer->number = ++path->posted;
		parts[i] = (struct ibv_sge){ (uintptr_t)buffer->bytes, buffer->len, key };
		chain[i] = (struct ibv_send_wr){
			.wr_id = work_id(WORK_SEND, buffer->number),
			.next = last ? NULL : &chain[i + 1],
			.sg_list = &parts[i],
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.send_flags = (last ? IBV_SEND_SIGNALED : 0) |
				      (buffer->len <= path->inline_max ? IBV_SEND_INLINE : 0),
		};
	}
	path->held_count = 0;
	list_remove(&path->holding_link);
	ring(path, chain, count);
}

void shunt_verbs_flush(struct shunt_rail *base)
{
	struct verbs_rail *rail = verbs_rail(base);

	while (!list_empty(&rail->holding))
		post_held(list_first(&rail->holding, struct verbs_path, holding_link));
}

/* A path holds no more buffers than it leaves free, so paused peers do not starve the rest. */
static struct verbs_buffer *hold_buffer(struct verbs_path *path)
{
	struct verbs_rail *rail = rail_of(path);
	struct verbs_buffer *buffer;

	if (path->held_count == CHAIN_MAX)
		post_held(path);
	if (!path->room || path->buffer_count >= rail->free_count)
		return NULL;
	/* The one freed last is the likeliest to be in the cache. */
	buffer = container_of(rail->free_buffers.prev, struct verbs_buffer, link);
	list_remove(&buffer->link);
	list_append(&path->held, &buffer->link);
	rail->free_count--;
	path->buffer_count++;
	path->room--;
	if (!path->held_count++)
		list_append(&rail->holding, &path->holding_link);
	buffer->len = 0;
	return buffer;
}

static noinline int send_buffered(struct verbs_path *path, const struct shunt_header *header,
				  const void *payload, unsigned int flags)
{
	struct verbs_buffer *buffer = container_of(path->held.prev, struct verbs_buffer, link);
	uint32_t len = sizeof(*header) + header->len;
	uint32_t offset;

	if (!path->held_count || roundup(buffer->len, 8) + len > BUFFER_SIZE)
		buffer = hold_buffer(path);
	if (!buffer) {
		shunt_verbs_flush(path->base.rail);
		return -EAGAIN;
	}
	offset = roundup(buffer->len, 8);
	memcpy(buffer->bytes + offset, header, sizeof(*header));
	if (header->len)
		memcpy(buffer->bytes + offset + sizeof(*header), payload, header->len);
	buffer->len = offset + len;
	if (!(flags & SHUNT_SEND_MORE))
		post_held(path);
	return 0;
}

int shunt_verbs_send(struct shunt_path *base, const struct shunt_header *header,
		     const void *payload, unsigned int flags)
{
	struct verbs_path *path = verbs_path(base);
	struct verbs_rail *rail = rail_of(path);

	if ((flags & SHUNT_SEND_MORE) | path->held_count || !path->room ||
	    sizeof(*header) + header->len > path->inline_max)
		return send_buffered(path, header, payload, flags);
	rail->short_parts[0].addr = (uintptr_t)header;
	rail->short_parts[1].addr = (uintptr_t)payload;
	rail->short_parts[1].length = header->len;
	/* To some NICs a part of length 0 means 2 GiB. */
	rail->short_request.num_sge = header->len ? 2 : 1;
	return ring_one(path, &rail->short_request, WORK_SEND, IBV_SEND_INLINE);
}

static void post_piece(struct verbs_path *path, struct shunt_transfer *transfer)
{
	uint32_t len = MIN(transfer->len - transfer->posted, rail_of(path)->port.message_max);
	struct ibv_sge part = { (uintptr_t)transfer->local + transfer->posted, len,
				transfer->local_key };
	struct ibv_send_wr request = {
		.sg_list = &part,
		.num_sge = 1,
		.opcode = transfer->put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
		.wr.rdma = { transfer->remote + transfer->posted, transfer->remote_key },
	};
	bool last = transfer->posted + len == transfer->len;
	bool fits_inline = transfer->put && len <= path->inline_max;

	transfer->posted += len;
	if (last) {
		list_remove(&transfer->link);
		list_append(&path->transferring, &transfer->link);
	}
	path->pieces++;
	ring_one(path, &request, last ? WORK_LAST_PIECE : WORK_PIECE,
		 IBV_SEND_SIGNALED | (fits_inline ? IBV_SEND_INLINE : 0));
}

static void post_transfers(struct verbs_path *path)
{
	while (!list_empty(&path->waiting) && path->room && path->pieces < PIECES_MAX)
		post_piece(path, list_first(&path->waiting, struct shunt_transfer, link));
}

void shunt_verbs_transfer(struct shunt_path *base, struct shunt_transfer *transfer)
{
	struct verbs_path *path = verbs_path(base);

	transfer->posted = 0;
	list_append(&path->waiting, &transfer->link);
	post_transfers(path);
}

/* An empty write needs no key and no buffer: the peer's NIC answers it alone. */
void shunt_verbs_probe(struct verbs_path *path)
{
	struct ibv_send_wr request = { .opcode = IBV_WR_RDMA_WRITE };

	if (path->room)
		ring_one(path, &request, WORK_SEND, 0);
}

static void free_buffers(struct verbs_path *path, struct list *list, uint64_t through)
{
	struct verbs_rail *rail = rail_of(path);

	list_for_each(buffer, list, struct verbs_buffer, link) {
		if (buffer->number > through)
			break;
		list_remove(&buffer->link);
		list_append(&rail->free_buffers, &buffer->link);
		rail->free_count++;
		path->buffer_count--;
	}
}

void shunt_verbs_sent(struct verbs_path *path, enum verbs_work work, uint64_t number)
{
	struct shunt_transfer *done = NULL;

	path->room += (uint32_t)(number - path->completed);
	path->completed = number;
	free_buffers(path, &path->in_flight, number);
	path->pieces -= work != WORK_SEND;
	if (work == WORK_LAST_PIECE) {
		done = list_first(&path->transferring, struct shunt_transfer, link);
		list_remove(&done->link);
	}
	post_transfers(path);
	if (done)
		rail_of(path)->host->ops->transferred(&path->base, done);
}

void shunt_verbs_abandon(struct verbs_path *path)
{
	free_buffers(path, &path->held, UINT64_MAX);
	free_buffers(path, &path->in_flight, UINT64_MAX);
	list_remove(&path->holding_link);
	list_init(&path->waiting);
	list_init(&path->transferring);
	path->held_count = 0;
	path->room = 0;
}
