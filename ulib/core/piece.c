// SPDX-License-Identifier: MIT
/*
 * Moves a message that one end cannot pin whole. The receiver says which piece
 * it wants, both ends pin that, and the receiver reads it; wanting the next
 * frees it. If either end cannot pin a piece, the rest goes as packets.
 */
#include "core/message.h"

#define PIECE_MAX (8 * MIB)

/* Half of the limit, so that a rank can send and receive at once. */
static size_t piece_size(const struct shunt *ctx, size_t wanted)
{
	return MIN(MIN(ctx->cache.limit / 2, PIECE_MAX), wanted);
}

void shunt_piece_want(struct shunt_req *req)
{
	struct shunt_extent extent = { .len = piece_size(req->ctx, req->len - req->moved),
				       .request = req->id };

	if (!req->peer->keyed_rails || extent.len < req->peer->rail->pin_min) {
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
	shunt_keys_acquire(req, req->moved, extent.len, SHUNT_ACCESS_LOCAL_WRITE, NULL, true);
}

void shunt_on_want(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	struct shunt_keyed_extent piece;
	struct shunt_extent *extent = &piece.extent;
	struct shunt_req *req = shunt_send_asked(peer, header, payload, extent);
	struct shunt_header answer = { .type = SHUNT_PACKET_PIECE, .id = extent->request };

	if (!req)
		return;
	if (!shunt_keys_cover(req, header->tag, extent->len)) {
		extent->len = piece_size(peer->ctx, extent->len);
		shunt_keys_acquire(req, header->tag, extent->len, SHUNT_ACCESS_REMOTE_READ, NULL,
				   true);
	}
	if (req->pins.rails) {
		answer.flags = SHUNT_EXTENT_KEYED;
		extent->address = (uintptr_t)req->buf + header->tag;
		piece.keys = shunt_keys_of(&req->pins);
	}
	answer.len = shunt_extent_len(answer.flags);
	shunt_post(peer, answer, &piece, 0);
}

void shunt_on_piece(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	struct shunt_req *req = shunt_req_find(peer, header->id, SHUNT_REQ_PIECE);
	struct shunt_keyed_extent piece = { 0 };
	struct shunt_extent *extent = &piece.extent;

	memcpy(&piece, payload, header->len);
	if (!req || extent->len > req->len - req->moved)
		shunt_peer_misbehaved(peer, header);
	else if (!extent->len || !shunt_keys_cover(req, req->moved, extent->len) ||
		 !shunt_transfer_start(req, extent->address, &piece.keys, extent->len))
		shunt_recv_ask(req, req->moved);
}
