/* SPDX-License-Identifier: MIT */
/* Requests: operations under way. */
#ifndef SHUNT_CORE_REQUEST_H
#define SHUNT_CORE_REQUEST_H

#include "core/progress.h"

enum shunt_req_kind {
	SHUNT_REQ_SEND,
	SHUNT_REQ_RECV,
	/* Also a notification or a flush. */
	SHUNT_REQ_PUT,
	SHUNT_REQ_GET,
	SHUNT_REQ_ATOMIC,
	/* Answers a peer's get. */
	SHUNT_REQ_SERVE,
	/* Finishes when its children have. */
	SHUNT_REQ_GROUP,
	/* Its task finishes it. */
	SHUNT_REQ_TASK,
};

enum shunt_req_state {
	SHUNT_REQ_FREE,
	SHUNT_REQ_FINISHED,
	/* Every later state is unfinished. */
	SHUNT_REQ_STARTED,
	/* Among the matcher's receives. */
	SHUNT_REQ_POSTED,
	/* On its peer's `transfers`, or `streams`. */
	SHUNT_REQ_TRANSFER,
	SHUNT_REQ_STREAM,
	/* Waits for data, for the key to a piece of it, or for a reply. */
	SHUNT_REQ_FILL,
	SHUNT_REQ_PIECE,
	SHUNT_REQ_REPLY,
};

/* One buffer's pins. Bit and pin N are for rail N + 1. */
struct shunt_pins {
	unsigned int rails;
	struct shunt_pin *pin[SHUNT_PORTS_MAX];
};

/* The range of a request's buffer, from `moved` on, that RDMA is moving. */
struct shunt_rdma {
	/* False if it is not RDMA after all that moves it. */
	bool direct;
	/* The bytes that have yet to land; 0 for a request that only keeps its place. */
	size_t left;
	size_t len;
	uint64_t address;
	struct shunt_keys keys;
};

struct shunt_req {
	struct list link;
	struct shunt *ctx;
	uint32_t id;
	enum shunt_req_state state;

	/* From here on everything starts as zero, except the pins themselves and most of `rdma`. */
	enum shunt_req_kind kind;
	int outcome;
	char *error;
	/* NULL for a receive from any peer, until it is matched. */
	struct shunt_peer *peer;
	/* A count of unfinished requests that keeps a team or window from being freed. */
	unsigned int *users;
	struct shunt_req *parent;
	char *buf;
	/* The bytes to move: for a matched receive, no more than were sent. */
	size_t len;
	size_t moved;
	/* The peer's request or window, and where in it `buf` starts. */
	uint32_t remote;
	uint64_t offset;
	union {
		struct {
			struct shunt_team *team;
			struct shunt_status *status;
			uint64_t tag;
			uint64_t ignore;
			uint64_t order;
			/* The length sent, once a receive is matched. */
			size_t sent;
			uint32_t channel;
			int rank;
			bool offered;
		} message;
		struct {
			/* An atomic's result. */
			uint64_t *old;
			/* If not 0, the notification that follows a put. */
			uint64_t value;
			uint32_t slot;
			/* Whether it ends only when earlier puts have landed; and asks in any case.
			 */
			bool flush;
			bool confirm;
		} access;
		size_t children;
		struct shunt_task *task;
	};
	struct shunt_pins pins;
	struct shunt_rdma rdma;
};

static inline bool shunt_req_pending(const struct shunt_req *req)
{
	return req->state > SHUNT_REQ_FINISHED;
}

int shunt_requests_open(struct shunt *ctx);
void shunt_requests_close(struct shunt *ctx);

/* NULL, with the error text set, without memory. `users` may be NULL. */
struct shunt_req *shunt_req_new(struct shunt *ctx, enum shunt_req_kind kind,
				struct shunt_peer *peer, unsigned int *users);
/* The request with that number from the wire, if it is `peer`'s and in `state`. */
struct shunt_req *shunt_req_find(struct shunt_peer *peer, uint32_t id, enum shunt_req_state state);
/* If `outcome` is a failure, its text is this thread's shunt_last_error(). */
void shunt_req_finish(struct shunt_req *req, int outcome);
/* Counts off one of a group's children, which ended with `outcome`. */
void shunt_req_child_done(struct shunt_req *group, int outcome);
/* Frees a finished request and returns its outcome, with the error text set. */
int shunt_req_reap(struct shunt_req *req);
/* Waits without limit, and reaps. */
int shunt_req_await(struct shunt_req *req);
/* Returns -ETIMEDOUT, saying who is awaited (NULL: anybody); a poll is spared the text. */
int shunt_time_out(int timeout_ms, const struct shunt_peer *peer, const char *action);
/* Fails the requests that wait for failed peers. */
void shunt_requests_sweep(struct shunt *ctx);
/* Has the watchdog ask after each peer that a request waits for. */
void shunt_requests_call_roll(struct shunt *ctx, uint64_t now);

static inline bool shunt_req_has_room(const struct shunt *ctx, struct shunt_req **result)
{
	return !result || ctx->requests.taken < ctx->settings.max_requests;
}

/* Before a public call starts an operation that ends in `result`: checks the limit. */
static inline int shunt_req_admit(struct shunt *ctx, struct shunt_req **result)
{
	if (likely(shunt_req_has_room(ctx, result)))
		return 0;
	return shunt_fail(-ENOBUFS,
			  "%u requests are outstanding; wait for some, or raise max_requests",
			  ctx->requests.taken);
}

/* After it: hands out `req` or waits for it. A NULL `req` stands for an operation now done. */
static inline int shunt_req_conclude(struct shunt *ctx, struct shunt_req *req,
				     struct shunt_req **result)
{
	if (!result)
		return req ? shunt_req_await(req) : 0;
	*result = req ? req : ctx->requests.finished;
	return 0;
}

#endif
