/* SPDX-License-Identifier: MIT */
/* The ways to join a job, among which boot.c chooses. */
#ifndef SHUNT_BOOT_LAUNCHER_H
#define SHUNT_BOOT_LAUNCHER_H

#include <unistd.h>

#include "boot/boot.h"

/*
 * A process can join its launcher only once, so its contexts share the link, which
 * lasts until exit. The Nth card that one rank publishes goes with every other's Nth.
 */
struct shunt_launcher_use {
	unsigned int open;
	unsigned int published;
	/* A context was closed before it published, so other ranks may be waiting for it. */
	bool abandoned;
};

/* Whether to sign off at exit. A launcher takes silence for a failure. */
static inline bool shunt_launcher_done(const struct shunt_launcher_use *use)
{
	return !use->open && !use->abandoned;
}

/* Whether the link is this process's. A forked child may find its locks held for ever. */
static inline bool shunt_launcher_claim(_Atomic pid_t *owner)
{
	pid_t first = 0;

	return atomic_compare_exchange_strong(owner, &first, getpid()) || first == getpid();
}

#define SHUNT_FORKED_TEXT \
	"a forked child cannot join its parent's job; give it an allgather of its own"

int shunt_allgather_open(const struct shunt_config *config, struct shunt_boot **boot);
int shunt_alone_open(struct shunt_boot **boot);
int shunt_pmi_open(struct shunt_boot **boot);

struct shunt_launcher_plugin {
	/* SHUNT_VERSION, against a stale plug-in. */
	const char *version;
	int (*open)(void (*set_error)(const char *format, ...), struct shunt_boot **boot);
};

/* In the plug-in "pmix". */
extern const struct shunt_launcher_plugin shunt_launcher_pmix;

#endif
