/* SPDX-License-Identifier: MIT */
/* Peers: another rank, the strands to it, and the one sequence of packets over them all. */
#ifndef SHUNT_CORE_PEER_H
#define SHUNT_CORE_PEER_H

#include "core/strand.h"

/* Packets that came before their turn, by sequence modulo `size`. */
struct shunt_early {
	struct shunt_packet **slots;
	uint32_t size;
	uint32_t count;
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

	/* `express` while nothing is queued. */
	struct shunt_strand *open_strand;
	uint32_t next_sequence;
	uint32_t expected;
	/* Packets that no path has taken yet; and the size of all that we keep. */
	struct shunt_queue unsent;
	size_t queued;
	struct shunt_early early;

	/* Best first; made when the peer is first connected, or asked about. */
	struct shunt_strand *strands;
	unsigned int strand_count;
	/* Those that carry traffic now, and the one of them for short packets, or NULL. */
	unsigned int usable;
	struct shunt_strand *express;
	/* When the express strand's `flight` passes this, it is picked again. */
	size_t steer_at;
	/* The usable ones and those that should soon join them; and their rails, if all have RDMA.
	 */
	unsigned int planned;
	unsigned int keyed_rails;
	/* The express strand when all are idle and alike; the peer picks the same. */
	struct shunt_strand *home;
	/* The rail of the latest home, or before that of the first strand; NULL until opened. */
	struct shunt_rail *rail;
	/* The longest packet that every strand takes. */
	size_t packet_max;
	/* Long data is divided between strands, and timed. */
	bool striped;
	/* Some path has worked. */
	bool met;
	/* No path has worked, or been reset or refused, since shunt_reconnect(). */
	bool reconnecting;
	/* The watchdog's next regular look is planned. */
	bool watched;
	/* The least that its time stamps have lagged behind our clock, and when that was set. */
	uint32_t lag;
	uint64_t lag_at;
	/* The latest time at which it is known to have lived. */
	uint64_t answered_at;
	/* Each 0, or: the watchdog's next look; when the last rail failed; when to believe a death.
	 */
	uint64_t look_at;
	uint64_t lost_at;
	uint64_t doomed_at;
	uint64_t inspected_at;
	/* Since when a request has been seen waiting while `expected` was `quiet_mark`. */
	uint64_t quiet_since;
	uint32_t quiet_mark;

	/* The context's `pauses`, and the time, at the latest nonblocking send. */
	uint32_t burst;
	uint64_t burst_time;

	/* Requests that use RDMA, and requests that send their data as packets; each in order. */
	struct list transfers;
	struct list streams;
	/* Slices of RDMA that no strand has taken yet. */
	struct list slicing;
	/* Where the pushed message that is now arriving goes: one of these. */
	struct shunt_req *pushed_req;
	struct shunt_message *pushed_message;
	/* The number of the SEND that began it. */
	uint32_t pushed_sequence;
	/* For writing into its heap. */
	struct shunt_copier copier;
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

/* NOLINTBEGIN(bugprone-macro-parentheses): this declares `strand`. */
#define for_each_strand(strand, peer)                       \
	for (struct shunt_strand *strand = (peer)->strands; \
	     strand != (peer)->strands + (peer)->strand_count; strand++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline unsigned int shunt_strand_bit(const struct shunt_strand *strand)
{
	return 1U << (strand - strand->peer->strands);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): this declares `strand`. */
#define for_each_strand_in(strand, peer, set) \
	for_each_strand(strand, peer)         \
		if ((set)&shunt_strand_bit(strand))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Evidence of a death stands until the peer is heard from. */
static inline bool shunt_strand_is_witness(const struct shunt_strand *strand)
{
	return strand->fault == SHUNT_FAULT_DEAD && strand->failed_at > strand->peer->answered_at;
}

/* A strand has taken a packet or a slice. */
static always_inline void shunt_strand_carry(struct shunt_strand *strand, size_t len)
{
	strand->flight += len;
	strand->rail->stats.packets_sent++;
	if (unlikely(!strand->peer->watched))
		shunt_watchdog_start(strand->peer);
}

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
/* For want of memory. */
void shunt_peer_starved(struct shunt_peer *peer);
/* With evidence of its death, which the other peers are told. */
void shunt_peer_died(struct shunt_peer *peer, const char *why);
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
void *shunt_path_place(struct shunt_path *path, const struct shunt_header *header);
void shunt_path_deliver(struct shunt_path *path, const struct shunt_header *header,
			const void *payload);
void shunt_on_death(struct shunt_peer *peer, const struct shunt_header *header,
		    const void *payload);
void shunt_on_bye(struct shunt_peer *peer, const struct shunt_header *header, const void *payload);

/* Keeps a numbered packet: until the peer has it from `strand`, or if that is NULL, to be sent. */
void shunt_sequence_keep(struct shunt_peer *peer, struct shunt_strand *strand,
			 const struct shunt_header *header, const void *payload,
			 unsigned int flags);

/* Whether the strand's path took the packet. */
static always_inline bool shunt_transmit(struct shunt_strand *strand, struct shunt_header *header,
					 const void *payload, unsigned int flags)
{
	header->ack = strand->received;
	if (strand->rail->ops->send(strand->path, header, payload, flags))
		return false;
	strand->unacknowledged = 0;
	strand->peer->ctx->held |= flags & SHUNT_SEND_MORE;
	return true;
}

/* Numbers a packet and sends it on a usable strand, or queues it if that is NULL or full. */
static always_inline void shunt_post_via(struct shunt_peer *peer, struct shunt_strand *strand,
					 struct shunt_header *header, const void *payload,
					 unsigned int flags)
{
	header->sequence = peer->next_sequence++;
	/* The copy is made afterwards, while the packet is on its way. */
	if (unlikely(!strand || !shunt_transmit(strand, header, payload, flags)))
		shunt_sequence_keep(peer, NULL, header, payload, flags);
	else if (!peer->link)
		shunt_sequence_keep(peer, strand, header, payload, flags);
}

/* shunt_post() where no ring takes the packet at once. */
static always_inline void shunt_post_sequenced(struct shunt_peer *peer, struct shunt_header *header,
					       const void *payload, unsigned int flags)
{
	shunt_post_via(peer, peer->open_strand, header, payload, flags);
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
/* Sends a share of long data as a timed packet. False, with nothing done, if its path is full. */
bool shunt_post_share(struct shunt_share share, struct shunt_header header, const void *payload,
		      unsigned int flags, uint64_t now);
/* Moves queued packets, streams and RDMA to the paths. Returns whether any went. */
bool shunt_peer_pump(struct shunt_peer *peer);
void shunt_peer_backlog(struct shunt_peer *peer);
/* Opens or closes the short ways, as the queue and the strands allow. */
void shunt_peer_gate(struct shunt_peer *peer);
/* Frees what a strand has delivered. False if the peer claims more than it can have. */
bool shunt_sequence_release(struct shunt_strand *strand, uint32_t ack);
/* Both ends have closed the strand's path: what it has not delivered is sent again. */
void shunt_sequence_settle(struct shunt_strand *strand);
/* Whether the peer may lack something that we sent. */
bool shunt_sequence_pending(const struct shunt_peer *peer);
/* After all paths are closed. */
void shunt_sequence_clear(struct shunt_peer *peer);
/* A record of a packet, with a copy of its payload if `copy`. Without memory the peer fails. */
struct shunt_packet *shunt_packet_new(struct shunt_peer *peer, const struct shunt_header *header,
				      const void *payload, bool copy);
void shunt_packet_free(struct shunt *ctx, struct shunt_packet *packet);

/* ack.c */

/* Tells the peer what has come on a strand that is ready, now or as soon as there is room. */
void shunt_acknowledge(struct shunt_strand *strand, uint8_t kinds);
/* The same on each strand that is ready. */
void shunt_acknowledge_all(struct shunt_peer *peer, uint8_t kinds);
/* Takes in a network packet's numbers. False if the packet is not to be handled further. */
bool shunt_sequence_accept(struct shunt_strand *strand, const struct shunt_header *header,
			   const void *payload);

/* early.c */

/* Holds a packet that has overtaken others, and puts its payload in `place` unless that is NULL. */
void shunt_early_hold(struct shunt_peer *peer, const struct shunt_header *header,
		      const void *payload, void *place);
/* Takes out the packet whose turn has come, if it is there. The caller frees it. */
struct shunt_packet *shunt_early_take(struct shunt_peer *peer);
void shunt_early_clear(struct shunt_peer *peer);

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
