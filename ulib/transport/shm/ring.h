/* SPDX-License-Identifier: MIT */
/*
 * A one-way queue of packets between two processes, in the writer's heap. Each
 * packet takes one cache line, which holds its header and a short payload;
 * longer payloads follow each other in a second ring. A slot is full when its
 * `sequence` is the packet's number, so the reader never writes to a slot.
 * It is inline because the core's shortest paths use it directly.
 */
#ifndef SHUNT_TRANSPORT_SHM_RING_H
#define SHUNT_TRANSPORT_SHM_RING_H

#include <stdalign.h>

#include "base/copier.h"
#include "transport/rail.h"

#define SHUNT_RING_SLOTS 256U
#define SHUNT_RING_DATA_MIN (64 * KIB)
/* Looks at a ring that take a few microseconds. */
#define SHUNT_RING_SPINS 256

struct shunt_slot {
	struct shunt_header header;
	char payload[SHUNT_COPY_SHORT_MAX];
};

enum shunt_sleep {
	SHUNT_AWAKE,
	SHUNT_ASLEEP,
	/* Also waits for room in the ring that runs the other way. */
	SHUNT_ASLEEP_FOR_ROOM,
};

struct shunt_ring_memory {
	/* The reader's. The writer looks only when the ring seems full. */
	alignas(2 * CACHE_LINE) _Atomic uint32_t slots_read;
	_Atomic uint32_t bytes_read;
	/* Set by the reader, and cleared by whoever wakes it. */
	alignas(2 * CACHE_LINE) _Atomic uint32_t sleep;
	/* The writer's count of the notifications that it has stored in the reader's heap. */
	_Atomic uint32_t signals;
	alignas(2 * CACHE_LINE) struct shunt_slot slots[SHUNT_RING_SLOTS];
	/* The payloads' ring of `data_size` bytes, then a shuttle (see shm.h). */
	char data[];
};

/* One end's private state. Counts wrap, and `data_size` is a power of two. */
struct shunt_ring {
	struct shunt_ring_memory *memory;
	uint32_t slots;
	uint32_t bytes;
	uint32_t data_size;
	/* The writer's last sight of the reader's counts. */
	uint32_t slots_read;
	uint32_t bytes_read;
	bool full;
	struct shunt_copier copier;
};

static always_inline size_t shunt_ring_packet_max(const struct shunt_ring *ring)
{
	return ring->data_size / 2;
}

static inline size_t shunt_ring_size(size_t data_size)
{
	return sizeof(struct shunt_ring_memory) + data_size + data_size / 2;
}

/* Where a long payload starts, as a count of bytes: it never wraps round the end. */
static always_inline uint32_t shunt_ring_start(const struct shunt_ring *ring, uint32_t len)
{
	uint32_t left = ring->data_size - (ring->bytes & (ring->data_size - 1));

	return len <= left ? ring->bytes : ring->bytes + left;
}

static always_inline uint32_t shunt_ring_end(uint32_t start, uint32_t len)
{
	return start + ((len + CACHE_LINE - 1) & -(uint32_t)CACHE_LINE);
}

static always_inline bool shunt_ring_has_slots(struct shunt_ring *ring, uint32_t count)
{
	if (likely(ring->slots - ring->slots_read + count <= SHUNT_RING_SLOTS))
		return true;
	/* Pairs with the release in shunt_ring_consume(), as does the next acquire. */
	ring->slots_read = atomic_load_explicit(&ring->memory->slots_read, memory_order_acquire);
	return ring->slots - ring->slots_read + count <= SHUNT_RING_SLOTS;
}

static always_inline bool shunt_ring_has_bytes(struct shunt_ring *ring, uint32_t end)
{
	if (likely(end - ring->bytes_read <= ring->data_size))
		return true;
	ring->bytes_read = atomic_load_explicit(&ring->memory->bytes_read, memory_order_acquire);
	return end - ring->bytes_read <= ring->data_size;
}

/* Fills the next slot, whose payload is in place. `ack` says where, if in a shuttle. */
static always_inline void shunt_ring_publish(struct shunt_ring *ring, struct shunt_header header)
{
	struct shunt_slot *slot = &ring->memory->slots[ring->slots % SHUNT_RING_SLOTS];
	uint32_t number = ring->slots + 1;

	slot->header.ack = header.ack;
	slot->header.len = header.len;
	slot->header.type = header.type;
	slot->header.flags = header.flags;
	slot->header.id = header.id;
	slot->header.rank = header.rank;
	slot->header.tag = header.tag;
	/* Pairs with the acquires in shunt_ring_peek() and shunt_ring_await(). */
	__atomic_store_n(&slot->header.sequence, number, __ATOMIC_RELEASE);
	ring->slots = number;
}

/* False if there is no room. */
static always_inline bool shunt_ring_write(struct shunt_ring *ring, struct shunt_header header,
					   const void *payload)
{
	struct shunt_slot *slot = &ring->memory->slots[ring->slots % SHUNT_RING_SLOTS];

	if (unlikely(!shunt_ring_has_slots(ring, 1)))
		return false;
	if (likely(header.len <= sizeof(slot->payload))) {
		shunt_copy_short(slot->payload, payload, header.len);
	} else {
		uint32_t start = shunt_ring_start(ring, header.len);

		if (!shunt_ring_has_bytes(ring, shunt_ring_end(start, header.len)))
			return false;
		shunt_copy_across(&ring->copier,
				  ring->memory->data + (start & (ring->data_size - 1)), payload,
				  header.len);
		ring->bytes = shunt_ring_end(start, header.len);
	}
	header.ack = 0;
	shunt_ring_publish(ring, header);
	return true;
}

/* `len` has been checked against shunt_ring_packet_max(). */
static always_inline const void *shunt_ring_payload(const struct shunt_ring *ring,
						    const struct shunt_slot *slot, uint32_t len)
{
	if (likely(len <= sizeof(slot->payload)))
		return slot->payload;
	return ring->memory->data + (shunt_ring_start(ring, len) & (ring->data_size - 1));
}

/* The next packet, or NULL. The writer could still change it: read each field once. */
static always_inline const struct shunt_slot *shunt_ring_peek(const struct shunt_ring *ring)
{
	const struct shunt_slot *slot = &ring->memory->slots[ring->slots % SHUNT_RING_SLOTS];

	return __atomic_load_n(&slot->header.sequence, __ATOMIC_ACQUIRE) == ring->slots + 1 ? slot
											    : NULL;
}

/*
 * The same, after up to `spins` more looks. If a payload of about `len` bytes is
 * a line or two, those are fetched along with the slot, rather than after it.
 */
static always_inline const struct shunt_slot *shunt_ring_await(const struct shunt_ring *ring,
							       unsigned int spins, size_t len)
{
	const struct shunt_slot *slot = &ring->memory->slots[ring->slots % SHUNT_RING_SLOTS];
	uint32_t number = ring->slots + 1;

	while (__atomic_load_n(&slot->header.sequence, __ATOMIC_ACQUIRE) != number) {
		if (unlikely(!spins--))
			return NULL;
		/* Without the pause, leaving the loop costs 20 ns. */
		cpu_relax();
		if (len > SHUNT_COPY_SHORT_MAX && len <= 2 * CACHE_LINE) {
			const char *data = shunt_ring_payload(ring, slot, (uint32_t)len);

			__builtin_prefetch(data);
			__builtin_prefetch(data + len - 1);
		}
	}
	return slot;
}

static always_inline void shunt_ring_consume(struct shunt_ring *ring, uint32_t len)
{
	if (len > SHUNT_COPY_SHORT_MAX) {
		ring->bytes = shunt_ring_end(shunt_ring_start(ring, len), len);
		atomic_store_explicit(&ring->memory->bytes_read, ring->bytes, memory_order_release);
	}
	atomic_store_explicit(&ring->memory->slots_read, ++ring->slots, memory_order_release);
}

#endif
