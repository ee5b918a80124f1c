/* SPDX-License-Identifier: MIT */
/*
 * The reliability layer: rail.h's reliable, ordered packets out of datagrams that
 * may be lost, repeated, reordered or cut short. A flow is one end of a two-way
 * connection. The layer's owner moves the datagrams and makes the connections, by
 * its own handshake or by circuit.h's. The layer takes the time from the host,
 * makes no system call, and never gives up on a silent peer.
 * Documentation/udp.md has the wire format and the rules.
 */
#ifndef SHUNT_TRANSPORT_RELIABLE_RELIABLE_H
#define SHUNT_TRANSPORT_RELIABLE_RELIABLE_H

#include <sys/uio.h>

#include "transport/rail.h"

/* Bounds on a flow's longest datagram. */
#define SHUNT_DATAGRAM_MIN 256U
#define SHUNT_DATAGRAM_MAX 16384U
/* What a datagram adds to the packets in it. */
#define SHUNT_DATAGRAM_OVERHEAD 32U
/* The most datagrams in one call of `transmit`. */
#define SHUNT_DATAGRAM_BURST 64U

struct shunt_flow;

/* The second part is empty unless the device `borrows`. */
struct shunt_datagram {
	struct iovec parts[2];
};

struct shunt_reliable_ops {
	/*
	 * Sends datagrams to the flow's peer, and returns how many of the first it
	 * took; one that it drops counts as taken. The bytes last only for the call,
	 * which must not call the layer. The rest are offered again at each poll.
	 */
	unsigned int (*transmit)(struct shunt_flow *flow, const struct shunt_datagram *datagrams,
				 unsigned int count);
	/* From shunt_reliable_receive(): the peer broke the protocol, or memory ran out. */
	void (*failed)(struct shunt_flow *flow, const char *why);
};

/* The flows of one device. The owner zeroes it, fills in the first fields, and opens it. */
struct shunt_reliable {
	const struct shunt_reliable_ops *ops;
	struct shunt_host *host;
	/* The longest datagram that the device sends or receives. */
	uint32_t datagram_max;
	/* How many it can hold between two polls; the peers that are sending share them. */
	uint32_t capacity;
	/*
	 * Whether datagrams may point into SHUNT_SEND_STABLE payloads. A needless repeat
	 * can then name memory that is gone, since the core may have heard by another
	 * rail that the peer has it. So only a kernel or a NIC may read second parts.
	 */
	bool borrows;

	/* Flows with something to send at the next flush, and flows with a timer. */
	struct list pending;
	struct list timed;
	/* No timer is earlier. */
	uint64_t due;
	unsigned int polls;
	/* By id; a free slot is NULL, and none is below `first_free`. */
	struct shunt_flow **flows;
	uint32_t flow_room;
	uint32_t first_free;
	/* Buffers that no flow needs now. */
	struct shunt_segment *spare;
	uint32_t spare_count;
	struct shunt_assembly *spare_assembly;
	/* The flows that have sent us data in this census and the last, which ends by count. */
	uint32_t census;
	uint32_t census_left;
	uint32_t senders[2];
};

/* The owner embeds it, and reads only `path`, `id` and `unanswered`. */
struct shunt_flow {
	struct shunt_reliable *layer;
	struct shunt_path *path;
	uint64_t secret;
	/* Above 0. */
	uint32_t id;
	uint32_t remote_id;
	/* The longest body of a datagram; 0 unless the flow is running. */
	uint16_t body_max;
	/* Probes since the peer was last heard. They go out ever more slowly, down to 4 a second.
	 */
	uint8_t unanswered;
	uint8_t state;

	/* Sending. Counts are of datagrams. */
	uint16_t unsent_count;
	uint16_t in_flight;
	uint16_t lost_count;
	uint16_t credit;
	uint32_t next_sequence;
	uint32_t acknowledged;
	uint32_t serial;
	/* All that the peer is not known to have, in order. */
	struct shunt_segment *oldest;
	struct shunt_segment *unsent;
	struct shunt_segment *newest;

	/* Congestion and time. */
	uint16_t window;
	uint16_t threshold;
	uint16_t growth;
	uint16_t loss_rate;
	uint16_t reordering;
	/* Datagrams received and not yet acknowledged. */
	uint16_t owed;
	uint32_t recovery_serial;
	uint32_t round_trip;
	uint32_t least_round_trip;
	uint32_t timed_serial;
	uint64_t timed_at;
	uint64_t due;

	/* Receiving. */
	uint32_t expected;
	uint32_t echo;
	uint32_t census;
	/* Datagrams that came early, in order; and a packet that has come in part. */
	struct list early;
	struct shunt_assembly *assembly;

	struct list pending_entry;
	struct list timed_entry;
};

void shunt_reliable_open(struct shunt_reliable *layer);
/* After every flow is closed. */
void shunt_reliable_close(struct shunt_reliable *layer);

/*
 * Takes any bytes that arrived, at any alignment, and makes the upcalls `place` and
 * `deliver`. Returns their flow, or NULL if they are no running flow's; then they may
 * be the owner's own. The flow may have been closed meanwhile.
 */
struct shunt_flow *shunt_reliable_receive(struct shunt_reliable *layer, const void *datagram,
					  size_t len);
/* Ends each `progress`, after the arrivals: acknowledges, sends, and runs timers that are due. */
void shunt_reliable_poll(struct shunt_reliable *layer);
/* The rail's `flush` and `tick`. None of these three makes an upcall. */
void shunt_reliable_flush(struct shunt_reliable *layer);
uint64_t shunt_reliable_tick(struct shunt_reliable *layer, uint64_t now);

/* Gives the flow its id, which the peer must be told. Fails only with -ENOMEM. */
int shunt_flow_open(struct shunt_flow *flow, struct shunt_reliable *layer, struct shunt_path *path);
/*
 * Runs the flow; the owner says `ready` before it passes on another datagram. Both ends
 * give the same `datagram_max`, within the bounds above, and the same `secret`, which is
 * new for each connection and unknown outside the job. They need not start together.
 */
void shunt_flow_start(struct shunt_flow *flow, uint32_t remote_id, uint64_t secret,
		      uint32_t datagram_max);
/* Harmless twice, and inside upcalls. The memory must last until the layer has returned. */
void shunt_flow_close(struct shunt_flow *flow);
/* The rail's `send`, for packets up to the `packet_max` of the path's rail. */
int shunt_flow_send(struct shunt_flow *flow, const struct shunt_header *header, const void *payload,
		    unsigned int flags);
/* Sends one short datagram, which the peer's layer answers. Nothing repeats it. */
void shunt_flow_probe(struct shunt_flow *flow);

/* Whether the peer has all that was sent. */
static inline bool shunt_flow_is_settled(const struct shunt_flow *flow)
{
	return !flow->oldest;
}

/* Never LOST: a process answers here, not its host, and it may only be paused. */
static inline enum shunt_contact shunt_flow_contact(const struct shunt_flow *flow)
{
	return flow->body_max && !flow->oldest ? SHUNT_CONTACT_MADE : SHUNT_CONTACT_UNKNOWN;
}

#endif
