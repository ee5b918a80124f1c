/* SPDX-License-Identifier: MIT */
/* A rail under a small stand-in for the core. A side that a test does not step is paused. */
#ifndef TESTS_VERBS_SIDE_H
#define TESTS_VERBS_SIDE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "transport/rail.h"

#define NO_VERDICT (-1)

struct side {
	struct shunt_host host;
	struct shunt_settings settings;
	struct shunt_stats stats;
	struct shunt_rail *rail;
	/* The one device to admit, or NULL for all. */
	const char *device;
	uint8_t key;
	int epoll;
	/* Added to the clock. */
	uint64_t skew;

	struct shunt_path *path;
	/* Takes every offer and closes nothing. */
	bool promiscuous;
	unsigned int offers;
	unsigned int readies;
	int verdict;
	char why[128];
	/* Packets are numbered, and their bytes follow from the number. */
	uint32_t sent;
	uint32_t received;
	unsigned int transferred;
	struct shunt_transfer *last_transferred;
	/* Lines of "DEVICE used: why" and "DEVICE unused: why". */
	char notes[2048];
};

/* Returns the transport's result. */
int side_open(struct side *side, int rank, const char *device, const char *settings);
void side_close(struct side *side);
void side_connect(struct side *side, const struct side *to, uint32_t epoch);
void side_hang_up(struct side *side);
/* Whether the rail took the next packet. */
bool side_send(struct side *side, size_t len, unsigned int flags);
/* Runs the watches, polls and ticks, once. NULL does nothing. */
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
