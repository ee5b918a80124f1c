/* SPDX-License-Identifier: MIT */
/* Peers: another rank, the path to it, and the one sequence of packets that outlives paths. */
#ifndef SHUNT_CORE_PEER_H
#define SHUNT_CORE_PEER_H

#include "core/request.h"

/* Waits for a path to take it, or on a network for its acknowledgement. */
struct shunt_packet {
	struct shunt_packet *next;
	/* `data`, or memory that a request keeps valid. */
	const void *payload;
	/* On any path. */
	bool sent;
	struct shunt_header header;
	char data[];
};

struct shunt_peer {
	/* `link` while nothing is queued, so that a packet can go straight into its ring. */
	struct shunt_link *open_link;
	/* Set for a peer reached through shared memory. */
	struct shunt_link *link;
	/* With credit, a shorter message goes out as one packet, whatever its memory. */
	size_t short_max;
	/* Credit for messages sent ahead of their receives, and credit to give back. */
	uint32_t credit[SHUNT_CLASSES];
	uint32_t owed[SHUNT_CLASSES];
	struct shunt *ctx;
	int rank;
	/* Once not 0 it stays: -EHOSTDOWN for a death, -ENOTCONN after a finalize, or the like. */
	int error;

	/* The rail in use or being tried, and the number that the peer gives its end; or -1. */
	struct shunt_rail *rail;
	int remote_rail;
	struct shunt_path *path;
	/* The path can send; and the peer has said on it what it has received. */
	bool ready;
	bool resumed;
	bool ack_due;
	/* Of the latest path, which orders rivals: its epoch, and whether we connected. */
	bool initiator;
	uint32_t epoch;
	/* Rails that could not reach the peer, by bit. */
	unsigned int ruled_out;
	unsigned int attempts;
	/* If not 0: when to connect again, and when to believe a report of its death. */
	uint64_t retry_at;
	uint64_t doomed_at;

	uint32_t next_sequence;
	uint32_t expected;
	/* What the peer keeps for want of our acknowledgement, and what we keep. */
	size_t unacknowledged;
	size_t queued;
	/* Packets from `oldest` up to `unsent` have gone out on the present path. */
	struct shunt_packet *oldest;
	struct shunt_packet *unsent;
	struct shunt_packet **tail;
	/* The context's `pauses`, and the time, at the latest nonblocking send. */
	uint32_t burst;
	uint64_t burst_time;

	/* Requests that use RDMA, and requests that send their data as packets; each in order. */
	struct list transfers;
	struct list streams;
	/* Where the pushed message that is now arriving goes: one of these. */
	struct shunt_req *pushed_req;
	struct shunt_message *pushed_message;
	/* PUT and NOTIFY packets sent, and those known to have landed. */
	uint64_t puts_sent;
	uint64_t puts_landed;

	struct list entry;
	struct list backlog_entry;
	char *error_text;
	/* From its card, which stays for reconnecting. */
	const char *host_name;
	size_t card_len;
	uint8_t card[];
};

/* The record of a rank in the job, made if need be; NULL with the error text set. */
struct shunt_peer *shunt_peer_find(struct shunt *ctx, int rank);
/* The same, and starts to connect if there is no path. A peer that has failed is still given. */
struct shunt_peer *shunt_peer_open(struct shunt *ctx, int rank);
/* Returns the peer's error and sets the text. */
int shunt_peer_error(const struct shunt_peer *peer);
/* Gives up on a peer. Its requests fail at the next poll, so this is safe anywhere. */
printf_like(3, 4) void shunt_peer_fail(struct shunt_peer *peer, int error, const char *format, ...);
/* For a packet that breaks the protocol. */
void shunt_peer_misbehaved(struct shunt_peer *peer, const struct shunt_header *header);
void shunt_peers_tick(struct shunt *ctx, uint64_t now);
void shunt_peers_close(struct shunt *ctx);

/* A peer that has finalized has failed, but is not dead: it spoils no team. */
static inline bool shunt_peer_is_dead(const struct shunt_peer *peer)
{
	return peer->error && peer->error != -ENOTCONN;
}

/* A range of a local peer's heap; NULL if it is not in there, or the peer has yet to greet us. */
static inline void *shunt_peer_map(struct shunt_peer *peer, uint64_t offset, uint64_t len)
{
	if (!peer->link)
		return NULL;
	return shunt_view_at(peer->rank == peer->ctx->host.rank ? &peer->ctx->shm->heap.view
								: &peer->link->view,
			     offset, len);
}

/* Rails' upcalls, and the packets that concern a peer's life. */
bool shunt_path_offer(struct shunt_host *host, struct shunt_path *path);
void shunt_path_ready(struct shunt_path *path);
void shunt_path_broken(struct shunt_path *path, enum shunt_break verdict, const char *why);
void *shunt_path_place(struct shunt_path *path, const struct shunt_header *header);
void shunt_path_deliver(struct shunt_path *path, const struct shunt_header *header,
			const void *payload);
void shunt_on_death(struct shunt_peer *peer, const struct shunt_header *header,
		    const void *payload);
void shunt_on_bye(struct shunt_peer *peer, const struct shunt_header *header, const void *payload);

/* Queues a numbered packet until it has been sent, and on a network acknowledged. */
void shunt_sequence_keep(struct shunt_peer *peer, const struct shunt_header *header,
			 const void *payload, unsigned int flags, bool sent);

/* Whether the path took the packet. */
static always_inline bool shunt_transmit(struct shunt_peer *peer, struct shunt_header *header,
					 const void *payload, unsigned int flags)
{
	header->ack = peer->expected;
	if (peer->rail->ops->send(peer->path, header, payload, flags))
		return false;
	peer->unacknowledged = 0;
	peer->ctx->held |= flags & SHUNT_SEND_MORE;
	return true;
}

/* shunt_post() where no ring takes the packet at once. */
static always_inline void shunt_post_sequenced(struct shunt_peer *peer, struct shunt_header *header,
					       const void *payload, unsigned int flags)
{
	bool sent;

	if (unlikely(peer->error))
		return;
	header->sequence = peer->next_sequence++;
	/* The copy is made afterwards, while the packet is on its way. */
	sent = peer->resumed && !peer->unsent && shunt_transmit(peer, header, payload, flags);
	if (!sent || !peer->link)
		shunt_sequence_keep(peer, header, payload, flags, sent);
}

/* Writes a packet straight into a local peer's ring, if there is one with room. */
static always_inline bool shunt_post_direct(struct shunt_peer *peer, struct shunt_header header,
					    const void *payload)
{
	struct shunt_link *link = peer->open_link;

	if (!link || !shunt_ring_write(&link->out, header, payload))
		return false;
	shunt_link_notify(link);
	return true;
}

/*
 * Sends a packet exactly once and in order, unless the peer fails. The payload
 * is copied, unless SHUNT_SEND_STABLE promises it until the peer has answered.
 */
void shunt_post(struct shunt_peer *peer, struct shunt_header header, const void *payload,
		unsigned int flags);
/* Moves queued packets and streams to the path. Returns whether any went. */
bool shunt_peer_pump(struct shunt_peer *peer);
void shunt_peer_backlog(struct shunt_peer *peer);
/* Has the peer told at once what we have received. */
void shunt_acknowledge(struct shunt_peer *peer);
/* Takes in a network packet's numbers. False if the packet is not to be handled further. */
bool shunt_sequence_accept(struct shunt_peer *peer, const struct shunt_header *header);
void shunt_sequence_clear(struct shunt_peer *peer);

/* SHUNT_SEND_MORE if this nonblocking operation closely follows another to the peer. */
unsigned int shunt_burst_flag(struct shunt_peer *peer);

/* After a nonblocking operation that was not part of a burst: one may start here. */
static inline void shunt_burst_begin(struct shunt_peer *peer)
{
	if (!peer->link) {
		peer->burst = peer->ctx->pauses;
		peer->burst_time = shunt_now(peer->ctx);
	}
}

#endif
