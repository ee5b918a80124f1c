/* SPDX-License-Identifier: MIT */
/* A context's rails, the card that tells peers of them, and the choice of one for a peer. */
#ifndef SHUNT_CORE_RAILS_H
#define SHUNT_CORE_RAILS_H

#include "core/peer.h"

/* A rail of ours, and the address and number of the peer's that it reaches. */
struct shunt_pairing {
	struct shunt_rail *rail;
	const uint8_t *address;
	size_t len;
	int remote_rail;
	/* Both have RDMA, but it is not used. */
	bool fallback;
};

int shunt_rails_open(struct shunt *ctx);
void shunt_rails_close(struct shunt *ctx);
bool shunt_rails_have(const struct shunt *ctx, enum shunt_transport_id transport);
void shunt_devices_visit(struct shunt *ctx, void (*visit)(const struct shunt_fact *fact, void *arg),
			 void *arg);

/* Collective: publishes our card, and learns the job's key. */
int shunt_card_publish(struct shunt *ctx);
/* Fetches and checks a card, and returns its length. */
int shunt_card_fetch(struct shunt *ctx, int rank, uint8_t card[SHUNT_CARD_MAX]);
const char *shunt_card_host_name(const uint8_t *card);
/* The best rail that is not ruled out; both ends come to the same. False if there is none. */
bool shunt_card_pair(const struct shunt_peer *peer, struct shunt_pairing *pairing);

#endif
