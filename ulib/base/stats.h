/* SPDX-License-Identifier: MIT */
/* The counters of a context. They change under its lock. */
#ifndef SHUNT_BASE_STATS_H
#define SHUNT_BASE_STATS_H

#include <stdint.h>

#define SHUNT_STAT_LIST(X)                                                                \
	X(messages_sent, "tagged messages sent, those of collectives included")           \
	X(bytes_sent, "bytes in those messages")                                          \
	X(rendezvous, "messages whose data waited for the receive")                       \
	X(unexpected_bytes, "bytes now held for messages that have no receive yet")       \
	X(unexpected_peak, "the most that unexpected_bytes has been")                     \
	X(bytes_copied, "payload bytes that went out through a ring, buffer or socket")   \
	X(bytes_direct, "payload bytes moved straight between users' buffers")            \
	X(bytes_rearranged, "bytes that collectives' schedules copied within this rank")  \
	X(work_requests, "send-side work requests posted to a NIC")                       \
	X(doorbells, "calls that handed outgoing work to a NIC or a socket")              \
	X(peers, "peers in use")                                                          \
	X(paths_opened, "network connections made, replacements included")                \
	X(packets_replayed, "packets and transfers repeated on a replacement connection") \
	X(registrations, "memory registrations made with a NIC")                          \
	X(registration_hits, "transfers that found their memory registered")              \
	X(registrations_spoiled, "registrations dropped because their pages changed")     \
	X(registrations_evicted, "registrations dropped to make room")                    \
	X(registrations_refused,                                                          \
	  "registrations that met a limit, or memory that cannot be pinned")              \
	X(pinned_bytes, "bytes of users' memory now registered with a NIC")               \
	X(sleeps, "times that a waiting call went to sleep")                              \
	X(helper_passes, "times that the helper thread took over progress")

struct shunt_stats {
#define X(name, meaning) uint64_t name;
	SHUNT_STAT_LIST(X)
#undef X
};

#define SHUNT_RAIL_STAT_LIST(X)                                                   \
	X(bytes_sent, "payload bytes sent in packets or written by RDMA")         \
	X(bytes_received, "payload bytes received in packets or read by RDMA")    \
	X(packets_sent, "packets and transfers started")                          \
	X(packets_lost, "those of them that a broken connection did not deliver") \
	X(failures, "times that a peer's traffic had to leave the rail")          \
	X(recoveries, "times that it came back")

/* Of one network rail. */
struct shunt_rail_stats {
#define X(name, meaning) uint64_t name;
	SHUNT_RAIL_STAT_LIST(X)
#undef X
};

#endif
