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

static unsigned int due_signal(uint64_t number)
{
	return number % SIGNAL_EVERY ? 0 : IBV_SEND_SIGNALED;
}

/* Follows every change to the queue, so that the next short packet meets a single test. */
static always_inline void prepare_short(struct verbs_path *path)
{
	bool open =
		path->room && !path->held_count && path->inline_max > sizeof(struct shunt_header);

	path->short_max = open ? path->inline_max - sizeof(struct shunt_header) : 0;
	path->short_request.wr_id = work_id(WORK_SEND, path->posted + 1);
	path->short_request.send_flags = IBV_SEND_INLINE | due_signal(path->posted + 1);
}

void shunt_verbs_allow_sends(struct verbs_path *path)
{
	path->short_parts[0].length = sizeof(struct shunt_header);
	path->short_request.sg_list = path->short_parts;
	path->short_request.num_sge = 2;
	path->short_request.opcode = IBV_WR_SEND;
	path->room = SEND_DEPTH;
	prepare_short(path);
}

/* Accounts for a call that posted `count` requests and returned `err`. */
static always_inline int rung(struct verbs_path *path, uint32_t count, int err)
{
	struct shunt_stats *stats = rail_of(path)->stats;

	stats->work_requests += count;
	stats->doorbells++;
	prepare_short(path);
	if (likely(!err))
		return 0;
	shunt_verbs_fail(path, SHUNT_BREAK_UNREACHABLE, "cannot post a request: %s", strerror(err));
	return -EAGAIN;
}

static always_inline int post_next(struct verbs_path *path, struct ibv_send_wr *request)
{
	struct ibv_send_wr *bad;
	int err = ibv_post_send(path->qp, request, &bad);

	path->posted++;
	path->room--;
	return rung(path, 1, err);
}

static int post_one(struct verbs_path *path, struct ibv_send_wr *request, enum verbs_work work)
{
	request->wr_id = work_id(work, path->posted + 1);
	request->send_flags |= due_signal(path->posted + 1);
	return post_next(path, request);
}

static void post_held(struct verbs_path *path)
{
	uint32_t key = rail_of(path)->memory.mr->lkey;
	struct ibv_send_wr chain[CHAIN_MAX], *bad;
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
	rung(path, count, ibv_post_send(path->qp, chain, &bad));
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
	path->short_max = 0;
	buffer->len = 0;
	return buffer;
}

static int send_buffered(struct verbs_path *path, const struct shunt_header *header,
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

static noinline int send_other(struct verbs_path *path, const struct shunt_header *header,
			       const void *payload, unsigned int flags)
{
	struct ibv_send_wr request;

	if (header->len || flags & SHUNT_SEND_MORE || !path->short_max)
		return send_buffered(path, header, payload, flags);
	path->short_parts[0].addr = (uintptr_t)header;
	request = path->short_request;
	request.num_sge = 1;
	return post_next(path, &request);
}

int shunt_verbs_send(struct shunt_path *base, const struct shunt_header *header,
		     const void *payload, unsigned int flags)
{
	struct verbs_path *path = verbs_path(base);

	/* An empty payload fails this test too: to some NICs a part of length 0 means 2 GiB. */
	if (flags & SHUNT_SEND_MORE || header->len - 1 >= path->short_max)
		return send_other(path, header, payload, flags);
	path->short_parts[0].addr = (uintptr_t)header;
	path->short_parts[1].addr = (uintptr_t)payload;
	path->short_parts[1].length = header->len;
	return post_next(path, &path->short_request);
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
	request.send_flags = IBV_SEND_SIGNALED | (fits_inline ? IBV_SEND_INLINE : 0);
	post_one(path, &request, last ? WORK_LAST_PIECE : WORK_PIECE);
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

/*
 * An empty write needs no key and no buffer: the peer's NIC answers it alone. Its
 * completion also stands for the short packets before it, which asked for none.
 */
void shunt_verbs_probe(struct verbs_path *path)
{
	struct ibv_send_wr *bad,
		request = { .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED };
	bool busy = path->probe > path->completed;

	path->overdue = busy || path->witness_busy;
	if (path->completed != path->probed)
		return;
	if (path->witness && !path->witness_busy) {
		path->witness_busy = true;
		request.wr_id = work_id(WORK_WITNESS, path->local.qpn);
		rung(path, 1, ibv_post_send(path->witness, &request, &bad));
	}
	if (!busy && path->room && (!path->witness || path->posted > path->completed)) {
		path->probe = path->posted + 1;
		post_one(path, &request, WORK_SEND);
	}
}

bool shunt_verbs_answered(const struct verbs_path *path)
{
	return !path->overdue && !path->held_count &&
	       path->posted - path->completed == (path->probe > path->completed);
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
	prepare_short(path);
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
	path->short_max = 0;
}
