// SPDX-License-Identifier: MIT
/*
 * The one sequence of packets to each peer. On a network a packet is kept until
 * the peer acknowledges it. Each end opens a new path by saying what it has
 * received, and the other goes on from there: so none is lost or comes twice.
 */
#include "core/message.h"

/* What a kept packet counts as beyond its payload, and how much a peer keeps before we answer. */
#define PACKET_COST 128
#define ACK_AFTER (64 * KIB)
/* Packets of streams in one turn, so that a fast reader cannot keep us from other work. */
#define STREAM_TURN 16
/* Nonblocking operations that are closer together than this form a burst. */
#define BURST_GAP (50 * MICROSECOND)

static size_t packet_size(const struct shunt_packet *packet)
{
	return sizeof(*packet) + (packet->payload == packet->data ? packet->header.len : 0);
}

static void drop_oldest(struct shunt_peer *peer)
{
	struct shunt_packet *packet = peer->oldest;

	peer->oldest = packet->next;
	if (!peer->oldest)
		peer->tail = &peer->oldest;
	peer->queued -= packet_size(packet);
	shunt_pool_put(&peer->ctx->pool, packet, packet_size(packet));
}

void shunt_sequence_clear(struct shunt_peer *peer)
{
	while (peer->oldest)
		drop_oldest(peer);
	peer->unsent = NULL;
}

void shunt_peer_backlog(struct shunt_peer *peer)
{
	if (list_empty(&peer->backlog_entry))
		list_append(&peer->ctx->backlog, &peer->backlog_entry);
}

void shunt_sequence_keep(struct shunt_peer *peer, const struct shunt_header *header,
			 const void *payload, unsigned int flags, bool sent)
{
	size_t copied = flags & SHUNT_SEND_STABLE ? 0 : header->len;
	struct shunt_packet *packet = shunt_pool_get(&peer->ctx->pool, sizeof(*packet) + copied);

	if (!packet) {
		shunt_peer_fail(peer, -ENOMEM, "is cut off: no memory is left for its packets");
		return;
	}
	packet->next = NULL;
	packet->sent = sent;
	packet->header = *header;
	packet->payload = flags & SHUNT_SEND_STABLE ? payload : packet->data;
	shunt_copy(packet->data, payload, copied);
	*peer->tail = packet;
	peer->tail = &packet->next;
	peer->queued += sizeof(*packet) + copied;
	if (!sent && !peer->unsent) {
		peer->unsent = packet;
		peer->open_link = NULL;
		shunt_peer_backlog(peer);
	}
}

void shunt_post(struct shunt_peer *peer, struct shunt_header header, const void *payload,
		unsigned int flags)
{
	if (!shunt_post_direct(peer, header, payload))
		shunt_post_sequenced(peer, &header, payload, flags);
}

unsigned int shunt_burst_flag(struct shunt_peer *peer)
{
	struct shunt *ctx = peer->ctx;

	/* Without the helper nobody would send what an absent caller leaves held. */
	if (peer->burst != ctx->pauses || !ctx->helper.running)
		return 0;
	return ctx->held || shunt_now(ctx) - peer->burst_time < BURST_GAP ? SHUNT_SEND_MORE : 0;
}

static bool send_ack(struct shunt_peer *peer, unsigned int flags)
{
	struct shunt_header header = { .type = SHUNT_PACKET_ACK };

	return shunt_transmit(peer, &header, NULL, flags);
}

void shunt_acknowledge(struct shunt_peer *peer)
{
	peer->ack_due = !send_ack(peer, 0);
	if (peer->ack_due)
		shunt_peer_backlog(peer);
}

static bool pump_packets(struct shunt_peer *peer)
{
	struct shunt_packet *packet;
	bool moved = false;

	while ((packet = peer->unsent) &&
	       shunt_transmit(peer, &packet->header, packet->payload,
			      SHUNT_SEND_STABLE |
				      (packet->next && !peer->link ? SHUNT_SEND_MORE : 0))) {
		packet->sent = true;
		peer->unsent = packet->next;
		if (peer->link)
			drop_oldest(peer);
		moved = true;
	}
	return moved;
}

bool shunt_peer_pump(struct shunt_peer *peer)
{
	bool moved = false;

	if (peer->ack_due && peer->ready)
		shunt_acknowledge(peer);
	if (peer->resumed) {
		moved = pump_packets(peer);
		if (!peer->unsent)
			peer->open_link = peer->link;
		for (int turn = 0; turn < STREAM_TURN && shunt_bulk_pump(peer); turn++)
			moved = true;
	}
	if (!(peer->ready && peer->ack_due) &&
	    !(peer->resumed && (peer->unsent || !list_empty(&peer->streams))))
		list_remove(&peer->backlog_entry);
	peer->ctx->moves += moved;
	return moved;
}

/* Frees what the peer has received. False if it claims more than it can have. */
static bool release(struct shunt_peer *peer, uint32_t ack)
{
	const struct shunt_packet *end = peer->resumed ? peer->unsent : NULL;

	while (peer->oldest != end && peer->oldest->sent && peer->oldest->header.sequence != ack)
		drop_oldest(peer);
	return ack == (peer->oldest ? peer->oldest->header.sequence : peer->next_sequence);
}

/* The first word on a new path has told us where to go on from. */
static void resume(struct shunt_peer *peer)
{
	for (struct shunt_packet *packet = peer->oldest; packet; packet = packet->next)
		peer->ctx->stats.packets_replayed += packet->sent;
	peer->unsent = peer->oldest;
	peer->resumed = true;
	peer->attempts = 0;
	if (peer->ctx->leaving)
		peer->doomed_at = 0;
	shunt_bulk_resume(peer);
	shunt_peer_backlog(peer);
}

bool shunt_sequence_accept(struct shunt_peer *peer, const struct shunt_header *header)
{
	bool numbered = header->type != SHUNT_PACKET_ACK;

	if (unlikely(!release(peer, header->ack) ||
		     (numbered && header->sequence != peer->expected))) {
		shunt_peer_misbehaved(peer, header);
		return false;
	}
	if (unlikely(!peer->resumed))
		resume(peer);
	if (!numbered)
		return false;
	peer->expected++;
	/* Of a stream's data the peer keeps no copy. */
	peer->unacknowledged += (header->type == SHUNT_PACKET_DATA ? 0 : header->len) + PACKET_COST;
	/* Held back, it shares the way with whatever answers this packet. */
	if (peer->unacknowledged >= ACK_AFTER)
		send_ack(peer, SHUNT_SEND_MORE);
	return true;
}
