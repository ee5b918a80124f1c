/* SPDX-License-Identifier: MIT */
/* A context's rails, the card that tells peers of them, and their pairing with a peer's. */
#ifndef SHUNT_CORE_RAILS_H
#define SHUNT_CORE_RAILS_H

#include "core/peer.h"

/* A rail as a card describes it. */
struct shunt_port {
	enum shunt_transport_id transport;
	uint32_t bytes_per_us;
	uint8_t adapter;
	bool far;
	uint8_t len;
	const uint8_t *address;
};

/* One rank's rails, in order. */
struct shunt_ports {
	int count;
	struct shunt_port list[SHUNT_RAILS_MAX];
};

/* Two rails, by number, of the lower and the higher rank. */
struct shunt_pair {
	enum shunt_tier tier;
	uint8_t ends[2];
	bool direct;
};

/* What to pair: the lower rank's rails, the higher rank's, and each two's enum shunt_reach. */
struct shunt_pairing {
	struct shunt_ports sides[2];
	int16_t reach[SHUNT_RAILS_MAX][SHUNT_RAILS_MAX];
	bool mix;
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
void shunt_card_ours(const struct shunt *ctx, struct shunt_ports *ports);
void shunt_card_theirs(const struct shunt_peer *peer, struct shunt_ports *ports);

/* Lists the pairs, within each tier the best first, and returns how many. */
unsigned int shunt_pair_rails(struct shunt_pairing *pairing,
			      struct shunt_pair pairs[SHUNT_STRANDS_MAX]);
/* Fills in each rail's `adapter` and `far`. `node` is this rank's NUMA node, or -1. */
void shunt_adapters_locate(struct shunt_rail **rails, int count, int node);
/* Prints each network rail's counters. */
void shunt_rails_report(struct shunt *ctx);

#endif
