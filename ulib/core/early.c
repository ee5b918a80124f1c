// SPDX-License-Identifier: MIT
/*
 * Holds packets that have overtaken others on a different strand, until their
 * turn. Long data whose place is known goes there at once, and only its header waits.
 */
#include "core/peer.h"

#define SLOTS_MIN 256U
/* Credit and the watchdog keep a peer far from this. */
#define LEAD_MAX (1U << 24)

static struct shunt_packet **slot_of(const struct shunt_early *early, uint32_t sequence)
{
	return &early->slots[sequence & (early->size - 1)];
}

static bool grow(struct shunt_early *early, uint32_t lead)
{
	struct shunt_early wider = { .size = MAX(early->size, SLOTS_MIN), .count = early->count };

	while (wider.size <= lead)
		wider.size *= 2;
	wider.slots = calloc(wider.size, sizeof(void *));
	if (!wider.slots)
		return false;
	for (uint32_t i = 0; i < early->size; i++)
		if (early->slots[i])
			*slot_of(&wider, early->slots[i]->header.sequence) = early->slots[i];
	free(early->slots);
	*early = wider;
	return true;
}

void shunt_early_hold(struct shunt_peer *peer, const struct shunt_header *header,
		      const void *payload, void *place)
{
	struct shunt_early *early = &peer->early;
	uint32_t lead = header->sequence - peer->expected;
	struct shunt_packet *packet;

	if (lead >= LEAD_MAX || (lead < early->size && *slot_of(early, header->sequence))) {
		shunt_peer_misbehaved(peer, header);
		return;
	}
	if (lead >= early->size && !grow(early, lead)) {
		shunt_peer_starved(peer);
		return;
	}
	if (place && place != payload)
		memcpy(place, payload, header->len);
	packet = shunt_packet_new(peer, header, place ?: payload, !place);
	if (!packet)
		return;
	*slot_of(early, header->sequence) = packet;
	early->count++;
}

struct shunt_packet *shunt_early_take(struct shunt_peer *peer)
{
	struct shunt_early *early = &peer->early;
	struct shunt_packet *packet = *slot_of(early, peer->expected);

	if (!packet)
		return NULL;
	*slot_of(early, peer->expected) = NULL;
	if (!--early->count && early->size > SLOTS_MIN)
		shunt_early_clear(peer);
	return packet;
}

void shunt_early_clear(struct shunt_peer *peer)
{
	struct shunt_early *early = &peer->early;

	for (uint32_t i = 0; early->count && i < early->size; i++)
		if (early->slots[i])
			shunt_packet_free(peer->ctx, early->slots[i]);
	free(early->slots);
	*early = (struct shunt_early){ 0 };
}
