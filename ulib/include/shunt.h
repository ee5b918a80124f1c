/* SPDX-License-Identifier: MIT */
/*
 * Shunt's whole public interface.
 *
 * Calls return 0 or a negative errno, and shunt_last_error() then gives the
 * cause. Any thread may make any call. An operation ends in `req`: NULL blocks,
 * otherwise the call starts the operation and returns a request, and every
 * buffer, array and result that it names belongs to Shunt until a wait has
 * returned the request's outcome. Any host memory works in any call; memory
 * from shunt_alloc() is the fastest. `flags` must be 0 unless flags are listed.
 */
#ifndef SHUNT_H
#define SHUNT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct shunt;
struct shunt_team;
struct shunt_req;
struct shunt_window;
struct shunt_plan;

#define SHUNT_ANY_PEER (-1)
#define SHUNT_ALL_PEERS (-1)
#define SHUNT_NO_COLOR (-1)

/* Contexts */

/* Start no helper thread: work then advances only inside calls. */
#define SHUNT_INIT_NO_HELPER 1U

/* Zero it, set `size` to its sizeof, and fill in what you need. */
struct shunt_config {
	size_t size;
	unsigned int flags;
	/* Lines of "name = value", which override every other source. */
	const char *settings;
	/*
	 * Replaces the launcher: gathers `len` bytes from each of `ranks`
	 * callers into `all`, in rank order. Used only inside shunt_init().
	 */
	int (*allgather)(const void *mine, void *all, size_t len, void *arg);
	int rank;
	int ranks;
	/* Replaces the monotonic clock; in nanoseconds. */
	uint64_t (*clock)(void *arg);
	/*
	 * Called again and again, with no lock held, by a call that has to
	 * wait. A sleep between two calls lasts at most 1 ms, and a result
	 * other than 0 forbids it.
	 */
	int (*idle)(void *arg);
	void *arg;
};

/* Both are collective over the job. A NULL config gives the defaults. */
int shunt_init(const struct shunt_config *config, struct shunt **ctx);
int shunt_finalize(struct shunt *ctx);

/* This thread's latest failure: cause, peer and remedy. */
const char *shunt_last_error(void);
const char *shunt_version(void);

/* Teams */

struct shunt_team *shunt_world(struct shunt *ctx);
int shunt_rank(const struct shunt_team *team);
int shunt_size(const struct shunt_team *team);
/* The rank in the world of a member of `team`. */
int shunt_world_rank(const struct shunt_team *team, int rank);

/* Collective. Ranks follow `key`, then the old rank; SHUNT_NO_COLOR gives NULL. */
int shunt_team_split(struct shunt_team *team, int color, int key, struct shunt_team **part);
/*
 * Called by the listed members alone, so it works when others have died. They
 * pass the same list and `tag`, which tells concurrent calls apart.
 */
int shunt_team_create(struct shunt_team *parent, const int *ranks, int count, uint32_t tag,
		      struct shunt_team **team);
/* Every member calls it, and none waits. -EBUSY while it has requests, windows or plans. */
int shunt_team_free(struct shunt_team *team);
/* Returns how many members are known to be dead, and stores up to `room` ranks. */
int shunt_team_dead(struct shunt_team *team, int *ranks, int room);

/* Memory */

/* Not collective. Peers on this host map it; a forked child does not inherit it. */
int shunt_alloc(struct shunt *ctx, size_t len, unsigned int flags, void **buf);
int shunt_free(struct shunt *ctx, void *buf);
/* Promises that the range stays mapped as it is until it is deregistered. */
int shunt_register(struct shunt *ctx, void *buf, size_t len, unsigned int flags);
int shunt_deregister(struct shunt *ctx, void *buf);

/* Messages */

struct shunt_status {
	uint64_t tag;
	/* As sent, also when that was more than the buffer held. */
	size_t len;
	int peer;
};

int shunt_send(struct shunt_team *team, const void *buf, size_t len, int peer, uint64_t tag,
	       struct shunt_req **req);
/*
 * Tag bits set in `ignore` match anything, and `status` may be NULL. A message
 * longer than `len` fills the buffer, is consumed, and gives -EMSGSIZE.
 */
int shunt_recv(struct shunt_team *team, void *buf, size_t len, int peer, uint64_t tag,
	       uint64_t ignore, struct shunt_status *status, struct shunt_req **req);
/* Describes the message that a receive would take; -ETIMEDOUT if none comes. */
int shunt_probe(struct shunt_team *team, int peer, uint64_t tag, uint64_t ignore,
		struct shunt_status *status, int timeout_ms);

/* Requests. A timeout of 0 polls, -1 waits, and -ETIMEDOUT means only "not yet". */

/* Frees a finished request and returns its outcome. */
int shunt_wait(struct shunt_req *req, int timeout_ms);
/*
 * Both skip NULL entries, and free finished requests and set them to NULL.
 * The first finishes one and stores its index (-ENOENT if all are NULL); the
 * second finishes all and returns the first failure. One context's requests only.
 */
int shunt_wait_any(struct shunt_req **reqs, size_t count, size_t *index, int timeout_ms);
int shunt_wait_all(struct shunt_req **reqs, size_t count, int timeout_ms);
/*
 * Withdraws a receive that has not been matched, whose wait then gives
 * -ECANCELED. -EBUSY for any other request, which finishes as usual.
 */
int shunt_cancel(struct shunt_req *req);
/* Advances whatever is under way, without waiting. */
int shunt_progress(struct shunt *ctx);
/*
 * A descriptor for poll(2) that turns readable when a request finishes, or a
 * message or notification arrives. Read 8 bytes to clear it, then look; do not
 * close it. -ENOTSUP without the helper thread.
 */
int shunt_descriptor(struct shunt *ctx, int *fd);

/* One-sided operations. They complete while the target computes. */

/* Collective. Each rank exposes its own `len` bytes and `notifications` slots. */
int shunt_window_create(struct shunt_team *team, void *buf, size_t len, unsigned int notifications,
			unsigned int flags, struct shunt_window **window);
/* Collective; flushes first. With a member dead it fails, but still frees the window. */
int shunt_window_free(struct shunt_window *window);

/* Done when `src` may be reused. Puts are unordered until a flush or a notification. */
int shunt_put(struct shunt_window *window, const void *src, size_t len, int peer, size_t offset,
	      struct shunt_req **req);
int shunt_get(struct shunt_window *window, void *dst, size_t len, int peer, size_t offset,
	      struct shunt_req **req);
/* Sets the peer's `slot` to `value` (not 0) once this and earlier puts to it have landed. */
int shunt_put_notify(struct shunt_window *window, const void *src, size_t len, int peer,
		     size_t offset, unsigned int slot, uint64_t value, struct shunt_req **req);
/* Takes the value of one set slot among `count` from `first`, and clears it. */
int shunt_notify_wait(struct shunt_window *window, unsigned int first, unsigned int count,
		      unsigned int *slot, uint64_t *value, int timeout_ms);
/* On an aligned 64-bit word, atomic also against the owner's C11 atomics. `old` may be NULL. */
int shunt_fetch_add(struct shunt_window *window, uint64_t add, int peer, size_t offset,
		    uint64_t *old, struct shunt_req **req);
int shunt_compare_swap(struct shunt_window *window, uint64_t expected, uint64_t desired, int peer,
		       size_t offset, uint64_t *old, struct shunt_req **req);
/* Done when earlier puts to `peer`, or to SHUNT_ALL_PEERS, have landed. */
int shunt_flush(struct shunt_window *window, int peer, struct shunt_req **req);

/*
 * Collectives. Members call them in the same order. `len` is bytes per rank,
 * `lens` and `offsets` are bytes indexed by rank, and `count` is elements.
 *
 * `src == dst` means in place: the buffer then has the larger of the two
 * shapes, and a rank's own block is at its own offset, except that
 * reduce-scatter leaves its result at the start.
 */

enum shunt_type {
	SHUNT_I8,
	SHUNT_U8,
	SHUNT_I16,
	SHUNT_U16,
	SHUNT_I32,
	SHUNT_U32,
	SHUNT_I64,
	SHUNT_U64,
	SHUNT_F16,
	SHUNT_BF16,
	SHUNT_F32,
	SHUNT_F64,
	/* Only for a user's operator, which gives the element's size. */
	SHUNT_OPAQUE,
};

enum shunt_op {
	SHUNT_SUM,
	SHUNT_PROD,
	SHUNT_MIN,
	SHUNT_MAX,
	/* These six take integers only. */
	SHUNT_BAND,
	SHUNT_BOR,
	SHUNT_BXOR,
	SHUNT_LAND,
	SHUNT_LOR,
	SHUNT_LXOR,
	/* The range that shunt_op_create() hands out. */
	SHUNT_OP_FIRST_USER = 64,
	SHUNT_OP_LAST_USER = 255,
};

/*
 * out[i] = left[i] op right[i], where op is associative and commutative. `out`
 * may be either operand. It may run on the helper thread, and must not call Shunt.
 */
typedef void shunt_op_fn(void *out, const void *left, const void *right, size_t count, void *arg);
int shunt_op_create(struct shunt *ctx, shunt_op_fn *fn, size_t element_size, void *arg,
		    enum shunt_op *op);
int shunt_op_free(struct shunt *ctx, enum shunt_op op);

int shunt_barrier(struct shunt_team *team, struct shunt_req **req);
int shunt_bcast(struct shunt_team *team, void *buf, size_t len, int root, struct shunt_req **req);
int shunt_gather(struct shunt_team *team, const void *src, void *dst, size_t len, int root,
		 struct shunt_req **req);
int shunt_gatherv(struct shunt_team *team, const void *src, size_t len, void *dst,
		  const size_t *lens, const size_t *offsets, int root, struct shunt_req **req);
int shunt_scatter(struct shunt_team *team, const void *src, void *dst, size_t len, int root,
		  struct shunt_req **req);
int shunt_scatterv(struct shunt_team *team, const void *src, const size_t *lens,
		   const size_t *offsets, void *dst, size_t len, int root, struct shunt_req **req);
int shunt_allgather(struct shunt_team *team, const void *src, void *dst, size_t len,
		    struct shunt_req **req);
int shunt_allgatherv(struct shunt_team *team, const void *src, void *dst, const size_t *lens,
		     const size_t *offsets, struct shunt_req **req);
int shunt_alltoall(struct shunt_team *team, const void *src, void *dst, size_t len,
		   struct shunt_req **req);
int shunt_alltoallv(struct shunt_team *team, const void *src, const size_t *src_lens,
		    const size_t *src_offsets, void *dst, const size_t *dst_lens,
		    const size_t *dst_offsets, struct shunt_req **req);
int shunt_reduce(struct shunt_team *team, const void *src, void *dst, size_t count,
		 enum shunt_type type, enum shunt_op op, int root, struct shunt_req **req);
int shunt_allreduce(struct shunt_team *team, const void *src, void *dst, size_t count,
		    enum shunt_type type, enum shunt_op op, struct shunt_req **req);
/* Each rank gets `count` elements of the result, or counts[rank]. */
int shunt_reduce_scatter(struct shunt_team *team, const void *src, void *dst, size_t count,
			 enum shunt_type type, enum shunt_op op, struct shunt_req **req);
int shunt_reduce_scatterv(struct shunt_team *team, const void *src, void *dst, const size_t *counts,
			  enum shunt_type type, enum shunt_op op, struct shunt_req **req);
int shunt_scan(struct shunt_team *team, const void *src, void *dst, size_t count,
	       enum shunt_type type, enum shunt_op op, struct shunt_req **req);
/* Leaves out the caller's own operand; rank 0's `dst` is untouched. */
int shunt_exscan(struct shunt_team *team, const void *src, void *dst, size_t count,
		 enum shunt_type type, enum shunt_op op, struct shunt_req **req);

enum shunt_kind {
	SHUNT_BARRIER,
	SHUNT_BCAST,
	SHUNT_GATHER,
	SHUNT_GATHERV,
	SHUNT_SCATTER,
	SHUNT_SCATTERV,
	SHUNT_ALLGATHER,
	SHUNT_ALLGATHERV,
	SHUNT_ALLTOALL,
	SHUNT_ALLTOALLV,
	SHUNT_REDUCE,
	SHUNT_ALLREDUCE,
	SHUNT_REDUCE_SCATTER,
	SHUNT_REDUCE_SCATTERV,
	SHUNT_SCAN,
	SHUNT_EXSCAN,
};

/*
 * Any collective's arguments. Zero it and set `size` to its sizeof. `count` is
 * the call's `len` or `count`, bcast's buffer is `dst`, and the arrays are
 * named after the buffer that they describe (`dst_lens` for reduce-scatter).
 */
struct shunt_collective {
	size_t size;
	enum shunt_kind kind;
	enum shunt_type type;
	enum shunt_op op;
	int root;
	const void *src;
	void *dst;
	size_t count;
	const size_t *src_lens;
	const size_t *src_offsets;
	const size_t *dst_lens;
	const size_t *dst_offsets;
};

/* Not collective, and copies the arrays. Each start counts as one collective call. */
int shunt_plan_create(struct shunt_team *team, const struct shunt_collective *collective,
		      struct shunt_plan **plan);
int shunt_plan_start(struct shunt_plan *plan, struct shunt_req **req);
int shunt_plan_free(struct shunt_plan *plan);
/*
 * Names the algorithms that the call would use on `team`; or, if `hosts` is not
 * 0, on that many hosts with `ranks_per_host` each. Buffers are not looked at.
 */
int shunt_explain(struct shunt_team *team, const struct shunt_collective *collective, int hosts,
		  int ranks_per_host, char *text, size_t room);

/* Inspection */

enum shunt_topic {
	SHUNT_SETTINGS, /* name, value, source, meaning */
	SHUNT_DEVICES, /* device, transport or "module", "used" or "unused", why */
	SHUNT_STATS, /* name, value, "", meaning */
	SHUNT_RAIL_STATS, /* name, value, device, meaning */
};

struct shunt_fact {
	const char *name;
	const char *value;
	const char *origin;
	const char *detail;
};

/* Calls `visit` for each fact. The strings last for that call, which must not call Shunt. */
int shunt_inspect(struct shunt *ctx, enum shunt_topic topic,
		  void (*visit)(const struct shunt_fact *fact, void *arg), void *arg);
/* One of SHUNT_STATS by name, or of SHUNT_RAIL_STATS as "DEVICE.NAME". */
int shunt_stat(struct shunt *ctx, const char *name, uint64_t *value);

struct shunt_route {
	char transport[16];
	char device[64];
	char reason[176];
};

/* The rails that carry, or would carry, traffic to `peer`; commas separate their devices. */
int shunt_route(struct shunt_team *team, int peer, struct shunt_route *route);
/* Replaces the network connections to `peer`, if there are any. No traffic is lost. */
int shunt_reconnect(struct shunt_team *team, int peer);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
