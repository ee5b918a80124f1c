/* SPDX-License-Identifier: MIT */
/* What the mock rails share with the wires between them. */
#ifndef SHUNT_TESTS_STRANDS_WIRE_H
#define SHUNT_TESTS_STRANDS_WIRE_H

#include "strands.h"

enum frame_kind {
	FRAME_DIAL,
	/* Answers a dial, and is answered in turn. */
	FRAME_READY,
	FRAME_PACKET,
	FRAME_TRANSFER,
	FRAME_TRANSFERRED,
	FRAME_RESET,
	FRAME_REFUSED,
};

struct frame {
	struct list link;
	enum frame_kind kind;
	uint64_t due;
	bool held;
	/* Memory that is read as late as the rules allow, into `data`. */
	const void *source;
	/* The core's, and a copy for when its path has been closed. */
	struct shunt_transfer *transfer;
	struct shunt_transfer order;
	struct shunt_header header;
	size_t len;
	char data[];
};

struct rail {
	struct shunt_rail base;
	/* NULL unless it is open. */
	struct shunt_host *host;
	int rank;
	int number;
	uint64_t latency;
	uint64_t bytes_per_us;
	uint64_t free_at;
	struct list ends;
};

/* One end of a connection. */
struct end {
	struct shunt_path path;
	struct list link;
	struct rail *rail;
	struct end *far;
	/* The core has it; has been told that it is ready; has closed or declined it. */
	bool taken;
	bool ready;
	bool closed;
	/* Frames on their way to the far end, with their bytes; and those that have come. */
	struct list out;
	size_t queued;
	struct list in;
	/* Where the first half of the first packet of `in` has been put. */
	char *place;
	/* Each 0, or: since when no answer could come; since when one has been awaited. */
	uint64_t severed_at;
	uint64_t unanswered_at;
};

extern struct rail rails[RANKS_MAX][RAILS_MAX];

static inline bool has_rdma(const struct rail *rail)
{
	return rail->number < job.rdma_rails;
}

static inline bool is_gone(const struct rail *rail)
{
	return !rail->host || job.ranks[rail->rank].killed;
}

static inline bool has_lasted(uint64_t since, uint64_t time)
{
	return since && job.now - since >= time;
}

struct end *wire_connect(struct rail *from, struct rail *to, uint32_t epoch);
struct frame *wire_send(struct end *end, enum frame_kind kind, const void *source, size_t len);
void wire_close(struct end *end);
void frame_read(struct frame *frame);
void frame_free(struct frame *frame);
/* Fails unless `key` lets that rail's NIC use the range so. */
void check_key(const struct rail *rail, uint32_t key, const void *buf, size_t len,
	       unsigned int access);

#endif
