// SPDX-License-Identifier: MIT
/*
 * Acknowledgements. Every packet says how many have come on its strand. An ACK
 * also says it for the strands that have been closed, so that what they lost can
 * be sent again at once, over the others.
 */
#include "core/peer.h"

/* What a kept packet counts as beyond its payload, and how much a peer keeps before we answer. */
#define PACKET_COST 128
#define ACK_AFTER (64 * KIB)

static bool send_ack(struct shunt_strand *strand, uint8_t kind, unsigned int flags)
{
	struct shunt_closure closures[SHUNT_STRANDS_MAX];
	uint64_t now = shunt_now(strand->peer->ctx);
	struct shunt_header header = { .type = SHUNT_PACKET_ACK,
				       .flags = kind,
				       .id = shunt_meter_report(strand),
				       .rank = shunt_stamp(now),
				       .tag = kind == SHUNT_ACK_ECHO ? strand->echo : now };
	size_t count = 0;

	for_each_strand(other, strand->peer)
		if (other != strand && other->closed && !other->resumed)
			closures[count++] = (struct shunt_closure){ other->closed, other->received,
								    other->fault };
	header.len = (uint32_t)(count * sizeof(*closures));
	if (!shunt_transmit(strand, &header, count ? closures : NULL, flags))
		return false;
	strand->reported = header.id ?: strand->reported;
	strand->unreported = 0;
	strand->acks_due &= ~(kind | SHUNT_ACK_PLAIN);
	return true;
}

static void send_due(struct shunt_strand *strand, unsigned int flags)
{
	while (strand->acks_due && send_ack(strand, strand->acks_due & -strand->acks_due, flags))
		;
	if (strand->acks_due)
		shunt_peer_backlog(strand->peer);
}

void shunt_acknowledge(struct shunt_strand *strand, uint8_t kinds)
{
	strand->acks_due |= kinds;
	if (kinds & SHUNT_ACK_PROBE)
		strand->probing = true;
	send_due(strand, 0);
}

void shunt_acknowledge_all(struct shunt_peer *peer, uint8_t kinds)
{
	for_each_strand(strand, peer)
		if (strand->ready)
			shunt_acknowledge(strand, kinds);
}

/* False if it cannot be true. */
static bool take_closure(struct shunt_peer *peer, struct shunt_closure closure)
{
	struct shunt_strand *strand;

	if (closure.epoch % SHUNT_EPOCH_STEP >= peer->strand_count)
		return false;
	strand = &peer->strands[closure.epoch % SHUNT_EPOCH_STEP];
	strand->epoch = MAX(strand->epoch, closure.epoch);
	if (strand->path && strand->path->epoch <= closure.epoch) {
		shunt_strand_drop(strand, closure.failed ? SHUNT_FAULT_CUT : SHUNT_FAULT_NONE,
				  "it has failed at the other end");
		shunt_watchdog_look_by(peer, 0);
	}
	if (!strand->unsettled || closure.epoch < strand->live)
		return true;
	if (!shunt_sequence_release(strand, closure.received))
		return false;
	shunt_sequence_settle(strand);
	return true;
}

static noinline void take_ack(struct shunt_strand *strand, const struct shunt_header *header,
			      const char *payload)
{
	struct shunt_peer *peer = strand->peer;
	struct shunt_closure closure;
	bool sound = header->len % sizeof(closure) == 0;

	for (size_t at = 0; sound && at < header->len; at += sizeof(closure)) {
		memcpy(&closure, payload + at, sizeof(closure));
		sound = take_closure(peer, closure) && strand->path;
	}
	if (!sound) {
		shunt_peer_misbehaved(peer, header);
		return;
	}
	shunt_meter_ack(strand, header);
	if (peer->striped)
		shunt_steer(peer);
	if (header->flags & SHUNT_ACK_PROBE) {
		strand->echo = header->tag;
		shunt_acknowledge(strand, SHUNT_ACK_ECHO);
	}
}

bool shunt_sequence_accept(struct shunt_strand *strand, const struct shunt_header *header,
			   const void *payload)
{
	if (header->ack != strand->acknowledged &&
	    unlikely(!shunt_sequence_release(strand, header->ack))) {
		shunt_peer_misbehaved(strand->peer, header);
		return false;
	}
	strand->heard = true;
	if (unlikely(!strand->resumed))
		shunt_strand_resume(strand);
	if (unlikely(header->type == SHUNT_PACKET_ACK)) {
		take_ack(strand, header, payload);
		return false;
	}
	strand->received++;
	strand->rail->stats.bytes_received += header->len;
	/* Of a stream's data the peer keeps no copy. */
	strand->unacknowledged +=
		(header->type == SHUNT_PACKET_DATA ? 0 : header->len) + PACKET_COST;
	if ((shunt_is_data(header) && header->rank && shunt_meter_arrival(strand, header)) ||
	    strand->unacknowledged >= ACK_AFTER) {
		strand->acks_due |= SHUNT_ACK_PLAIN;
		/* Held back, it shares the way with whatever answers this packet. */
		send_due(strand, SHUNT_SEND_MORE);
	}
	return true;
}
