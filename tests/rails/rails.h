/* SPDX-License-Identifier: MIT */
/*
 * What the cases about many rails share. They run under tests/net/hosts with
 * round-robin placement, or under tests/vm/pair, so rank N is the first on host N.
 */
#ifndef TESTS_RAILS_H
#define TESTS_RAILS_H

#include <stdio.h>

#include "../conformance/harness.h"

#define RAILS 4
#define ALL_RAILS ((1U << RAILS) - 1)

/* Links (links.c) */

int test_hosts(void);
/* Also before the job is open. */
int test_own_host(void);
/* Starts shell commands, among which `link` is tests/net/link. */
printf_like(1, 2) FILE *test_shell_start(const char *format, ...);
bool test_shell_ended(FILE *shell);
/* Waits for their success, and returns the number that they printed, or 0. */
uint64_t test_shell_finish(FILE *shell);
#define test_shell(...) test_shell_finish(test_shell_start(__VA_ARGS__))

/* Counters (links.c) */

/* Of one rail, summed over all ranks. A host that lacks the device adds nothing. */
struct tally {
	/* Sent and received. */
	uint64_t bytes;
	uint64_t packets_lost;
	uint64_t failures;
	uint64_t recoveries;
};

bool test_over_rdma(struct job *job);
/* Every rank calls it. */
void test_tally(struct job *job, struct tally tallies[RAILS]);

/* Traffic (flood.c) */

struct flood *test_flood_open(struct job *job, enum memory_kind kind);
/* Has operations of every kind under way at once, round a ring of all ranks, and checks them. */
void test_flood(struct flood *flood);
/* Floods until those rails, and no others, carry long data. */
void test_flood_until(struct flood *flood, unsigned int rails);
/* Floods for a few rounds, and returns the set of rails that carried long data. */
unsigned int test_flood_rails(struct flood *flood);
void test_flood_close(struct flood *flood);

/* More than a rail's probes and acknowledgements add up to. */
#define REAL_TRAFFIC (64 * KIB)

#endif
