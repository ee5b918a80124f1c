/* SPDX-License-Identifier: MIT */
/*
 * Who is in the job. Each rank publishes one card, opaque here, and can then
 * fetch any other's. Calls are serialised by the caller, but may come from any
 * thread. Failures set shunt_last_error().
 */
#ifndef SHUNT_BOOT_BOOT_H
#define SHUNT_BOOT_BOOT_H

#include <shunt.h>

#include "base/util.h"

#define SHUNT_CARD_MAX 720
#define SHUNT_RANKS_MAX (1 << 20)

struct shunt_boot {
	const struct shunt_boot_ops *ops;
	int rank;
	int size;
};

struct shunt_boot_ops {
	const char *name;
	/* Collective: returns once every rank's card can be fetched. */
	int (*publish)(struct shunt_boot *boot, const void *card, size_t len);
	/* Fills up to SHUNT_CARD_MAX bytes and returns the length; needs no help from `rank`. */
	int (*fetch)(struct shunt_boot *boot, int rank, void *card);
	/* Frees `boot`. Never waits for other ranks, some of which may be dead. */
	void (*close)(struct shunt_boot *boot);
};

/*
 * Uses the config's allgather, else the launcher's PMIx or PMI-1, else makes a job of
 * one rank. A launcher sees this rank fail if it exits with a boot open, or after
 * closing one unpublished; so open it before anything else that can fail.
 */
int shunt_boot_open(const struct shunt_config *config, struct shunt_boot **boot);

#endif
