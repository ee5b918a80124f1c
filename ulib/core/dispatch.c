// SPDX-License-Identifier: MIT
/* Checks each packet that arrives, and hands it to its handler when its turn has come. */
#include "core/message.h"
#include "core/window.h"

#define ANY_LEN UINT32_MAX
#define EXTENT_LEN (UINT32_MAX - 1)

static const struct {
	shunt_handler *handle;
	uint32_t len;
} packets[SHUNT_PACKET_TYPES] = {
	[SHUNT_PACKET_SEND] = { shunt_on_send, ANY_LEN },
	[SHUNT_PACKET_OFFER] = { shunt_on_offer, EXTENT_LEN },
	[SHUNT_PACKET_RETRACT] = { shunt_on_retract, sizeof(struct shunt_extent) },
	[SHUNT_PACKET_PUSH] = { shunt_on_push, ANY_LEN },
	[SHUNT_PACKET_ACCEPT] = { shunt_on_accept, sizeof(struct shunt_extent) },
	[SHUNT_PACKET_DATA] = { shunt_on_data, ANY_LEN },
	[SHUNT_PACKET_WRITTEN] = { shunt_on_written, 0 },
	[SHUNT_PACKET_WANT] = { shunt_on_want, sizeof(struct shunt_extent) },
	[SHUNT_PACKET_PIECE] = { shunt_on_piece, EXTENT_LEN },
	[SHUNT_PACKET_REPLY] = { shunt_on_reply, 0 },
	[SHUNT_PACKET_CREDIT] = { shunt_on_credit, 0 },
	[SHUNT_PACKET_PUT] = { shunt_on_put, ANY_LEN },
	[SHUNT_PACKET_NOTIFY] = { shunt_on_notify, 0 },
	[SHUNT_PACKET_GET] = { shunt_on_get, sizeof(uint64_t) },
	[SHUNT_PACKET_FETCH_ADD] = { shunt_on_atomic, sizeof(uint64_t) },
	[SHUNT_PACKET_COMPARE_SWAP] = { shunt_on_atomic, 2 * sizeof(uint64_t) },
	[SHUNT_PACKET_FLUSH] = { shunt_on_flush, 0 },
	[SHUNT_PACKET_NOTICE] = { shunt_on_notice, ANY_LEN },
	[SHUNT_PACKET_DEPARTURE] = { shunt_on_departure, 0 },
	[SHUNT_PACKET_DEATH] = { shunt_on_death, 0 },
	[SHUNT_PACKET_BYE] = { shunt_on_bye, 0 },
};

static always_inline bool is_well_formed(const struct shunt_header *header)
{
	uint32_t len;

	if (header->type >= SHUNT_PACKET_TYPES || !packets[header->type].handle)
		return false;
	len = packets[header->type].len;
	return len == ANY_LEN ||
	       header->len == (len == EXTENT_LEN ? shunt_extent_len(header->flags) : len);
}

static always_inline void handle(struct shunt_peer *peer, const struct shunt_header *header,
				 const void *payload)
{
	peer->ctx->moves++;
	if (likely(is_well_formed(header)))
		packets[header->type].handle(peer, header, payload);
	else
		shunt_peer_misbehaved(peer, header);
}

static noinline void deliver_sequenced(struct shunt_path *path, const struct shunt_header *header,
				       const void *payload)
{
	struct shunt_peer *peer = path->peer;
	struct shunt_packet *packet;

	if (!shunt_sequence_accept(path->strand, header, payload))
		return;
	if (unlikely(header->sequence != peer->expected)) {
		shunt_early_hold(peer, header, payload, shunt_path_place(path, header));
		return;
	}
	peer->expected++;
	handle(peer, header, payload);
	while (unlikely(peer->early.count) && !peer->error && (packet = shunt_early_take(peer))) {
		peer->expected++;
		handle(peer, &packet->header, packet->payload);
		shunt_packet_free(peer->ctx, packet);
	}
}

void shunt_path_deliver(struct shunt_path *path, const struct shunt_header *header,
			const void *payload)
{
	struct shunt_peer *peer = path->peer;

	if (unlikely(peer->error))
		return;
	if (peer->link)
		handle(peer, header, payload);
	else
		deliver_sequenced(path, header, payload);
}

/*
 * Only buffers that cannot move before the packet is delivered: so not that of
 * an unexpected message, which a receive may take over at any time.
 */
void *shunt_path_place(struct shunt_path *path, const struct shunt_header *header)
{
	struct shunt_peer *peer = path->peer;

	if (peer->error)
		return NULL;
	switch (header->type) {
	case SHUNT_PACKET_DATA:
		return shunt_data_place(peer, header);
	case SHUNT_PACKET_PUSH:
		return shunt_push_place(peer, header);
	case SHUNT_PACKET_PUT:
		return shunt_window_at(peer->ctx, header->id, header->tag, header->len);
	default:
		return NULL;
	}
}
