// SPDX-License-Identifier: MIT
/*
 * Moves a message that one end cannot pin whole. The receiver says which piece
 * it wants, both ends pin that, and the receiver reads it; wanting the next
 * frees it. If either end cannot pin a piece, the rest goes as packets.
 */
#include "core/message.h"
#include "core/pin.h"

#define PIECE_MAX (8 * MIB)

/* Half of the limit, so that a rank can send and receive at once. */
static size_t piece_size(const struct shunt *ctx, size_t wanted)
{
	return MIN(MIN(ctx->cache.limit / 2, PIECE_MAX), wanted);
}

static bool is_pinned(const struct shunt_req *req, size_t offset, size_t len)
{
	return req->pin && req->pin->rail == req->peer->rail &&
	       shunt_pin_covers(req->pin, (uintptr_t)req->buf + offset, len);
}

static void pin_piece(struct shunt_req *req, size_t offset, size_t len, unsigned int access)
{
	shunt_pin_release(req->ctx, req->pin);
	req->pin = shunt_pin_once(req->ctx, req->peer->rail, req->buf + offset, len, access);
}

void shunt_piece_want(struct shunt_req *req)
{
	struct shunt_rail *rail = req->peer->rail;
	struct shunt_extent extent = { .len = piece_size(req->ctx, req->len - req->moved),
				       .request = req->id };

	if (!rail->ops->transfer || extent.len < rail->pin_min) {
		shunt_recv_ask(req, req->moved);
		return;
	}
	req->state = SHUNT_REQ_PIECE;
	/* First, so that the two ends pin at the same time. */
	shunt_post(req->peer,
		   (struct shunt_header){ .type = SHUNT_PACKET_WANT,
					  .len = sizeof(extent),
					  .id = req->remote,
					  .tag = req->moved },
		   &extent, 0);
	pin_piece(req, req->moved, extent.len, SHUNT_ACCESS_LOCAL_WRITE);
}

void shunt_on_want(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	struct shunt_extent extent;
	struct shunt_req *req = shunt_send_asked(peer, header, payload, &extent);
	struct shunt_header answer = { .type = SHUNT_PACKET_PIECE, .len = sizeof(extent) };

	if (!req)
		return;
	if (!is_pinned(req, header->tag, extent.len)) {
		extent.len = piece_size(peer->ctx, extent.len);
		pin_piece(req, header->tag, extent.len, SHUNT_ACCESS_REMOTE_READ);
	}
	answer.id = extent.request;
	if (req->pin) {
		answer.flags = SHUNT_EXTENT_KEYED;
		extent.address = (uintptr_t)req->buf + header->tag;
		extent.key = req->pin->key.remote;
		extent.rail = (uint32_t)peer->rail->index;
	}
	shunt_post(peer, answer, &extent, 0);
}

void shunt_on_piece(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	struct shunt_req *req = shunt_req_find(peer, header->id, SHUNT_REQ_PIECE);
	struct shunt_extent extent;

	memcpy(&extent, payload, sizeof(extent));
	if (!req || extent.len > req->len - req->moved) {
		shunt_peer_misbehaved(peer, header);
		return;
	}
	if ((header->flags & SHUNT_EXTENT_KEYED) && extent.len &&
	    (int)extent.rail == peer->remote_rail && is_pinned(req, req->moved, extent.len))
		shunt_bulk_start(req, extent.address, extent.key, extent.len);
	else
		shunt_recv_ask(req, req->moved);
}
