/* SPDX-License-Identifier: MIT */
/*
 * The verbs rail: one port of an InfiniBand or RoCE device. Each path is an RC
 * queue pair, one UD queue pair carries the handshakes, and all of them share
 * one completion queue.
 */
#ifndef SHUNT_TRANSPORT_VERBS_H
#define SHUNT_TRANSPORT_VERBS_H

#include <infiniband/verbs.h>

#include "transport/rail.h"

#define PACKET_MAX (8 * KIB)
/* A work request carries one or more packets, each starting at a multiple of 8 bytes. */
#define BUFFER_SIZE (PACKET_MAX + CACHE_LINE)
#define SEND_DEPTH 64
/* The receive buffers of each path, on a device with no shared receive queue. */
#define OWN_RECEIVE_DEPTH 16
#define REPOST_BATCH 8
#define DATAGRAMS_IN 256
#define DATAGRAMS_OUT 64
#define PATH_BUCKETS 256
#define FULL_MEMBER 0x8000U

/* The low bits of a work request's id; a failed completion has no valid opcode. */
enum verbs_work {
	/* Above them, the buffer's index. */
	WORK_RECEIVE,
	WORK_DATAGRAM_IN,
	WORK_DATAGRAM_OUT,
	/* Above them, the number of the path's own queue pair. */
	WORK_WITNESS,
	/* Above them, how many requests the path has posted, this one included. */
	WORK_SEND,
	WORK_PIECE,
	WORK_LAST_PIECE,
};

#define WORK_BITS 3

static inline uint64_t work_id(enum verbs_work work, uint64_t number)
{
	return number << WORK_BITS | work;
}

static inline enum verbs_work work_of(const struct ibv_wc *completion)
{
	return completion->wr_id & ((1U << WORK_BITS) - 1);
}

/* On the wire. */
struct verbs_address {
	uint8_t gid[16];
	/* Of the UD queue pair. */
	uint32_t qpn;
	uint16_t lid;
	uint16_t pkey;
	/* An enum ibv_gid_type and an enum ibv_mtu. */
	uint8_t gid_type;
	uint8_t mtu;
	/* How many reads a queue pair serves at once. */
	uint8_t reads;
	uint8_t needs;
	/* On RoCE v2: how many of the GID's bits name its subnet. */
	uint8_t prefix;
	/* From the adapter's GUID. It tells a port that ranks share from two with one address. */
	uint8_t node[3];
};

/* Worst first. A GID reaches only those of its own class. */
enum gid_class {
	GID_ROCE_V1,
	GID_IPV6_LINK,
	GID_IPV4_LINK,
	GID_IPV6,
	GID_IPV4,
	GID_INFINIBAND,
};

#define NEEDS_ROUTE_HEADER 1U
/*
 * Soft-RoCE does not renew its retries when the receiver says "not ready", so it
 * can give up on a paused peer. There a path retries for ever, and has a second
 * queue pair, the witness, which carries only probes and decides about death.
 */
#define NEEDS_WITNESS 2U

/* One end of a path. Numbers are reused, so the random first sequence number is part of it. */
struct verbs_end {
	uint32_t qpn;
	uint32_t psn;
};

/* A datagram. An end that its sender does not know is all zeros. */
struct verbs_message {
	uint16_t version;
	uint16_t kind;
	uint32_t epoch;
	uint32_t from_rank;
	uint32_t to_rank;
	struct verbs_end from;
	struct verbs_end to;
	struct verbs_address sender;
	uint32_t witness;
	uint8_t proof[SHUNT_PROOF_LEN];
};

struct verbs_port {
	struct ibv_device *device;
	char name[IBV_SYSFS_NAME_MAX];
	struct verbs_address address;
	uint32_t bytes_per_us;
	uint32_t message_max;
	/* How many buffers its rail may have. */
	uint32_t pool_size;
	/* The index of a RoCE v2 GID's interface, if that is in this network namespace; or 0. */
	int interface;
	uint16_t pkey_index;
	uint8_t gid_index;
	uint8_t number;
	/* When it was surveyed. */
	bool active;
};

/* Registered memory of the rail's own. */
struct verbs_memory {
	char *bytes;
	size_t len;
	struct ibv_mr *mr;
};

/* A send buffer: free, held by a path until its doorbell, or in flight. */
struct verbs_buffer {
	struct list link;
	char *bytes;
	uint32_t len;
	/* In flight: the number of its work request. */
	uint64_t number;
};

struct verbs_datagrams {
	struct ibv_qp *qp;
	struct verbs_memory memory;
	/* An address handle has to outlive the send that names it. */
	struct ibv_ah *handles[DATAGRAMS_OUT];
	uint64_t sent;
	uint64_t completed;
	/* Receives that an error has flushed; with `failed`, until the queue pair restarts. */
	unsigned int flushed;
	bool failed;
};

struct verbs_rail {
	struct shunt_rail base;
	struct shunt_host *host;
	struct shunt_stats *stats;
	struct ibv_cq *cq;
	/* NULL if the device has none. */
	struct ibv_srq *srq;

	/* The pool: the send buffers, then the shared receive buffers. */
	struct verbs_memory memory;
	struct verbs_buffer *buffers;
	struct list free_buffers;
	unsigned int free_count;
	unsigned int shared_count;
	/* Paths that hold buffers back. */
	struct list holding;
	/* Receive buffers that wait to go back to the shared queue together. */
	unsigned int spent_count;
	uint32_t spent[REPOST_BATCH];

	/* Every path that has a queue pair, closed ones too, and the same by its number. */
	struct list paths;
	struct verbs_path *buckets[PATH_BUCKETS];
	/* The most completions that could be waiting at once; the queue is kept that large. */
	int completions_max;
	uint32_t inline_max;
	/* Calls of `progress` to skip, and those in a row that have found nothing. */
	unsigned int skips;
	unsigned int empty_polls;
	/* The earliest of the paths' timers. */
	uint64_t due;
	bool armed;
	/* Why the link may be down; the first is for good. And what the core has been told. */
	bool failed;
	bool inactive;
	bool lacks_gid;
	bool reported_down;

	struct verbs_port port;
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct shunt_watch completion_watch;
	struct shunt_watch event_watch;
	struct verbs_datagrams datagrams;
};

/* From PATH_SUSPECT on, the queue pair is in the error state and moves no data. */
enum verbs_state {
	PATH_CONNECTING,
	PATH_ACCEPTING,
	PATH_READY,
	/* The NIC gave up; the peer is being asked whether it lives. */
	PATH_SUSPECT,
	/* The verdict waits for the next tick. */
	PATH_FAILED,
	PATH_REPORTED,
	/* Kept until its last completions have been polled. */
	PATH_CLOSED,
};

struct verbs_path {
	struct shunt_path base;
	struct ibv_qp *qp;
	struct verbs_end local;
	struct verbs_path *next_in_bucket;
	enum verbs_state state;
	/* Send queue entries that are neither in use nor promised to a held buffer. */
	uint32_t room;
	uint32_t inline_max;
	uint32_t held_count;
	uint64_t posted;
	uint64_t completed;
	/* The longest payload that can go inline now, and the request for it, made ready ahead. */
	uint32_t short_max;
	struct ibv_sge short_parts[2];
	struct ibv_send_wr short_request;
	struct list held;
	struct list holding_link;
	struct list in_flight;
	/* Held or in flight. */
	unsigned int buffer_count;
	/* Transfers not yet wholly posted, the others, and their work requests in flight. */
	struct list waiting;
	struct list transferring;
	unsigned int pieces;
	/* Only without a shared receive queue. */
	struct verbs_memory memory;

	struct list link;
	struct verbs_end remote;
	struct verbs_address address;
	uint64_t due;
	/* Datagrams sent in this state. */
	unsigned int tries;
	/* Those of the last datagrams that could not leave, for want of a next hop. */
	unsigned int unresolved;
	/* `completed` at the last tick, and the number of the last probe. */
	uint64_t probed;
	uint64_t probe;
	/* At the last tick, an earlier probe had no answer. */
	bool overdue;
	struct ibv_qp *witness;
	uint32_t remote_witness;
	bool witness_busy;
	/* Whether the core has been told `ready`. */
	bool announced;
	/* Whether the other end is known to be gone, and so needs no notice of a close. */
	bool orphaned;
	enum shunt_break verdict;
	char why[112];
};

static inline struct verbs_rail *verbs_rail(struct shunt_rail *rail)
{
	return container_of(rail, struct verbs_rail, base);
}

static inline struct verbs_path *verbs_path(struct shunt_path *path)
{
	return container_of(path, struct verbs_path, base);
}

static inline struct verbs_rail *rail_of(const struct verbs_path *path)
{
	return verbs_rail(path->base.rail);
}

/* address.c */
enum gid_class shunt_verbs_classify(const uint8_t gid[16], unsigned int type);
int shunt_verbs_reaches(struct shunt_rail *base, const void *address, size_t len);
struct ibv_ah_attr shunt_verbs_route(const struct verbs_rail *rail, const struct verbs_address *to);

static inline enum gid_class class_of(const struct verbs_address *address)
{
	return shunt_verbs_classify(address->gid, address->gid_type);
}

/* port.c. Finds the port's GID in a table that has changed; returns whether it is there. */
bool shunt_verbs_locate_gid(struct ibv_context *context, struct verbs_port *port);

/* neighbour.c */
/* Fills in the port's interface and prefix, given the index in its GID's entry. */
void shunt_verbs_find_interface(struct verbs_port *port, unsigned int index);
/* Whether the kernel would have to wait for the next hop to `to`. If so it now looks for it. */
bool shunt_verbs_must_resolve(const struct verbs_port *port, const struct verbs_address *to);

/* rail.c */
/* The first rail gets its pool at once, so that a lack of memory shows at start-up. */
int shunt_verbs_add_rail(struct shunt_host *host, const struct verbs_port *port, bool first);
uint64_t shunt_verbs_locked_limit(void);
/* Sets the error text for a verbs call that failed with errno, and yields -errno. */
int shunt_verbs_fail_call(const struct verbs_rail *rail, const char *action);

/* pool.c */
size_t shunt_verbs_rails_affordable(void);
/* For each of so many rails, of which a peer uses `at_once`. */
uint32_t shunt_verbs_pool_size(size_t rails, size_t at_once);
/* Does nothing if the rail has its pool. */
int shunt_verbs_open_pool(struct verbs_rail *rail);
void shunt_verbs_close_pool(struct verbs_rail *rail);

/* memory.c */
int shunt_verbs_map(struct verbs_rail *rail, struct verbs_memory *memory, size_t len);
void shunt_verbs_unmap(struct verbs_memory *memory);
int shunt_verbs_pin(struct shunt_rail *base, void *buf, size_t len, unsigned int access,
		    struct shunt_key *key);
void shunt_verbs_unpin(struct shunt_rail *base, struct shunt_key *key);
/* Keeps children forked from now on from holding any device open through its mappings. */
void shunt_verbs_guard_forks(void);

/* pair.c. The first sets the error text; the second yields -errno. */
int shunt_verbs_create_path(struct verbs_rail *rail, const struct verbs_address *address,
			    struct verbs_path **created);
int shunt_verbs_start_path(struct verbs_path *path);
void shunt_verbs_stop_path(struct verbs_path *path);
void shunt_verbs_destroy_path(struct verbs_path *path);

/* send.c */
void shunt_verbs_allow_sends(struct verbs_path *path);
int shunt_verbs_send(struct shunt_path *base, const struct shunt_header *header,
		     const void *payload, unsigned int flags);
void shunt_verbs_flush(struct shunt_rail *base);
void shunt_verbs_transfer(struct shunt_path *base, struct shunt_transfer *transfer);
/* For each tick of a ready path. */
void shunt_verbs_probe(struct verbs_path *path);
/* Whether the peer's NIC has acknowledged all but, perhaps, a probe that has only just left. */
bool shunt_verbs_answered(const struct verbs_path *path);
void shunt_verbs_sent(struct verbs_path *path, enum verbs_work work, uint64_t number);
/* Forgets all outgoing work of a path whose queue pair has stopped. */
void shunt_verbs_abandon(struct verbs_path *path);

/* poll.c */
/* Posts one of the path's own receive buffers, or of the shared ones. Yields -errno. */
int shunt_verbs_post_receive(struct verbs_rail *rail, struct verbs_path *path, uint32_t index);
int shunt_verbs_progress(struct shunt_rail *base);
/* Handles at least every completion that was waiting at the call. */
void shunt_verbs_drain(struct verbs_rail *rail);
void shunt_verbs_arm(struct shunt_rail *base);

/* event.c */
/* Asks the kernel about the port. */
bool shunt_verbs_is_active(const struct verbs_rail *rail);
/* Tells the core if the link is no longer as it last heard. */
void shunt_verbs_report_link(struct verbs_rail *rail);
void shunt_verbs_on_completion(struct shunt_watch *watch, uint32_t events);
void shunt_verbs_on_event(struct shunt_watch *watch, uint32_t events);

/* datagram.c */
int shunt_verbs_open_datagrams(struct verbs_rail *rail);
void shunt_verbs_close_datagrams(struct verbs_rail *rail);
/*
 * Signs and sends. -EAGAIN while the queue is full, and -EINPROGRESS while the
 * next hop is unknown; any other error means that there is no route.
 */
int shunt_verbs_send_datagram(struct verbs_rail *rail, const struct verbs_address *to,
			      const struct verbs_message *message);
void shunt_verbs_datagram_done(struct verbs_rail *rail, const struct ibv_wc *completion);

/* connection.c */
int shunt_verbs_connect(struct shunt_rail *base, int rank, uint32_t epoch, const void *address,
			size_t len, struct shunt_path **result);
void shunt_verbs_close(struct shunt_path *base);
enum shunt_contact shunt_verbs_contact(struct shunt_path *base);
uint64_t shunt_verbs_tick(struct shunt_rail *base, uint64_t now);
/* Takes a datagram that has proved itself. */
void shunt_verbs_hear(struct verbs_rail *rail, const struct verbs_message *message);
void shunt_verbs_announce(struct verbs_path *path);
/* The NIC ran out of retries. */
void shunt_verbs_suspect(struct verbs_path *path);
/* Stops the path now and tells the core at the next tick. The first verdict stands. */
printf_like(3, 4) __attribute__((cold)) void shunt_verbs_fail(struct verbs_path *path,
							      enum shunt_break verdict,
							      const char *format, ...);
void shunt_verbs_fail_rail(struct verbs_rail *rail, const char *why);

#endif
