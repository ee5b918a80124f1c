/* SPDX-License-Identifier: MIT */
/* Windows: memory that a team's members read and write in each other. */
#ifndef SHUNT_CORE_WINDOW_H
#define SHUNT_CORE_WINDOW_H

#include "core/message.h"

#define SHUNT_NOTIFICATIONS_MAX (1U << 24)

/* What a member tells the others of its part. */
struct shunt_exposure {
	uint64_t len;
	uint64_t address;
	/* In its heap: the memory, or 0 if it is elsewhere; and the notifications. */
	uint64_t heap_offset;
	uint64_t notifications_offset;
	uint32_t notifications;
	uint32_t id;
	struct shunt_keys keys;
	/* Not 0 if it could not make its part, so that all fail together. */
	int32_t error;
	uint32_t reserved;
};

/* A member's part, as seen from here. */
struct shunt_target {
	/* Both set where this rank can load and store there itself. */
	char *memory;
	_Atomic uint64_t *notifications;
	bool touched;
};

struct shunt_window {
	struct shunt_team *team;
	uint32_t id;
	char *memory;
	size_t len;
	_Atomic uint64_t *notifications;
	unsigned int notification_count;
	/* Unfinished requests: this rank's, and those that answer peers. */
	unsigned int users;
	unsigned int serving;
	struct shunt_region *region;
	struct shunt_pins pins;
	/* By rank in the team. */
	struct shunt_exposure *exposures;
	struct shunt_target *targets;
	/* The ranks that have been put to through a rail, which a flush of all must visit. */
	int *touched;
	int touched_count;
};

/* The window with that id from the wire, or NULL. */
struct shunt_window *shunt_window_find(struct shunt *ctx, uint32_t id);
/* A range of it, or NULL. */
void *shunt_window_at(struct shunt *ctx, uint32_t id, uint64_t offset, uint64_t len);
void shunt_windows_close(struct shunt *ctx);

/* Starts a flush to every touched member. If `confirm`, each answers even with nothing to flush. */
int shunt_flush_touched(struct shunt_window *window, bool confirm, struct shunt_req **result);
void shunt_window_touch(struct shunt_window *window, int rank);
/* A put's data, and all that went before it, is on its way: sends what follows. */
void shunt_put_conclude(struct shunt_req *req);
/* Asks the target for a get's data. */
void shunt_get_ask(struct shunt_req *req);
/* Runs FETCH_ADD or COMPARE_SWAP on a word, and returns its old value. */
uint64_t shunt_atomic_apply(void *word, enum shunt_packet_type type, const uint64_t *operands);

shunt_handler shunt_on_put, shunt_on_notify, shunt_on_get, shunt_on_atomic, shunt_on_flush;

#endif
