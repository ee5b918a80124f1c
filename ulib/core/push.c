// SPDX-License-Identifier: MIT
/* Cuts a message that goes ahead of its receive into packets. */
#include "core/message.h"

/* Parts that have to wait are this short, so that they can still take different strands. */
#define QUEUED_PART (16 * KIB)

/* The next part of a pushed message, on the strand for it; with no strand it is to be queued. */
static struct shunt_share next_share(struct shunt_peer *peer, unsigned int strands, size_t left,
				     uint64_t now)
{
	struct shunt_share share = { NULL, MIN(left, QUEUED_PART) };

	if (peer->open_strand)
		share = shunt_stripe_share(peer, strands, left, now);
	share.len = MIN(share.len, peer->packet_max);
	return share;
}

/* `header` is the SEND, which shares the way with the first part. */
static void push_striped(struct shunt_peer *peer, unsigned int strands, struct shunt_header header,
			 const char *buf, size_t len, unsigned int flags)
{
	struct shunt_header part = { .type = SHUNT_PACKET_PUSH,
				     .id = peer->next_sequence,
				     .tag = header.len };
	uint64_t now = shunt_now(peer->ctx);
	struct shunt_share share = next_share(peer, strands, len - part.tag, now);

	shunt_post_via(peer, share.strand, &header, buf, SHUNT_SEND_MORE);
	for (;;) {
		part.len = (uint32_t)share.len;
		if (!share.strand || !peer->open_strand ||
		    !shunt_post_share(share, part, buf + part.tag, flags, shunt_now(peer->ctx)))
			shunt_post_via(peer, NULL, &part, buf + part.tag, 0);
		part.tag += share.len;
		if (part.tag == len)
			break;
		share = next_share(peer, strands, len - part.tag, now);
	}
	if (!flags && peer->ctx->held)
		shunt_flush_rails(peer->ctx);
}

/* On a network the first packet is all but empty, so that the rest can be read into place. */
void shunt_push(struct shunt_peer *peer, struct shunt_header header, const char *buf, size_t len,
		unsigned int flags, struct shunt_manner manner)
{
	size_t size = shunt_fragment_size(peer, len);
	size_t lead = peer->link ? MIN(size, len) : len % SHUNT_PUSH_UNIT;
	uint32_t sequence = peer->next_sequence;
	size_t offset = 0;
	bool shuttle;

	header.flags = len <= peer->short_max ? 0 : (uint16_t)howmany(len - lead, SHUNT_PUSH_UNIT);
	header.len = (uint32_t)(len - (size_t)header.flags * SHUNT_PUSH_UNIT);
	if (header.flags && peer->striped) {
		push_striped(peer, shunt_stripe_strands(peer, len, manner.fan, manner.turn), header,
			     buf, len, flags);
		return;
	}
	shuttle = header.flags && peer->open_link &&
		  shunt_link_can_shuttle(peer->open_link, len, 1 + howmany(len - header.len, size));
	do {
		bool last = offset + header.len == len;

		if (shuttle)
			shunt_link_shuttle(peer->open_link, header, buf + offset, offset, last);
		else
			shunt_post(peer, header, len ? buf + offset : NULL,
				   last ? flags : SHUNT_SEND_MORE);
		offset += header.len;
		header = (struct shunt_header){ .type = SHUNT_PACKET_PUSH,
						.len = (uint32_t)MIN(size, len - offset),
						.id = sequence,
						.tag = offset };
	} while (header.len);
}
