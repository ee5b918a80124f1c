/* SPDX-License-Identifier: MIT */
/* The packets that ranks exchange. Documentation/protocol.md tells how they combine. */
#ifndef SHUNT_CORE_WIRE_H
#define SHUNT_CORE_WIRE_H

#include "transport/rail.h"

/* Each comment gives the header's `id`, `rank` and `tag`, then the payload. */
enum shunt_packet_type {
	/*
	 * Outside the sequence, and the first packet on every network path: the rate
	 * seen, a time stamp, a probe's time; a struct shunt_closure for each idle strand
	 */
	SHUNT_PACKET_ACK,
	/* channel, sender's rank in the team, tag; a message, but for what `flags` says will follow
	 */
	SHUNT_PACKET_SEND,
	/* channel, sender's rank in the team, tag; struct shunt_extent, and keys if KEYED */
	SHUNT_PACKET_OFFER,
	/* as the offer that the sender would like back */
	SHUNT_PACKET_RETRACT,
	/* the number of its SEND, a time stamp or 0, offset; the next part of that message */
	SHUNT_PACKET_PUSH,
	/* sender's request, -, offset; struct shunt_extent of the part wanted */
	SHUNT_PACKET_ACCEPT,
	/* receiver's request, a time stamp or 0, offset; part of a message or a get */
	SHUNT_PACKET_DATA,
	/* receiver's request, -, count of bytes written straight into its buffer */
	SHUNT_PACKET_WRITTEN,
	/* sender's request, -, offset; struct shunt_extent of the next piece to be read */
	SHUNT_PACKET_WANT,
	/* receiver's request, -, -; struct shunt_extent of that piece or its start, and keys if
	 * KEYED */
	SHUNT_PACKET_PIECE,
	/* request, -, value */
	SHUNT_PACKET_REPLY,
	/* class, -, bytes */
	SHUNT_PACKET_CREDIT,
	/* window, a time stamp or 0, offset; data */
	SHUNT_PACKET_PUT,
	/* window, slot, value */
	SHUNT_PACKET_NOTIFY,
	/* window, request, offset; the length in 64 bits */
	SHUNT_PACKET_GET,
	/* window, request, offset; the operand in 64 bits */
	SHUNT_PACKET_FETCH_ADD,
	/* window, request, offset; the expected and the desired value in 64 bits each */
	SHUNT_PACKET_COMPARE_SWAP,
	/* -, request, a value for the reply */
	SHUNT_PACKET_FLUSH,
	/* team, sender's rank in it, -; for the team's collectives */
	SHUNT_PACKET_NOTICE,
	/* team, a round of the barrier among those that have freed it, - */
	SHUNT_PACKET_DEPARTURE,
	/* -, a rank of the job that has died, - */
	SHUNT_PACKET_DEATH,
	/* The sender has finalized. */
	SHUNT_PACKET_BYE,
	SHUNT_PACKET_TYPES,
};

/* A SEND's `flags` count the bytes that follow in PUSH packets, in this unit. */
#define SHUNT_PUSH_UNIT 64U

/* Flags of an offer or an acceptance. `address` is an offset in the sender's heap. */
#define SHUNT_EXTENT_MAPPED 1U
/* A struct shunt_keys follows, with which `address` is good for RDMA. */
#define SHUNT_EXTENT_KEYED 2U
/* The sender is inside a call, so it can take a share of the copying. */
#define SHUNT_EXTENT_WAITING 4U

/* Flags of a reply. */
#define SHUNT_REPLY_RETRACTED 1U
#define SHUNT_REPLY_REFUSED 2U

/* An ACK has one of these flags: it answers a probe; it asks for that answer; or neither. */
#define SHUNT_ACK_ECHO 1U
#define SHUNT_ACK_PROBE 2U
#define SHUNT_ACK_PLAIN 4U

struct shunt_extent {
	uint64_t len;
	uint64_t address;
	/* The sender's, to be named in the answer. */
	uint32_t request;
	uint32_t reserved;
};

/* The sender's keys for some memory. Bit and key N are for its rail N + 1. */
struct shunt_keys {
	uint32_t rails;
	uint32_t key[SHUNT_PORTS_MAX];
	uint32_t reserved;
};

struct shunt_keyed_extent {
	struct shunt_extent extent;
	struct shunt_keys keys;
};

/* The sender has closed a strand's paths up to this epoch, and had so many packets from them. */
struct shunt_closure {
	uint32_t epoch;
	uint32_t received;
	/* Not 0 if it was for a fault. */
	uint32_t failed;
};

/* A rail's bit in a struct shunt_keys, or 0 if it can have no key. */
static inline unsigned int shunt_key_bit(int rail)
{
	return rail >= 1 && rail <= SHUNT_PORTS_MAX ? 1U << (rail - 1) : 0;
}

/* Whether a packet's `rank` is free for a time stamp. */
static inline bool shunt_is_data(const struct shunt_header *header)
{
	return header->type == SHUNT_PACKET_PUSH || header->type == SHUNT_PACKET_DATA ||
	       header->type == SHUNT_PACKET_PUT;
}

/* A channel is a team's id at the receiver, and a lane. */
enum shunt_lane {
	SHUNT_LANE_USER,
	SHUNT_LANE_COLLECTIVE,
	/* The making of teams and windows, and the freeing of windows. */
	SHUNT_LANE_SERVICE,
};

#define SHUNT_LANE_BITS 2
#define SHUNT_TEAM_IDS (1U << (32 - SHUNT_LANE_BITS))

/* Users' messages have their own credit, so that a flood of them stops nothing else. */
#define SHUNT_CLASSES 2
/* What a message sent ahead of its receive costs in credit, beyond its length. */
#define SHUNT_MESSAGE_COST 128
/* The most credit that a peer has in a class. */
#define SHUNT_CREDIT_MAX (4 * MIB)

static inline uint32_t shunt_channel(uint32_t team, enum shunt_lane lane)
{
	return team << SHUNT_LANE_BITS | lane;
}

static inline unsigned int shunt_class(uint32_t channel)
{
	return (channel & ((1U << SHUNT_LANE_BITS) - 1)) != SHUNT_LANE_USER;
}

#endif
