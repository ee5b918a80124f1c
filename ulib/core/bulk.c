// SPDX-License-Identifier: MIT
/* Moves data that is too long for one packet as a stream of packets. */
#include "core/window.h"

#define WHOLE_MAX (8 * KIB)

size_t shunt_fragment_size(const struct shunt_peer *peer, size_t len)
{
	/* Through a ring, several packets let the two copies overlap; short ones copy slowly. */
	if (peer->link) {
		size_t size = len < 64 * KIB ? 8 * KIB : len < 256 * KIB ? 16 * KIB : 32 * KIB;

		return MIN(len < 4 * MIB ? size : 2 * size, peer->packet_max);
	}
	if (len)
		return peer->packet_max;
	return peer->striped ? SHUNT_UNSTRIPED_MAX : MIN(peer->packet_max, WHOLE_MAX);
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

/* Each of these sends the next packet of `left` bytes and returns its length, or 0 if it cannot. */
static size_t send_plain(struct shunt_req *req, struct shunt_header header, size_t left)
{
	struct shunt_peer *peer = req->peer;
	const char *data = req->buf + req->moved;

	header.len = (uint32_t)MIN(shunt_fragment_size(peer, req->len), left);
	if (!peer->link)
		shunt_post(peer, header, data,
			   SHUNT_SEND_STABLE | (header.len == left ? 0 : SHUNT_SEND_MORE));
	else if (!shunt_transmit(peer->express, &header, data, 0))
		return 0;
	return header.len;
}

static size_t send_striped(struct shunt_req *req, struct shunt_header header, size_t left)
{
	struct shunt_peer *peer = req->peer;
	unsigned int open = shunt_stripe_room(peer);
	uint64_t now = open ? shunt_now(peer->ctx) : 0;
	struct shunt_share share;

	for (;; open &= ~shunt_strand_bit(share.strand)) {
		share = shunt_stripe_part(peer, peer->usable, open, left, now);
		share.len = MIN(share.len, peer->packet_max);
		if (!share.strand ||
		    shunt_post_share(share, header, req->buf + req->moved, SHUNT_SEND_STABLE, now))
			break;
	}
	if (share.len == left && peer->ctx->held)
		shunt_flush_rails(peer->ctx);
	return share.len;
}

bool shunt_bulk_pump(struct shunt_peer *peer)
{
	struct shunt_req *req;
	size_t left;

	if (list_empty(&peer->streams) || !peer->open_strand)
		return false;
	req = list_first(&peer->streams, struct shunt_req, link);
	left = req->len - req->moved;
	if (left) {
		struct shunt_header header = {
			.type = req->kind == SHUNT_REQ_PUT ? SHUNT_PACKET_PUT : SHUNT_PACKET_DATA,
			.id = req->remote,
			.tag = req->offset + req->moved,
		};
		bool striped = peer->striped && req->len > SHUNT_UNSTRIPED_MAX;
		size_t len =
			striped ? send_striped(req, header, left) : send_plain(req, header, left);

		if (!len)
			return false;
		req->moved += len;
		peer->ctx->stats.bytes_copied += len;
		peer->puts_sent += req->kind == SHUNT_REQ_PUT;
	}
	if (req->moved == req->len)
		stream_ended(req);
	return true;
}

void *shunt_data_place(struct shunt_peer *peer, const struct shunt_header *header)
{
	struct shunt_req *req = shunt_req_find(peer, header->id, SHUNT_REQ_FILL);

	if (!req || req == peer->pushed_req || header->tag < req->moved || header->tag > req->len ||
	    header->len > req->len - header->tag)
		return NULL;
	return req->buf + header->tag;
}

void shunt_bulk_filled(struct shunt_req *req, size_t len)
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
	struct shunt_req *req = shunt_req_find(peer, header->id, SHUNT_REQ_FILL);
	void *place = shunt_data_place(peer, header);

	if (!place || header->tag != req->moved) {
		shunt_peer_misbehaved(peer, header);
		return;
	}
	if (place != payload)
		memcpy(place, payload, header->len);
	shunt_bulk_filled(req, header->len);
}

void shunt_on_written(struct shunt_peer *peer, const struct shunt_header *header,
		      const void *payload)
{
	struct shunt_req *req = shunt_req_find(peer, header->id, SHUNT_REQ_FILL);

	if (!req || req == peer->pushed_req || header->tag != req->len - req->moved)
		shunt_peer_misbehaved(peer, header);
	else
		shunt_bulk_filled(req, header->tag);
}
