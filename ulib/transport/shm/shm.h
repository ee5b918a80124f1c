/* SPDX-License-Identifier: MIT */
/*
 * The shared-memory rail: a ring each way between two ranks of one host. Its
 * paths lose nothing and are never replaced. A Unix socket in the abstract
 * namespace passes the heaps, wakes sleepers, and closes when a peer dies.
 */
#ifndef SHUNT_TRANSPORT_SHM_SHM_H
#define SHUNT_TRANSPORT_SHM_SHM_H

#include "transport/shm/heap.h"
#include "transport/shm/ring.h"

struct shunt_link {
	struct shunt_path path;
	/* `out` works from the start. Until the peer's greeting, `in` stays empty. */
	struct shunt_ring out;
	struct shunt_ring in;
	struct shunt_view view;
	/*
	 * Each ring comes with a shuttle: a buffer for one message of several
	 * packets, which then belongs to the reader. An answer so travels in
	 * cache lines that its writer has just read. These are the shuttles
	 * that we hold, the latest last, each named by the ring that it is in.
	 */
	const struct shunt_ring *shuttles[2];
	unsigned int shuttle_count;
	/* The rest is the rail's own. */
	struct list entry;
	struct shunt_socket *socket;
	uint64_t address;
	bool greeted;
	bool closed;
	const char *failure;
};

struct shunt_shm {
	struct shunt_rail rail;
	struct shunt_host *host;
	struct shunt_heap heap;
	struct shunt_watch listener;
	struct list links;
	struct list sockets;
	struct list closed_links;
	uint32_t data_size;
	bool warned;
};

/*
 * Always gives a rail, for its heap and for a rank's path to itself; it reaches
 * others only if `listen` is set.
 */
int shunt_shm_open(struct shunt_host *host, bool listen, struct shunt_shm **result);
/* Undoes `arm`, so that peers stop paying for wake-ups. */
void shunt_shm_disarm(struct shunt_shm *shm);
void shunt_link_wake(struct shunt_link *link);

/*
 * Whether a store that the peer may be waiting for needs a wake-up. No fence
 * orders that store and this load, so a wake-up can be missed; sleepers
 * therefore look again after a millisecond, and then at growing intervals.
 */
static always_inline bool shunt_link_asleep(const struct shunt_link *link)
{
	return unlikely(atomic_load_explicit(&link->out.memory->sleep, memory_order_relaxed));
}

/* Whether the peer needs a wake-up once we have taken packets from its ring. */
static always_inline bool shunt_link_wants_room(const struct shunt_link *link)
{
	return unlikely(atomic_load_explicit(&link->out.memory->sleep, memory_order_relaxed) ==
			SHUNT_ASLEEP_FOR_ROOM);
}

/* After any store that the peer may be waiting for. */
static always_inline void shunt_link_notify(struct shunt_link *link)
{
	atomic_signal_fence(memory_order_seq_cst);
	if (shunt_link_asleep(link))
		shunt_link_wake(link);
}

/* The same after a notification, which no packet announces. */
static always_inline void shunt_link_signal(struct shunt_link *link)
{
	_Atomic uint32_t *signals = &link->out.memory->signals;

	/* Pairs with the acquire in shunt_shm_signals(). */
	atomic_store_explicit(signals, atomic_load_explicit(signals, memory_order_relaxed) + 1,
			      memory_order_release);
	shunt_link_notify(link);
}

/* Changes whenever a peer has called shunt_link_signal(). */
uint32_t shunt_shm_signals(struct shunt_shm *shm);

/* Whether a message of `len` bytes in that many packets can leave now, in a shuttle. */
bool shunt_link_can_shuttle(struct shunt_link *link, size_t len, size_t packets);
/* Then sends the packet of it that starts at `offset`; the last gives the shuttle away. */
void shunt_link_shuttle(struct shunt_link *link, struct shunt_header header, const void *payload,
			size_t offset, bool last);
/* Delivers up to `most` of the packets that wait in the link's ring, and returns how many. */
unsigned int shunt_link_read(struct shunt_link *link, size_t most);

/* Between shm.c and greeting.c. */
struct shunt_link *shunt_link_get(struct shunt_shm *shm, int rank, bool *created);
void shunt_link_fail(struct shunt_link *link, const char *why);
int shunt_greeting_listen(struct shunt_shm *shm, uint64_t *address);
int shunt_greeting_send(struct shunt_link *link);
/* Closes the sockets of one link, or with NULL all of them and the listener. */
void shunt_greeting_close(struct shunt_shm *shm, const struct shunt_link *link);
/* Takes the greetings that wait on new sockets. */
void shunt_greeting_collect(struct shunt_shm *shm);

static inline struct shunt_shm *shunt_link_rail(const struct shunt_link *link)
{
	return container_of(link->path.rail, struct shunt_shm, rail);
}

#endif
