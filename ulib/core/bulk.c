// SPDX-License-Identifier: MIT
/*
 * Moves data that is too long for one packet: by RDMA where both buffers are
 * registered, else as a stream of packets. A flush or a notification joins both
 * queues with no data of its own, and so comes out after all that went before.
 */
#include "core/message.h"
#include "core/pin.h"
#include "core/window.h"

#define WHOLE_MAX (8 * KIB)

size_t shunt_fragment_size(const struct shunt_peer *peer, size_t len)
{
	/* Through a ring, several packets let the two copies overlap; short ones copy slowly. */
	if (peer->link) {
		size_t size = len < 64 * KIB ? 8 * KIB : len < 256 * KIB ? 16 * KIB : 32 * KIB;

		return MIN(len < 4 * MIB ? size : 2 * size, peer->rail->packet_max);
	}
	return len ? peer->rail->packet_max : MIN(peer->rail->packet_max, WHOLE_MAX);
}

/* The last packet has been posted. On a network it may be needed again until the peer answers. */
static void stream_ended(struct shunt_req *req)
{
	list_remove(&req->link);
	if (req->kind == SHUNT_REQ_SEND)
		req->state = SHUNT_REQ_REPLY;
	else if (req->kind == SHUNT_REQ_PUT)
		shunt_put_conclude(req);
	else
		shunt_req_finish(req, 0);
}

void shunt_bulk_stream(struct shunt_req *req)
{
	struct shunt_peer *peer = req->peer;

	if (req->moved == req->len && list_empty(&peer->streams)) {
		stream_ended(req);
		return;
	}
	req->state = SHUNT_REQ_STREAM;
	list_append(&peer->streams, &req->link);
	shunt_peer_backlog(peer);
}

bool shunt_bulk_pump(struct shunt_peer *peer)
{
	struct shunt_header header;
	struct shunt_req *req;

	if (list_empty(&peer->streams) || peer->unsent || peer->error)
		return false;
	req = list_first(&peer->streams, struct shunt_req, link);
	header = (struct shunt_header){
		.type = req->kind == SHUNT_REQ_PUT ? SHUNT_PACKET_PUT : SHUNT_PACKET_DATA,
		.len = (uint32_t)MIN(shunt_fragment_size(peer, req->len), req->len - req->moved),
		.id = req->remote,
		.tag = req->offset + req->moved,
	};
	if (header.len) {
		bool last = req->moved + header.len == req->len;

		if (!peer->link)
			shunt_post(peer, header, req->buf + req->moved,
				   SHUNT_SEND_STABLE | (last ? 0 : SHUNT_SEND_MORE));
		else if (peer->rail->ops->send(peer->path, &header, req->buf + req->moved, 0))
			return false;
		req->moved += header.len;
		peer->ctx->stats.bytes_copied += header.len;
		peer->puts_sent += req->kind == SHUNT_REQ_PUT;
	}
	if (req->moved == req->len)
		stream_ended(req);
	return true;
}

void *shunt_data_place(struct shunt_peer *peer, const struct shunt_header *header)
{
	struct shunt_req *req = shunt_req_find(peer, header->id, SHUNT_REQ_FILL);

	if (!req || req == peer->pushed_req || header->tag != req->moved ||
	    header->len > req->len - req->moved)
		return NULL;
	return req->buf + req->moved;
}

static void filled(struct shunt_req *req, size_t len)
{
	req->moved += len;
	if (req->moved < req->len)
		return;
	if (req->kind == SHUNT_REQ_RECV)
		shunt_recv_finish(req);
	else
		shunt_req_finish(req, 0);
}

void shunt_on_data(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	void *place = shunt_data_place(peer, header);

	if (!place) {
		shunt_peer_misbehaved(peer, header);
		return;
	}
	if (place != payload)
		memcpy(place, payload, header->len);
	filled(shunt_req_find(peer, header->id, SHUNT_REQ_FILL), header->len);
}

void shunt_on_written(struct shunt_peer *peer, const struct shunt_header *header,
		      const void *payload)
{
	struct shunt_req *req = shunt_req_find(peer, header->id, SHUNT_REQ_FILL);

	if (!req || req == peer->pushed_req || header->tag != req->len - req->moved)
		shunt_peer_misbehaved(peer, header);
	else
		filled(req, header->tag);
}

static void join_transfers(struct shunt_req *req)
{
	req->state = SHUNT_REQ_TRANSFER;
	list_append(&req->peer->transfers, &req->link);
}

void shunt_bulk_start(struct shunt_req *req, uint64_t address, uint32_t key, size_t len)
{
	struct shunt_peer *peer = req->peer;

	req->rail = peer->rail;
	req->transfer = (struct shunt_transfer){ .local = req->buf + req->moved,
						 .remote = address,
						 .len = len,
						 .local_key = req->pin->key.local,
						 .remote_key = key,
						 .put = req->kind == SHUNT_REQ_PUT };
	join_transfers(req);
	req->started = peer->resumed;
	if (req->started)
		peer->rail->ops->transfer(peer->path, &req->transfer);
}

bool shunt_bulk_transfer(struct shunt_req *req, uint64_t address, uint32_t key, int rail)
{
	unsigned int access = req->kind == SHUNT_REQ_PUT ? 0 : SHUNT_ACCESS_LOCAL_WRITE;

	if (rail != req->peer->remote_rail)
		return false;
	req->pin = shunt_pin_acquire(req->ctx, req->peer->rail, req->buf, req->len, access, false);
	if (req->pin)
		shunt_bulk_start(req, address, key, req->len);
	return req->pin;
}

void shunt_bulk_fence(struct shunt_req *req)
{
	if (list_empty(&req->peer->transfers))
		shunt_bulk_stream(req);
	else
		join_transfers(req);
}

/* Lets out the requests at the head of the queue that only kept their place. */
static void release_fences(struct shunt_peer *peer)
{
	list_for_each(req, &peer->transfers, struct shunt_req, link) {
		if (req->rail)
			break;
		list_remove(&req->link);
		shunt_bulk_stream(req);
	}
}

void shunt_path_transferred(struct shunt_path *path, struct shunt_transfer *transfer)
{
	struct shunt_req *req = container_of(transfer, struct shunt_req, transfer);

	if (path->peer->error)
		return;
	list_remove(&req->link);
	req->ctx->stats.bytes_direct += transfer->len;
	if (req->kind == SHUNT_REQ_PUT) {
		req->moved = req->len;
		shunt_bulk_stream(req);
	} else if (transfer->len < req->len - req->moved) {
		req->moved += transfer->len;
		shunt_piece_want(req);
	} else {
		filled(req, transfer->len);
	}
	release_fences(path->peer);
}

/*
 * Both ends have closed the old path by now, so nothing of it can land late. A
 * repeated put is harmless: no flush or notification has vouched for it yet.
 */
void shunt_bulk_resume(struct shunt_peer *peer)
{
	list_for_each(req, &peer->transfers, struct shunt_req, link) {
		if (req->rail == peer->rail) {
			peer->ctx->stats.packets_replayed += req->started;
			req->started = true;
			peer->rail->ops->transfer(peer->path, &req->transfer);
		} else if (req->kind == SHUNT_REQ_PUT) {
			/* Its keys are for another rail, so it goes as packets, in its turn. */
			req->rail = NULL;
		} else {
			list_remove(&req->link);
			if (req->kind == SHUNT_REQ_RECV)
				shunt_recv_ask(req, req->moved);
			else
				shunt_get_ask(req);
		}
	}
	release_fences(peer);
}
