// SPDX-License-Identifier: MIT
/*
 * Moves data by RDMA, in slices that any strand with keys can take. Puts leave the
 * peer's queue of transfers in order. A flush or a notification joins it with no
 * data of its own, and so comes out after all that went before, on every rail.
 */
#include "core/pin.h"
#include "core/window.h"

static struct shunt_slice *new_slice(struct shunt_req *req, size_t offset, size_t len)
{
	struct shunt_slice *slice = shunt_pool_get(&req->ctx->pool, sizeof(*slice));

	if (slice) {
		list_init(&slice->link);
		slice->req = req;
		slice->offset = offset;
		slice->transfer.len = len;
	}
	return slice;
}

static void free_slice(struct shunt *ctx, struct shunt_slice *slice)
{
	list_remove(&slice->link);
	shunt_pool_put(&ctx->pool, slice, sizeof(*slice));
}

static void join_transfers(struct shunt_req *req)
{
	req->state = SHUNT_REQ_TRANSFER;
	list_append(&req->peer->transfers, &req->link);
}

void shunt_transfer_fence(struct shunt_req *req)
{
	if (list_empty(&req->peer->transfers))
		shunt_bulk_stream(req);
	else
		join_transfers(req);
}

/* Lets out the requests at the head of the queue that only keep their place. */
static void release_fences(struct shunt_peer *peer)
{
	list_for_each(req, &peer->transfers, struct shunt_req, link) {
		if (req->rdma.left)
			break;
		list_remove(&req->link);
		shunt_bulk_stream(req);
	}
}

/* Nothing more of the request's range is on its way. What RDMA could not move goes as packets. */
static void conclude(struct shunt_req *req)
{
	size_t len = req->rdma.len;

	req->ctx->stats.bytes_direct += req->rdma.direct ? len : 0;
	if (req->kind == SHUNT_REQ_PUT) {
		req->moved = req->rdma.direct ? len : 0;
		return;
	}
	list_remove(&req->link);
	if (!req->rdma.direct && req->kind == SHUNT_REQ_RECV) {
		shunt_recv_ask(req, req->moved);
	} else if (!req->rdma.direct) {
		shunt_get_ask(req);
	} else if (len < req->len - req->moved) {
		req->moved += len;
		shunt_piece_want(req);
	} else {
		shunt_bulk_filled(req, len);
	}
}

static void retire(struct shunt_slice *slice)
{
	struct shunt_req *req = slice->req;
	struct shunt_peer *peer = req->peer;

	req->rdma.left -= slice->transfer.len;
	free_slice(req->ctx, slice);
	if (req->rdma.left)
		return;
	conclude(req);
	release_fences(peer);
}

static void launch(struct shunt_slice *slice, struct shunt_strand *strand, uint64_t now)
{
	struct shunt_req *req = slice->req;
	struct shunt_transfer *transfer = &slice->transfer;

	transfer->local = req->buf + req->moved + slice->offset;
	transfer->remote = req->rdma.address + slice->offset;
	transfer->local_key = req->pins.pin[strand->rail->index - 1]->key.local;
	transfer->remote_key = req->rdma.keys.key[strand->remote_rail - 1];
	transfer->put = req->kind == SHUNT_REQ_PUT;
	slice->started = now;
	list_remove(&slice->link);
	list_append(&strand->slices, &slice->link);
	strand->rail->ops->transfer(strand->path, transfer);
	shunt_strand_carry(strand, transfer->len);
	if (now)
		shunt_stripe_load(strand, transfer->len, now);
}

/* Starts a slice, or its first part. False if no strand should take any now. */
static bool place(struct shunt_peer *peer, struct shunt_slice *slice)
{
	struct shunt_req *req = slice->req;
	unsigned int strands = shunt_keys_strands(peer, &req->pins, &req->rdma.keys);
	struct shunt_slice *part = NULL;
	struct shunt_share share;
	uint64_t now;

	if (!strands || !req->rdma.direct) {
		req->rdma.direct = false;
		retire(slice);
		return true;
	}
	if (!peer->striped) {
		launch(slice, peer->express, 0);
		return true;
	}
	now = shunt_now(peer->ctx);
	share = shunt_stripe_part(peer, strands & peer->usable, shunt_stripe_room(peer),
				  slice->transfer.len, now);
	if (!share.strand)
		return false;
	if (share.len < slice->transfer.len)
		part = new_slice(req, slice->offset, share.len);
	if (part) {
		slice->offset += share.len;
		slice->transfer.len -= share.len;
	}
	launch(part ?: slice, share.strand, now);
	return true;
}

bool shunt_transfers_pump(struct shunt_peer *peer)
{
	bool moved = false;

	while (peer->usable && !list_empty(&peer->slicing) &&
	       place(peer, list_first(&peer->slicing, struct shunt_slice, link)))
		moved = true;
	return moved;
}

bool shunt_transfer_start(struct shunt_req *req, uint64_t address, const struct shunt_keys *keys,
			  size_t len)
{
	struct shunt_peer *peer = req->peer;
	struct shunt_slice *slice =
		shunt_keys_strands(peer, &req->pins, keys) ? new_slice(req, 0, len) : NULL;

	if (!slice)
		return false;
	req->rdma = (struct shunt_rdma){
		.direct = true, .left = len, .len = len, .address = address, .keys = *keys
	};
	join_transfers(req);
	list_append(&peer->slicing, &slice->link);
	shunt_transfers_pump(peer);
	if (!list_empty(&peer->slicing))
		shunt_peer_backlog(peer);
	return true;
}

bool shunt_transfer_whole(struct shunt_req *req, uint64_t address, const struct shunt_keys *keys)
{
	unsigned int access = req->kind == SHUNT_REQ_PUT ? 0 : SHUNT_ACCESS_LOCAL_WRITE;

	return shunt_keys_acquire(req, 0, req->len, access, keys, false) &&
	       shunt_transfer_start(req, address, keys, req->len);
}

void shunt_path_transferred(struct shunt_path *path, struct shunt_transfer *transfer)
{
	struct shunt_slice *slice = container_of(transfer, struct shunt_slice, transfer);
	struct shunt_rail_stats *stats = &path->rail->stats;
	struct shunt_strand *strand = path->strand;
	struct shunt_peer *peer = path->peer;

	if (peer->error)
		return;
	strand->heard = true;
	*(transfer->put ? &stats->bytes_sent : &stats->bytes_received) += transfer->len;
	shunt_strand_unload(strand, transfer->len);
	if (slice->started)
		shunt_meter_completion(strand, transfer->len, slice->started);
	retire(slice);
	shunt_transfers_pump(peer);
}

/*
 * Both ends have closed the path, so nothing of it can land late. A repeated put
 * is harmless: no flush or notification has vouched for it yet.
 */
size_t shunt_transfers_recall(struct shunt_strand *strand)
{
	struct list *before = strand->peer->slicing.next;
	size_t count = 0;

	list_for_each(slice, &strand->slices, struct shunt_slice, link) {
		list_remove(&slice->link);
		list_append(before, &slice->link);
		count++;
	}
	return count;
}

void shunt_transfers_clear(struct shunt_peer *peer)
{
	for_each_strand(strand, peer)
		shunt_transfers_recall(strand);
	list_for_each(slice, &peer->slicing, struct shunt_slice, link)
		free_slice(peer->ctx, slice);
}
