/* SPDX-License-Identifier: MIT */
/* A rail under a small stand-in for the core. A side that a test does not step is paused. */
#ifndef TESTS_RAIL_SIDE_H
#define TESTS_RAIL_SIDE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "transport/rail.h"

#define NO_VERDICT (-1)

enum upcall {
	NO_UPCALL,
	IN_OFFER,
	IN_READY,
	IN_PLACE,
	IN_DELIVER
};

/* Defined by each test program. */
extern const struct shunt_transport *const side_transport;

struct side {
	struct shunt_host host;
	struct shunt_settings settings;
	struct shunt_stats stats;
	struct shunt_rail *rails[SHUNT_PORTS_MAX];
	size_t rail_count;
	/* The one that it connects from and is called at: the first, until side_choose(). */
	struct shunt_rail *rail;
	/* The one device to admit, or NULL to go by the settings. */
	const char *device;
	int epoll;
	/* If above 0: the network namespace that the side enters before it acts. */
	int network;
	uint64_t tick_at;
	/* Added to the clock, which stands still if frozen. */
	uint64_t skew;
	bool frozen;
	uint8_t key;

	/* Takes every offer and closes nothing. */
	bool promiscuous;
	/* Closes its path inside that upcall. */
	enum upcall closes;
	struct shunt_path *path;
	/* What `place` returns, and how many payloads have arrived there. */
	void *place;
	unsigned int placed;
	unsigned int offers;
	unsigned int readies;
	/* Calls of link_changed, each of which has set its rail's `down`. */
	unsigned int link_changes;
	/* How often a rail has called run_watches. */
	unsigned int watch_runs;
	int verdict;
	char why[256];
	/* Packets are numbered, and their bytes follow from the number. */
	uint32_t sent;
	uint32_t received;
	unsigned int transferred;
	struct shunt_transfer *last_transferred;
	/* Lines of "DEVICE used: why" and "DEVICE unused: why". */
	char notes[4096];
};

/* Returns the transport's result. */
int side_open(struct side *side, int rank, const char *device, const char *settings);
/* The same in a named network namespace, which makes it a host of its own. */
int side_open_in(struct side *side, const char *network, int rank, const char *settings);
void side_enter(const struct side *side);
/* Makes the rail on that device the side's `rail`, and returns it. */
struct shunt_rail *side_choose(struct side *side, const char *device);
void side_close(struct side *side);
void side_connect(struct side *side, const struct side *to, uint32_t epoch);
void side_hang_up(struct side *side);
const void *side_payload(uint32_t sequence);
/* Whether the rail took the next packet. */
bool side_send(struct side *side, size_t len, unsigned int flags);
/* Runs a watch, polls, and ticks if that is due. NULL does nothing. */
void side_step(struct side *side);
uint64_t real_now(void);

#define STEP_UNTIL(condition, one, other)                           \
	for (uint64_t end = real_now() + 30 * SECOND; !(condition); \
	     side_step(one), side_step(other))                      \
	assert_true(real_now() < end)

#define STEP_FOR(time, one, other)                                  \
	for (uint64_t end = real_now() + (time); real_now() < end;) \
	side_step(one), side_step(other)

#endif
