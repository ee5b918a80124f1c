// SPDX-License-Identifier: MIT
/* A stand-in for the core that checks the order and contents of all that a rail reports. */
#include "side.h"

#include <fcntl.h>
#include <sched.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/error.h"

#define PATTERN_PERIOD 251

static uint8_t pattern[MIB + PATTERN_PERIOD];

static struct side *side_of(struct shunt_host *host)
{
	return container_of(host, struct side, host);
}

static struct side *owner(struct shunt_path *path)
{
	assert_non_null(path->peer);
	return (struct side *)path->peer;
}

static void adopt(struct side *side, struct shunt_path *path)
{
	path->peer = (struct shunt_peer *)side;
	side->path = path;
	side->verdict = NO_VERDICT;
	side->readies = side->promiscuous ? side->readies : 0;
	side->sent = 0;
	side->received = 0;
}

uint64_t real_now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static int add_rail(struct shunt_host *host, struct shunt_rail *rail)
{
	struct side *side = side_of(host);

	assert_true(side->rail_count < SHUNT_PORTS_MAX);
	side->rails[side->rail_count++] = rail;
	side->rail = side->rails[0];
	return 0;
}

printf_like(4, 5) static void note_device(struct shunt_host *host, const char *device, bool used,
					  const char *format, ...)
{
	struct side *side = side_of(host);
	size_t len = strlen(side->notes);
	char why[256];
	va_list args;

	va_start(args, format);
	vsnprintf(why, sizeof(why), format, args);
	va_end(args);
	snprintf(side->notes + len, sizeof(side->notes) - len, "%s %s: %s\n", device,
		 used ? "used" : "unused", why);
}

static bool admit(struct shunt_host *host, const char *device)
{
	return side_of(host)->device ? !strcmp(device, side_of(host)->device)
				     : shunt_settings_admit(host->settings, device);
}

static uint64_t now(struct shunt_host *host)
{
	return (side_of(host)->frozen ? 0 : real_now()) + side_of(host)->skew;
}

static void tick_by(struct shunt_host *host, uint64_t when)
{
	side_of(host)->tick_at = MIN(side_of(host)->tick_at, when);
}

static void prove(struct shunt_host *host, const void *data, size_t len,
		  uint8_t proof[SHUNT_PROOF_LEN])
{
	uint8_t key[crypto_generichash_KEYBYTES_MIN] = { side_of(host)->key };

	crypto_generichash(proof, SHUNT_PROOF_LEN, data, len, key, sizeof(key));
}

static int watch(struct shunt_host *host, struct shunt_watch *entry, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = entry };
	int change = !events ? EPOLL_CTL_DEL : entry->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events != entry->events && epoll_ctl(side_of(host)->epoll, change, entry->fd, &event))
		return -errno;
	entry->events = events;
	return 0;
}

static int run_watch(struct shunt_host *host)
{
	struct epoll_event event;
	struct shunt_watch *entry;

	if (epoll_wait(side_of(host)->epoll, &event, 1, 0) != 1)
		return 0;
	entry = event.data.ptr;
	entry->ready(entry, event.events);
	return 1;
}

static int run_watches(struct shunt_host *host)
{
	side_of(host)->watch_runs++;
	return run_watch(host);
}

static void link_changed(struct shunt_host *host, struct shunt_rail *rail, bool up)
{
	assert_int_equal(rail->down, up);
	rail->down = !up;
	side_of(host)->link_changes++;
}

static void close_if(struct side *side, enum upcall upcall)
{
	if (side->closes == upcall)
		side_hang_up(side);
}

/* The later epoch wins, and then the lower rank's. */
static bool offer(struct shunt_host *host, struct shunt_path *path)
{
	struct side *side = side_of(host);

	side->offers++;
	if (side->path && !side->promiscuous) {
		if (path->epoch < side->path->epoch ||
		    (path->epoch == side->path->epoch && path->rank > host->rank))
			return false;
		side_hang_up(side);
	}
	adopt(side, path);
	close_if(side, IN_OFFER);
	return true;
}

static void ready(struct shunt_path *path)
{
	owner(path)->readies++;
	path->rail->proven = true;
	close_if(owner(path), IN_READY);
}

static void *place(struct shunt_path *path, const struct shunt_header *header)
{
	struct side *side = owner(path);

	assert_int_equal(header->sequence, side->received);
	close_if(side, IN_PLACE);
	return side->place;
}

const void *side_payload(uint32_t sequence)
{
	return pattern + sequence % PATTERN_PERIOD;
}

static void deliver(struct shunt_path *path, const struct shunt_header *header, const void *payload)
{
	struct side *side = owner(path);

	assert_ptr_equal(path, side->path);
	assert_int_equal(side->readies, 1);
	assert_int_equal((uintptr_t)header % 8, 0);
	assert_int_equal(header->sequence, side->received++);
	assert_true(!memcmp(payload, side_payload(header->sequence), header->len));
	side->placed += payload == side->place;
	close_if(side, IN_DELIVER);
}

static void transferred(struct shunt_path *path, struct shunt_transfer *transfer)
{
	struct side *side = owner(path);

	/* Tests start transfers from an array, in order. */
	assert_true(transfer > side->last_transferred);
	side->last_transferred = transfer;
	side->transferred++;
}

static void broken(struct shunt_path *path, enum shunt_break verdict, const char *why)
{
	struct side *side = owner(path);

	side->verdict = verdict;
	snprintf(side->why, sizeof(side->why), "%s", why);
	if (path == side->path)
		side->path = NULL;
	path->peer = NULL;
	path->rail->ops->close(path);
}

static const struct shunt_host_ops host_ops = {
	.add_rail = add_rail,
	.note_device = note_device,
	.admit = admit,
	.set_error = shunt_set_error,
	.now = now,
	.tick_by = tick_by,
	.prove = prove,
	.watch = watch,
	.run_watches = run_watches,
	.close_fd = shunt_fd_close,
	.keep_fd = shunt_fd_keep,
	.forget_fd = shunt_fd_forget,
	.link_changed = link_changed,
	.offer = offer,
	.ready = ready,
	.place = place,
	.deliver = deliver,
	.transferred = transferred,
	.broken = broken,
};

void side_enter(const struct side *side)
{
	if (side->network)
		assert_int_equal(setns(side->network, CLONE_NEWNET), 0);
}

static int open_rail(struct side *side, int rank, const char *settings)
{
	struct stat network = { 0 };

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i * i % 65521);
	assert_true(!side->network || !fstat(side->network, &network));
	side->host = (struct shunt_host){ .ops = &host_ops,
					  .settings = &side->settings,
					  .stats = &side->stats,
					  .rank = rank,
					  .size = 3,
					  .id = network.st_ino };
	side->epoll = epoll_create1(EPOLL_CLOEXEC);
	side->verdict = NO_VERDICT;
	assert_int_equal(shunt_settings_load(&side->settings, settings), 0);
	side_enter(side);
	return side_transport->open(&side->host);
}

int side_open(struct side *side, int rank, const char *device, const char *settings)
{
	*side = (struct side){ .device = device };
	return open_rail(side, rank, settings);
}

int side_open_in(struct side *side, const char *network, int rank, const char *settings)
{
	char path[64];

	snprintf(path, sizeof(path), "/run/netns/%s", network);
	*side = (struct side){ .network = open(path, O_RDONLY | O_CLOEXEC) };
	assert_true(side->network > 0);
	return open_rail(side, rank, settings);
}

struct shunt_rail *side_choose(struct side *side, const char *device)
{
	side->rail = NULL;
	for (size_t i = 0; i < side->rail_count; i++)
		if (!strcmp(side->rails[i]->device, device))
			side->rail = side->rails[i];
	assert_non_null(side->rail);
	return side->rail;
}

void side_close(struct side *side)
{
	while (side->rail_count) {
		struct shunt_rail *rail = side->rails[--side->rail_count];

		rail->ops->destroy(rail);
	}
	side->rail = NULL;
	close(side->epoll);
	side->epoll = -1;
	if (side->network)
		close(side->network);
	side->network = 0;
}

void side_connect(struct side *side, const struct side *to, uint32_t epoch)
{
	struct shunt_rail *rail = side->rail;
	struct shunt_path *path;

	side_enter(side);
	assert_true(rail->ops->reaches(rail, to->rail->address, to->rail->address_len) >
		    SHUNT_REACH_NONE);
	assert_int_equal(rail->ops->connect(rail, to->host.rank, epoch, to->rail->address,
					    to->rail->address_len, &path),
			 0);
	adopt(side, path);
}

void side_hang_up(struct side *side)
{
	side->path->peer = NULL;
	side->path->rail->ops->close(side->path);
	side->path = NULL;
}

bool side_send(struct side *side, size_t len, unsigned int flags)
{
	static uint8_t fleeting[MIB];
	struct shunt_header header = { .sequence = side->sent, .len = len };
	const void *payload = side_payload(side->sent);
	bool taken;

	if (!(flags & SHUNT_SEND_STABLE))
		payload = memcpy(fleeting, payload, len);
	taken = !side->path->rail->ops->send(side->path, &header, len ? payload : NULL, flags);
	if (payload == fleeting)
		memset(fleeting, 0, len);
	side->sent += taken;
	return taken;
}

static void tick(struct side *side)
{
	side->tick_at = UINT64_MAX;
	for (size_t i = 0; i < side->rail_count; i++) {
		struct shunt_rail *rail = side->rails[i];

		if (rail->ops->tick)
			tick_by(&side->host, rail->ops->tick(rail, now(&side->host)));
	}
}

void side_step(struct side *side)
{
	if (!side)
		return;
	side_enter(side);
	run_watch(&side->host);
	for (size_t i = 0; i < side->rail_count; i++)
		if (side->rails[i]->ops->progress)
			side->rails[i]->ops->progress(side->rails[i]);
	if (now(&side->host) >= side->tick_at)
		tick(side);
}
