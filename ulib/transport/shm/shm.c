// SPDX-License-Identifier: MIT
/* The shared-memory rail's links, and the packets on them. */
#include "transport/shm/shm.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"

/* In a slot's `ack`, with the payload's offset in the shuttle. */
#define IN_WRITERS_SHUTTLE (1U << 31)
#define IN_READERS_SHUTTLE (1U << 30)
#define LAST_IN_SHUTTLE (1U << 29)

struct address {
	uint64_t host;
	uint64_t socket;
};

/* Stands in for the ring of a peer that has not greeted us yet. Never written. */
static struct shunt_ring_memory no_ring;

static struct shunt_shm *to_shm(struct shunt_rail *rail)
{
	return container_of(rail, struct shunt_shm, rail);
}

static struct shunt_link *to_link(struct shunt_path *path)
{
	return container_of(path, struct shunt_link, path);
}

struct shunt_link *shunt_link_get(struct shunt_shm *shm, int rank, bool *created)
{
	struct shunt_link *link;
	void *memory;

	*created = false;
	list_for_each(known, &shm->links, struct shunt_link, entry)
		if (known->path.rank == rank)
			return known;
	if (shunt_heap_zalloc(&shm->heap, shunt_ring_size(shm->data_size), &memory))
		return NULL;
	link = calloc(1, sizeof(*link));
	if (!link) {
		shunt_set_error("out of memory");
		return NULL;
	}
	link->path = (struct shunt_path){ .rail = &shm->rail, .rank = rank, .epoch = 1 };
	link->out = (struct shunt_ring){ .memory = memory, .data_size = shm->data_size };
	link->in.memory = &no_ring;
	link->view.fd = -1;
	link->shuttles[link->shuttle_count++] = &link->out;
	list_append(&shm->links, &link->entry);
	*created = true;
	return link;
}

void shunt_link_fail(struct shunt_link *link, const char *why)
{
	struct shunt_host *host = shunt_link_rail(link)->host;

	link->failure = why;
	host->ops->tick_by(host, 0);
}

static int shm_reaches(struct shunt_rail *rail, const void *address, size_t len)
{
	return len == sizeof(struct address) && !memcmp(rail->address, address, sizeof(uint64_t))
		       ? SHUNT_REACH_LOCAL
		       : SHUNT_REACH_NONE;
}

/*
 * The link stays allocated, and its ring and view mapped, until the rail goes:
 * the peer may still be reading, and windows and teams point into the view.
 */
static void shm_close(struct shunt_path *path)
{
	to_link(path)->closed = true;
	shunt_greeting_close(to_shm(path->rail), to_link(path));
	shunt_link_fail(to_link(path), "closed");
}

static int shm_connect(struct shunt_rail *rail, int rank, uint32_t epoch, const void *address,
		       size_t len, struct shunt_path **path)
{
	struct shunt_shm *shm = to_shm(rail);
	bool created;
	struct shunt_link *link = shunt_link_get(shm, rank, &created);
	int ret;

	if (!link)
		return -ENOMEM;
	*path = &link->path;
	if (rank == shm->host->rank) {
		link->in = link->out;
		link->greeted = true;
		return 0;
	}
	memcpy(&link->address, (const char *)address + offsetof(struct address, socket),
	       sizeof(link->address));
	ret = shunt_greeting_send(link);
	if (ret)
		shm_close(*path);
	return ret;
}

static int shm_send(struct shunt_path *path, const struct shunt_header *header, const void *payload,
		    unsigned int flags)
{
	struct shunt_link *link = to_link(path);

	link->out.full = !shunt_ring_write(&link->out, *header, payload);
	shunt_link_notify(link);
	return link->out.full ? -EAGAIN : 0;
}

bool shunt_link_can_shuttle(struct shunt_link *link, size_t len, size_t packets)
{
	return link->shuttle_count &&
	       len <= shunt_ring_packet_max(link->shuttles[link->shuttle_count - 1]) &&
	       shunt_ring_has_slots(&link->out, (uint32_t)packets);
}

void shunt_link_shuttle(struct shunt_link *link, struct shunt_header header, const void *payload,
			size_t offset, bool last)
{
	const struct shunt_ring *home = link->shuttles[link->shuttle_count - 1];

	memcpy(home->memory->data + home->data_size + offset, payload, header.len);
	header.ack = (home == &link->out ? IN_WRITERS_SHUTTLE : IN_READERS_SHUTTLE) |
		     (last ? LAST_IN_SHUTTLE : 0) | (uint32_t)offset;
	shunt_ring_publish(&link->out, header);
	link->shuttle_count -= last;
	shunt_link_notify(link);
}

/* False if the header is corrupt. */
static bool deliver(struct shunt_link *link, const struct shunt_slot *slot,
		    const struct shunt_header *header)
{
	const struct shunt_ring *home = header->ack & IN_READERS_SHUTTLE ? &link->out : &link->in;
	size_t offset = header->ack & (LAST_IN_SHUTTLE - 1);

	if (offset + header->len > shunt_ring_packet_max(home) ||
	    (header->ack && link->shuttle_count == ARRAY_SIZE(link->shuttles)))
		return false;
	shunt_link_rail(link)->host->ops->deliver(
		&link->path, header,
		header->ack ? home->memory->data + home->data_size + offset
			    : shunt_ring_payload(home, slot, header->len));
	shunt_ring_consume(&link->in, header->ack ? 0 : header->len);
	if (header->ack & LAST_IN_SHUTTLE)
		link->shuttles[link->shuttle_count++] = home;
	return true;
}

unsigned int shunt_link_read(struct shunt_link *link, size_t most)
{
	const struct shunt_slot *slot;
	unsigned int count = 0;

	while (count < most && !link->closed && (slot = shunt_ring_peek(&link->in))) {
		struct shunt_header header = slot->header;

		atomic_signal_fence(memory_order_seq_cst);
		if (!deliver(link, slot, &header)) {
			shunt_link_fail(link, "its ring is corrupt");
			break;
		}
		count++;
	}
	if (count && shunt_link_wants_room(link))
		shunt_link_wake(link);
	return count;
}

/* At most a ring's worth from each, so that a fast writer cannot hold the reader here. */
static int shm_progress(struct shunt_rail *rail)
{
	struct shunt_shm *shm = to_shm(rail);
	int count = 0;

	list_for_each(link, &shm->links, struct shunt_link, entry)
		if (shunt_ring_peek(&link->in))
			count += (int)shunt_link_read(link, SHUNT_RING_SLOTS);
	return count;
}

static uint64_t shm_tick(struct shunt_rail *rail, uint64_t now)
{
	struct shunt_shm *shm = to_shm(rail);
	bool collect = !shm->listener.events;

	/* A peer may have greeted us, written and ended before we noticed any of it. */
	list_for_each(link, &shm->links, struct shunt_link, entry)
		collect |= link->failure && link->view.fd < 0;
	if (collect)
		shunt_greeting_collect(shm);
	list_for_each(link, &shm->links, struct shunt_link, entry) {
		if (!link->failure) {
			if (!link->greeted && shunt_greeting_send(link))
				shm->host->ops->tick_by(shm->host, now + 100 * MILLISECOND);
			continue;
		}
		shunt_link_read(link, SHUNT_RING_SLOTS);
		if (!link->closed)
			shm->host->ops->broken(&link->path, SHUNT_BREAK_DEAD, link->failure);
		list_remove(&link->entry);
		list_append(&shm->closed_links, &link->entry);
	}
	return UINT64_MAX;
}

static void set_sleep(struct shunt_shm *shm, bool asleep)
{
	list_for_each(link, &shm->links, struct shunt_link, entry) {
		enum shunt_sleep sleep = link->out.full ? SHUNT_ASLEEP_FOR_ROOM : SHUNT_ASLEEP;

		if (link->view.fd >= 0)
			atomic_store(&link->in.memory->sleep, asleep ? sleep : SHUNT_AWAKE);
	}
}

static void shm_arm(struct shunt_rail *rail)
{
	set_sleep(to_shm(rail), true);
}

void shunt_shm_disarm(struct shunt_shm *shm)
{
	set_sleep(shm, false);
}

uint32_t shunt_shm_signals(struct shunt_shm *shm)
{
	uint32_t sum = 0;

	list_for_each(link, &shm->links, struct shunt_link, entry)
		sum += atomic_load_explicit(&link->in.memory->signals, memory_order_acquire);
	return sum;
}

static void free_links(struct list *links)
{
	list_for_each(link, links, struct shunt_link, entry) {
		shunt_view_close(&link->view);
		free(link);
	}
}

static void shm_destroy(struct shunt_rail *rail)
{
	struct shunt_shm *shm = to_shm(rail);

	shunt_greeting_close(shm, NULL);
	free_links(&shm->links);
	free_links(&shm->closed_links);
	shunt_heap_close(&shm->heap);
	free(shm);
}

static const struct shunt_rail_ops shm_ops = {
	.reaches = shm_reaches,
	.connect = shm_connect,
	.close = shm_close,
	.send = shm_send,
	.progress = shm_progress,
	.tick = shm_tick,
	.arm = shm_arm,
	.destroy = shm_destroy,
};

/* Rings shrink as a host's ranks multiply, since every pair may have two. */
static uint32_t choose_data_size(int ranks)
{
	long neighbours = MIN(ranks, MAX(sysconf(_SC_NPROCESSORS_ONLN), 16));
	size_t size = 512 * KIB;

	while (size > SHUNT_RING_DATA_MIN && size * (size_t)neighbours > 4 * MIB)
		size /= 2;
	return (uint32_t)size;
}

int shunt_shm_open(struct shunt_host *host, bool listen, struct shunt_shm **result)
{
	struct shunt_shm *shm = calloc(1, sizeof(*shm));
	struct address address = { .host = host->id };
	int ret;

	if (!shm)
		return shunt_fail_memory();
	shm->host = host;
	shm->listener.fd = -1;
	shm->data_size = choose_data_size(host->size);
	shm->rail = (struct shunt_rail){
		.ops = &shm_ops,
		.device = "memory",
		.packet_max = MIN(shm->data_size / 4, 64 * KIB),
		.eager_max = shm->data_size / 2,
		.latency_ns = 100,
		.bytes_per_us = 20000,
	};
	list_init(&shm->links);
	list_init(&shm->sockets);
	list_init(&shm->closed_links);
	ret = shunt_heap_open(&shm->heap);
	if (!ret && listen) {
		ret = shunt_greeting_listen(shm, &address.socket);
		memcpy(shm->rail.address, &address, sizeof(address));
		shm->rail.address_len = sizeof(address);
	}
	if (ret) {
		shm_destroy(&shm->rail);
		return ret;
	}
	*result = shm;
	return 0;
}
