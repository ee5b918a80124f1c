// SPDX-License-Identifier: MIT
/*
 * The one sequence of packets to each peer. On a network a packet is kept, by the
 * strand that took it, until the peer acknowledges it. When both ends have closed
 * a path, those that are still kept go back into the queue: so none is lost or
 * comes twice.
 */
#include "core/message.h"

/* Packets of streams in one turn, so that a fast reader cannot keep us from other work. */
#define STREAM_TURN 16
/* Nonblocking operations that are closer together than this form a burst. */
#define BURST_GAP (50 * MICROSECOND)

static size_t packet_size(const struct shunt_packet *packet)
{
	return sizeof(*packet) + (packet->payload == packet->data ? packet->header.len : 0);
}

static size_t wire_size(const struct shunt_packet *packet)
{
	return sizeof(packet->header) + packet->header.len;
}

struct shunt_packet *shunt_packet_new(struct shunt_peer *peer, const struct shunt_header *header,
				      const void *payload, bool copy)
{
	size_t copied = copy ? header->len : 0;
	struct shunt_packet *packet = shunt_pool_get(&peer->ctx->pool, sizeof(*packet) + copied);

	if (unlikely(!packet)) {
		shunt_peer_starved(peer);
		return NULL;
	}
	packet->header = *header;
	packet->payload = copy ? packet->data : payload;
	shunt_copy(packet->data, payload, copied);
	return packet;
}

void shunt_packet_free(struct shunt *ctx, struct shunt_packet *packet)
{
	shunt_pool_put(&ctx->pool, packet, packet_size(packet));
}

static void enqueue(struct shunt_queue *queue, struct shunt_packet *packet)
{
	packet->next = NULL;
	*queue->end = packet;
	queue->end = &packet->next;
}

static struct shunt_packet *dequeue(struct shunt_queue *queue)
{
	struct shunt_packet *packet = queue->first;

	queue->first = packet->next;
	if (!queue->first)
		queue->end = &queue->first;
	return packet;
}

static void forget(struct shunt_peer *peer, struct shunt_packet *packet)
{
	peer->queued -= packet_size(packet);
	shunt_packet_free(peer->ctx, packet);
}

void shunt_sequence_clear(struct shunt_peer *peer)
{
	for_each_strand(strand, peer)
		while (strand->sent.first)
			forget(peer, dequeue(&strand->sent));
	while (peer->unsent.first)
		forget(peer, dequeue(&peer->unsent));
	shunt_early_clear(peer);
	shunt_transfers_clear(peer);
}

bool shunt_sequence_pending(const struct shunt_peer *peer)
{
	for_each_strand(strand, peer)
		if (strand->sent.first)
			return true;
	return peer->unsent.first;
}

void shunt_peer_backlog(struct shunt_peer *peer)
{
	if (list_empty(&peer->backlog_entry))
		list_append(&peer->ctx->backlog, &peer->backlog_entry);
}

void shunt_peer_gate(struct shunt_peer *peer)
{
	peer->open_strand = peer->unsent.first ? NULL : peer->express;
	peer->open_link = peer->open_strand ? peer->link : NULL;
}

static always_inline void entrust(struct shunt_strand *strand, struct shunt_packet *packet)
{
	struct shunt_peer *peer = strand->peer;

	enqueue(&strand->sent, packet);
	strand->rail->stats.bytes_sent += packet->header.len;
	shunt_strand_carry(strand, wire_size(packet));
	if (unlikely(strand->flight > peer->steer_at && strand == peer->express))
		shunt_steer(peer);
}

void shunt_sequence_keep(struct shunt_peer *peer, struct shunt_strand *strand,
			 const struct shunt_header *header, const void *payload, unsigned int flags)
{
	struct shunt_packet *packet =
		unlikely(peer->error)
			? NULL
			: shunt_packet_new(peer, header, payload, !(flags & SHUNT_SEND_STABLE));

	if (unlikely(!packet))
		return;
	peer->queued += packet_size(packet);
	if (likely(strand)) {
		entrust(strand, packet);
		return;
	}
	enqueue(&peer->unsent, packet);
	shunt_peer_gate(peer);
	shunt_peer_backlog(peer);
}

void shunt_post(struct shunt_peer *peer, struct shunt_header header, const void *payload,
		unsigned int flags)
{
	if (!shunt_post_direct(peer, header, payload))
		shunt_post_sequenced(peer, &header, payload, flags);
}

bool shunt_post_share(struct shunt_share share, struct shunt_header header, const void *payload,
		      unsigned int flags, uint64_t now)
{
	struct shunt_peer *peer = share.strand->peer;

	header.sequence = peer->next_sequence;
	header.len = (uint32_t)share.len;
	header.rank = shunt_stamp(now);
	/* After a packet of the greatest length, the rest of the strand's share follows. */
	if (!shunt_transmit(share.strand, &header, payload,
			    flags | (share.len == peer->packet_max ? SHUNT_SEND_MORE : 0)))
		return false;
	peer->next_sequence++;
	shunt_stripe_load(share.strand, share.len, now);
	shunt_sequence_keep(peer, share.strand, &header, payload, flags);
	return true;
}

unsigned int shunt_burst_flag(struct shunt_peer *peer)
{
	struct shunt *ctx = peer->ctx;

	/* Without the helper nobody would send what an absent caller leaves held. */
	if (peer->burst != ctx->pauses || !ctx->helper.running)
		return 0;
	return ctx->held || shunt_now(ctx) - peer->burst_time < BURST_GAP ? SHUNT_SEND_MORE : 0;
}

/* Sends a queued packet where it should arrive first. Returns that strand, or NULL if it is full.
 */
static struct shunt_strand *send_queued(struct shunt_peer *peer, struct shunt_packet *packet)
{
	unsigned int flags =
		SHUNT_SEND_STABLE | (packet->next && !peer->link ? SHUNT_SEND_MORE : 0);
	struct shunt_header *header = &packet->header;
	struct shunt_strand *strand = peer->express;
	uint64_t now;

	if (shunt_is_data(header))
		header->rank = 0;
	if (!peer->striped || !shunt_is_data(header) || header->len < SHUNT_UNSTRIPED_MAX / 2)
		return shunt_transmit(strand, header, packet->payload, flags) ? strand : NULL;
	now = shunt_now(peer->ctx);
	header->rank = shunt_stamp(now);
	for (unsigned int open = peer->usable; open; open &= ~shunt_strand_bit(strand)) {
		strand = shunt_stripe_whole(peer, open, header->len, now);
		if (shunt_transmit(strand, header, packet->payload, flags)) {
			shunt_stripe_load(strand, header->len, now);
			return strand;
		}
	}
	return NULL;
}

static bool pump_packets(struct shunt_peer *peer)
{
	struct shunt_strand *strand;
	bool moved = false;

	while (peer->unsent.first && (strand = send_queued(peer, peer->unsent.first))) {
		if (peer->link)
			forget(peer, dequeue(&peer->unsent));
		else
			entrust(strand, dequeue(&peer->unsent));
		moved = true;
	}
	shunt_peer_gate(peer);
	/* The last packet has released only what its own strand held. */
	if (moved && peer->striped)
		shunt_flush_rails(peer->ctx);
	return moved;
}

bool shunt_peer_pump(struct shunt_peer *peer)
{
	bool moved = false, more = false;

	for_each_strand(strand, peer) {
		if (strand->acks_due)
			shunt_acknowledge(strand, 0);
		more |= strand->acks_due;
	}
	if (peer->usable) {
		moved = pump_packets(peer);
		moved |= shunt_transfers_pump(peer);
		for (int turn = 0; turn < STREAM_TURN && shunt_bulk_pump(peer); turn++)
			moved = true;
	}
	more |= peer->usable &&
		(peer->unsent.first || !list_empty(&peer->streams) || !list_empty(&peer->slicing));
	if (!more)
		list_remove(&peer->backlog_entry);
	peer->ctx->moves += moved;
	return moved;
}

bool shunt_sequence_release(struct shunt_strand *strand, uint32_t ack)
{
	for (; strand->acknowledged != ack; strand->acknowledged++) {
		if (unlikely(!strand->sent.first))
			return false;
		shunt_strand_unload(strand, wire_size(strand->sent.first));
		forget(strand->peer, dequeue(&strand->sent));
	}
	return true;
}

void shunt_sequence_settle(struct shunt_strand *strand)
{
	struct shunt_peer *peer = strand->peer;
	size_t lost = shunt_transfers_recall(strand);

	for (struct shunt_packet *packet = strand->sent.first; packet; packet = packet->next)
		lost++;
	if (strand->sent.first) {
		*strand->sent.end = peer->unsent.first;
		if (!peer->unsent.first)
			peer->unsent.end = strand->sent.end;
		peer->unsent.first = strand->sent.first;
		strand->sent = (struct shunt_queue){ NULL, &strand->sent.first };
	}
	strand->unsettled = false;
	strand->flight = strand->free_at = 0;
	strand->rail->stats.packets_lost += lost;
	peer->ctx->stats.packets_replayed += lost;
	shunt_peer_gate(peer);
	shunt_peer_backlog(peer);
}
