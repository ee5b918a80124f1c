/* SPDX-License-Identifier: MIT */
/*
 * What the core asks of a transport. A rail is one transport on one device; a
 * path is one two-way connection over a rail to one peer, which carries packets
 * reliably and in order until it breaks. The core sequences packets, keeps them
 * until they are acknowledged, spreads them over rails and replaces paths, so a
 * rail never resends or reconnects. A rail may have paths to several rails of one
 * peer at once; their epochs differ.
 *
 * Everything runs under the context's lock and must not block. A rail calls
 * link_changed, offer, ready, place, deliver, transferred and broken only from its
 * progress, tick and watch functions. Inside those calls the core may call any operation
 * but progress, tick and destroy, even close on the path concerned; so a rail
 * frees a closed path later.
 */
#ifndef SHUNT_TRANSPORT_RAIL_H
#define SHUNT_TRANSPORT_RAIL_H

#include "base/list.h"
#include "base/settings.h"
#include "base/stats.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "wire structures are used in place");

/* Changes with any wire format, the rails' own included. */
#define SHUNT_WIRE_VERSION 1
#define SHUNT_ADDRESS_MAX 160
#define SHUNT_PROOF_LEN 16
/* The most rails that a transport may add. */
#define SHUNT_PORTS_MAX 8
/* Paths that replace each other have epochs that differ by multiples of this. */
#define SHUNT_EPOCH_STEP 16U

/* Opens every packet. A rail looks only at `len`, the payload's length. */
struct shunt_header {
	uint32_t sequence;
	uint32_t ack;
	uint32_t len;
	uint16_t type;
	uint16_t flags;
	uint32_t id;
	uint32_t rank;
	uint64_t tag;
};

/* More follows soon: the rail may hold the packet until a send without this flag, or a flush. */
#define SHUNT_SEND_MORE 1U
/* The payload stays valid until the peer has it or the path is closed. */
#define SHUNT_SEND_STABLE 2U

/* The first member of a rail's own connection. */
struct shunt_path {
	struct shunt_rail *rail;
	/* The core's; a rail leaves them alone. */
	struct shunt_peer *peer;
	struct shunt_strand *strand;
	/* The peer's rank in the job. */
	int rank;
	/* Chosen by the end that connects, and carried to the other. */
	uint32_t epoch;
};

#define SHUNT_ACCESS_LOCAL_WRITE 1U
#define SHUNT_ACCESS_REMOTE_READ 2U
#define SHUNT_ACCESS_REMOTE_WRITE 4U

/* Registered memory. */
struct shunt_key {
	void *handle;
	uint32_t local;
	uint32_t remote;
};

/* A put or get of any length above 0, between registered buffers. */
struct shunt_transfer {
	void *local;
	uint64_t remote;
	size_t len;
	uint32_t local_key;
	uint32_t remote_key;
	bool put;
	/* The rail's, from `transfer` until `transferred` or `close`. */
	struct list link;
	size_t posted;
};

/* How likely two rails are to be joined; the core pairs the likeliest first. */
enum shunt_reach {
	/* Two hosts have the same address, as with docker0: neither rail leads to the other host.
	 */
	SHUNT_REACH_TWIN = -1,
	SHUNT_REACH_NONE,
	/* Through a router, perhaps. Add the number of leading bits that the addresses share. */
	SHUNT_REACH_ROUTED,
	/* On one subnet. */
	SHUNT_REACH_DIRECT = SHUNT_REACH_ROUTED + 129,
	/* Inside one host, where a second pair of this transport would add nothing. */
	SHUNT_REACH_LOCAL,
};

/* What the kernel or the NIC knows of a path's far end, whatever the process there is doing. */
enum shunt_contact {
	SHUNT_CONTACT_UNKNOWN,
	/* Its host has answered all that was sent. */
	SHUNT_CONTACT_MADE,
	/* Its host has left repeated attempts unanswered, for a second or more. */
	SHUNT_CONTACT_LOST,
};

struct shunt_rail_ops {
	/* An enum shunt_reach, for a rail of this transport with that address. Symmetric. */
	int (*reaches)(struct shunt_rail *rail, const void *address, size_t len);
	/* Starts a connection, which ends in `ready` or `broken`; a paused peer only delays it. */
	int (*connect)(struct shunt_rail *rail, int rank, uint32_t epoch, const void *address,
		       size_t len, struct shunt_path **path);
	/* At once, nothing more is delivered, placed, read or written for the path. */
	void (*close)(struct shunt_path *path);
	/*
	 * Takes a whole packet, or none of it with -EAGAIN; also when the path
	 * has failed, which is reported later. Only after `ready`.
	 */
	int (*send)(struct shunt_path *path, const struct shunt_header *header, const void *payload,
		    unsigned int flags);
	/* Optional. Asked a few times a second about a path that is connecting, or silent. */
	enum shunt_contact (*contact)(struct shunt_path *path);
	/*
	 * Sends what SHUNT_SEND_MORE has held back, on every path. This and the
	 * next three may be NULL if the transport's first rail does them for all.
	 */
	void (*flush)(struct shunt_rail *rail);
	/* Polls once. Returns more than 0 if anything moved. Nearly free on a rail with no path. */
	int (*progress)(struct shunt_rail *rail);
	/* Optional. Runs timers; returns when it next wants to, or UINT64_MAX. */
	uint64_t (*tick)(struct shunt_rail *rail, uint64_t now);
	/*
	 * Optional. Before a sleep: makes the next arrival, completion or room
	 * to send trigger a watch. The core polls once more afterwards.
	 */
	void (*arm)(struct shunt_rail *rail);
	/* Optional, all three or none. A refused registration makes the core copy instead. */
	int (*pin)(struct shunt_rail *rail, void *buf, size_t len, unsigned int access,
		   struct shunt_key *key);
	void (*unpin)(struct shunt_rail *rail, struct shunt_key *key);
	/* Always accepted, and queued if need be. A path's transfers finish in order. */
	void (*transfer)(struct shunt_path *path, struct shunt_transfer *transfer);
	/* After all paths are closed and all memory is unpinned; the last rail added goes first. */
	void (*destroy)(struct shunt_rail *rail);
};

/* The first member of a transport's own rail, which fills in all but the last fields. */
struct shunt_rail {
	const struct shunt_rail_ops *ops;
	char device[64];
	/* Its directory in sysfs, such as /sys/class/net/eth0, which tells its adapter; or empty.
	 */
	char sysfs[96];
	/* What peers need to connect. Every rank may keep every other's, so keep it short. */
	uint8_t address[SHUNT_ADDRESS_MAX];
	size_t address_len;
	/* The longest payload of a packet; the same on all ranks, and at least 1 KiB. */
	size_t packet_max;
	/* The longest message worth sending ahead of its receive. */
	size_t eager_max;
	/* The shortest transfer that repays registering memory just for it. */
	size_t pin_min;
	/* Rough costs. The rate is the link's nominal one; the core measures the real one. */
	uint32_t latency_ns;
	uint32_t bytes_per_us;
	/* The core's. */
	enum shunt_transport_id transport;
	int index;
	bool proven;
	/* A transport may set this before add_rail. */
	bool down;
	/* Equal for the ports of one adapter; and whether that is on another NUMA node. */
	uint8_t adapter;
	bool far;
	struct shunt_rail_stats stats;
};

/* A descriptor in the context's epoll set; level-triggered. */
struct shunt_watch {
	int fd;
	/* The core's: the events now asked for. Starts at 0. */
	uint32_t events;
	void (*ready)(struct shunt_watch *watch, uint32_t events);
};

/* What a transport may use of its context. */
struct shunt_host {
	const struct shunt_host_ops *ops;
	const struct shunt_settings *settings;
	struct shunt_stats *stats;
	int rank;
	int size;
	/* Equal for ranks that share a network namespace: the `host` of shunt_place. */
	uint64_t id;
};

enum shunt_break {
	/* This connection is gone, or the peer preferred its own. The core connects again. */
	SHUNT_BREAK_RETRY,
	/* No way to the peer was found over this rail. The core uses others, and tries again. */
	SHUNT_BREAK_UNREACHABLE,
	/* A kernel or NIC says that the peer is no more. Believed once no other rail reaches it. */
	SHUNT_BREAK_DEAD,
};

struct shunt_host_ops {
	/*
	 * While opening: hands over a rail, in an order that like hosts share, such
	 * as by name. On failure it has been destroyed.
	 */
	int (*add_rail)(struct shunt_host *host, struct shunt_rail *rail);
	/* While opening: records a device, used or not, and why, for `shunt info`. */
	printf_like(4, 5) void (*note_device)(struct shunt_host *host, const char *device,
					      bool used, const char *format, ...);
	/* shunt_settings_admit(), and remembers the device, so that misspelt names are caught. */
	bool (*admit)(struct shunt_host *host, const char *device);
	printf_like(1, 2) void (*set_error)(const char *format, ...);
	uint64_t (*now)(struct shunt_host *host);
	/* Asks for a tick no later than `when`. */
	void (*tick_by)(struct shunt_host *host, uint64_t when);
	/* A keyed digest that only the job's ranks can make. Not while opening. */
	void (*prove)(struct shunt_host *host, const void *data, size_t len,
		      uint8_t proof[SHUNT_PROOF_LEN]);
	/* Sets the epoll events of a watch; 0 removes it, after which it may be freed. */
	int (*watch)(struct shunt_host *host, struct shunt_watch *watch, uint32_t events);
	/* Runs the watches that are ready now, and returns how many. Only from `progress`. */
	int (*run_watches)(struct shunt_host *host);
	/* shunt_fd_keep(), shunt_fd_forget() and shunt_fd_close(). */
	int (*keep_fd)(int fd);
	void (*forget_fd)(int fd);
	void (*close_fd)(int fd);

	/* The device has lost or regained its link. On a loss the core closes the rail's paths. */
	void (*link_changed)(struct shunt_host *host, struct shunt_rail *rail, bool up);
	/*
	 * A peer that has proved itself connects. If this returns false the
	 * core keeps the path that it has; the rail then drops this one, and
	 * its other end breaks with SHUNT_BREAK_RETRY.
	 */
	bool (*offer)(struct shunt_host *host, struct shunt_path *path);
	/* The path can send. Comes before any delivery. */
	void (*ready)(struct shunt_path *path);
	/*
	 * Optional to call, once the path's earlier packets are delivered: where this
	 * packet's payload will end up, or NULL. A rail that reads it straight
	 * to there passes the same address to `deliver`. After NULL it may ask again.
	 */
	void *(*place)(struct shunt_path *path, const struct shunt_header *header);
	/* `header` is aligned, `len` has been checked against packet_max, and both last for the
	 * call. */
	void (*deliver)(struct shunt_path *path, const struct shunt_header *header,
			const void *payload);
	/* A get's data is here, or a put's is at the target. */
	void (*transferred)(struct shunt_path *path, struct shunt_transfer *transfer);
	/* After all that arrived has been delivered. The core closes the path. */
	void (*broken)(struct shunt_path *path, enum shunt_break verdict, const char *why);
};

struct shunt_transport {
	/* SHUNT_WIRE_VERSION, against a stale plug-in. */
	unsigned int version;
	/*
	 * Adds a rail for each usable device; having none is no error. Fails,
	 * with the error text set, if there is one that cannot be set up.
	 */
	int (*open)(struct shunt_host *host);
};

extern const struct shunt_transport shunt_transport_tcp;
/* In the plug-in "verbs". */
extern const struct shunt_transport shunt_transport_verbs;

#endif
