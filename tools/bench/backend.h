/* SPDX-License-Identifier: MIT */
/* What the benchmark asks of a library, so that one source gives every library the same work. */
#ifndef SHUNT_BENCH_BACKEND_H
#define SHUNT_BENCH_BACKEND_H

#include <shunt.h>
#include <stdlib.h>

#include "command.h"

/* The operations: every enum shunt_kind, then these. */
enum {
	BENCH_LATENCY = SHUNT_EXSCAN + 1,
	BENCH_BANDWIDTH,
	BENCH_RATE,
	BENCH_PUT,
	BENCH_GET,
	BENCH_FETCH_ADD,
	BENCH_COMPARE_SWAP,
	BENCH_OPERATIONS,
};

/* Sets of operations. */
#define BENCH_BIT(operation) (1U << (operation))
#define BENCH_ALL (BENCH_BIT(BENCH_OPERATIONS) - 1)
#define BENCH_COLLECTIVES (BENCH_BIT(BENCH_LATENCY) - 1)
#define BENCH_MESSAGES (BENCH_BIT(BENCH_PUT) - BENCH_BIT(BENCH_LATENCY))
#define BENCH_ONE_SIDED (BENCH_BIT(BENCH_OPERATIONS) - BENCH_BIT(BENCH_PUT))

#define BENCH_WINDOW_MAX 1024

struct bench_job {
	int rank;
	int ranks;
	char library[128];
};

/* `count` messages of `len` bytes each, which start `stride` bytes apart. */
struct bench_stream {
	char *buf;
	size_t len;
	size_t stride;
	size_t count;
	int peer;
};

/*
 * Every hook blocks until it is done, and ends the process if it fails. Hooks
 * that only operations outside `operations` need are NULL. No length or offset
 * within a source or a destination reaches 2 GiB.
 */
struct bench_backend {
	unsigned int operations;

	void (*start)(struct bench_job *job);
	void (*stop)(void);
	/* Collective and untimed: the largest of all ranks' values. */
	int64_t (*maximum)(int64_t value);
	/* Optional, from here to prepare. */
	void (*progress)(void);
	void *(*alloc)(size_t len);
	void (*free)(void *buf);
	/* Untimed, before the first of a run of identical collectives. */
	void (*prepare)(const struct shunt_collective *call);

	/* Reductions are sums of doubles. */
	void (*collective)(const struct shunt_collective *call);

	void (*send)(const void *buf, size_t len, int peer);
	void (*recv)(void *buf, size_t len, int peer);
	/* These start every message, then wait for all. */
	void (*send_stream)(const struct bench_stream *stream);
	void (*recv_stream)(const struct bench_stream *stream);

	/* Both are collective, and one window is open at a time. */
	void (*window_open)(void *buf, size_t len);
	void (*window_close)(void);
	/* Includes the flush. */
	void (*put)(const void *src, size_t len, int peer, size_t offset);
	void (*get)(void *dst, size_t len, int peer, size_t offset);
	void (*fetch_add)(uint64_t add, int peer, size_t offset, uint64_t *old);
	void (*compare_swap)(uint64_t expected, uint64_t desired, int peer, size_t offset,
			     uint64_t *old);
};

extern const struct bench_backend shunt_bench_native;

/* The whole command. Returns 0, or SHUNT_EXIT_USAGE. */
int shunt_bench_run(const struct bench_backend *backend, int argc, char **argv);

/* Skips libraries' exit handlers, which may wait for other ranks. The launcher ends those. */
#define bench_die(...) (shunt_say(__VA_ARGS__), _Exit(EXIT_FAILURE))

/* calloc() that dies. */
void *shunt_bench_calloc(size_t count, size_t size);

#endif
