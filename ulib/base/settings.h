/* SPDX-License-Identifier: MIT */
/* The settings of a context, read from every source through one table. */
#ifndef SHUNT_BASE_SETTINGS_H
#define SHUNT_BASE_SETTINGS_H

#include <shunt.h>

#include "base/util.h"

/* In order of preference. The numbers are on the wire. */
enum shunt_transport_id {
	SHUNT_TRANSPORT_SHM,
	SHUNT_TRANSPORT_VERBS,
	SHUNT_TRANSPORT_TCP,
	SHUNT_TRANSPORT_COUNT,
};

extern const char *const shunt_transport_names[SHUNT_TRANSPORT_COUNT];

#define SHUNT_AUTO UINT64_MAX
#define SHUNT_SETTING_TEXT_MAX 256
#define SHUNT_SETTINGS_MAX 48

struct shunt_settings {
	/* A bit for each transport id; all by default. */
	uint64_t transports;
	/* Whether the user listed them, so that none may fail to start. */
	bool transports_named;
	/* Comma-separated device names without spaces; empty by default. */
	char rails[SHUNT_SETTING_TEXT_MAX];
	char exclude[SHUNT_SETTING_TEXT_MAX];
	/* The most rails that carry one peer's traffic at once; 4. */
	uint64_t max_rails;
	/* Whether rails of different transports share a peer's traffic; off. */
	bool mix_transports;
	/* How long a peer may be without a rail, in nanoseconds; 10 s. */
	uint64_t rail_timeout;
	/* Whether each rank prints its rails' counters at the end; off. */
	bool rail_report;
	/* Makes any fallback an error; off. */
	bool strict;
	/* The longest message sent ahead of its receive; SHUNT_AUTO leaves it to the rail. */
	uint64_t eager_limit;
	/* Bytes held for unexpected messages; 64 MiB, at least 64 KiB. Ranks must agree. */
	uint64_t unexpected_limit;
	/* Unfinished requests; 1,048,576. */
	uint64_t max_requests;
	/* Bytes of users' memory registered with NICs; SHUNT_AUTO leaves it to ulimit -l. */
	uint64_t pinned_limit;
	/* How long a call polls before it sleeps, in nanoseconds; 5 ms. */
	uint64_t spin_time;
	/* Each SHUNT_AUTO by default. */
	uint64_t partition_key;
	uint64_t gid_index;
	/* Each 0 by default. */
	uint64_t service_level;
	uint64_t traffic_class;
	/* The lowest and highest port to listen on; 0 and 0 take any. */
	uint64_t port_range[2];
	/* Whether the MPI libraries print at exit which calls they took; off. */
	bool mpi_report;
	/* Where each row of the table got its value. */
	uint8_t sources[SHUNT_SETTINGS_MAX];
};

/* `text` is the caller's own settings, or NULL. */
int shunt_settings_load(struct shunt_settings *settings, const char *text);
/* The same, with other paths for the node's file and its directory of one value a file. */
int shunt_settings_load_from(struct shunt_settings *settings, const char *text, const char *file,
			     const char *directory);
/* Takes the node's present values for the live settings that the job has not set itself. */
int shunt_settings_follow(struct shunt_settings *settings);

/* A digest of the settings on which all ranks must agree. */
uint64_t shunt_settings_digest(const struct shunt_settings *settings);
/* Those settings as "name = value, ...", for the message when ranks disagree. */
void shunt_settings_agreed(const struct shunt_settings *settings, char *text, size_t room);

void shunt_settings_visit(const struct shunt_settings *settings,
			  void (*visit)(const struct shunt_fact *fact, void *arg), void *arg);

/* Whether `rails` and `exclude` admit a device. An entry "mlx5_0" covers "mlx5_0:1". */
bool shunt_settings_admit(const struct shunt_settings *settings, const char *device);

#endif
