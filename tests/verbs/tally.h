/* SPDX-License-Identifier: MIT */
/*
 * Jobs in which each rank has two soft-RoCE devices to itself, so that all their
 * traffic crosses the guest's interfaces, and what it adds to the counters.
 */
#ifndef TESTS_VERBS_TALLY_H
#define TESTS_VERBS_TALLY_H

#include "tests/conformance/harness.h"

#define RAILS 2

/* Summed over the job's ranks. */
struct tally {
	uint64_t copied;
	uint64_t direct;
	uint64_t rearranged;
	/* For each rank's first device and its second: by Shunt's count, and by the kernel's. */
	uint64_t counted[RAILS];
	uint64_t sent[RAILS];
	uint64_t received[RAILS];
};

struct flow {
	uint64_t sent;
	uint64_t received;
};

/* The bytes of ethINDEX in a process's namespace: "1" for the guest's, "self" for a host's. */
struct flow interface_flow(const char *process, int index);
/* Runs `body` on a context with this rank's devices and `others`, and with these settings. */
void with_own_devices(struct job *job, const char *others, const char *settings,
		      void (*body)(struct job *job));
/* Both are collective. */
void tally_start(struct job *job, struct tally *tally);
void tally_stop(struct job *job, struct tally *tally);
/* At least `len` bytes went by RDMA and none was copied, and every rail had a good share. */
void check_striped(struct job *job, const struct tally *tally, uint64_t len);

#endif
